"""Of two people who decide the same thing, the second learns who decided what, over the API and in the commands."""

import asyncio

import click
import pytest
from support.model_server import call, say

from remit.cli.options import Amount
from remit.tools.forms import read_form

AGENTS = {"payer": 'tools.pay = "propose"\napprovers = ["boss"]'}
TOOLS = '''
@tool
def pay(amount: float) -> str:
    """Pays."""
    record(amount)
    return "Paid."
'''
USERS = '[users.me]\nagents = ["*"]\ntools = ["*"]\n[users.boss]'


async def test_the_first_decision_counts_and_is_named(team):
    team.configure(AGENTS, TOOLS, USERS)
    payments = [("pay", {"amount": amount}) for amount in (820.5, 2, 3)]
    team.scripts["payer"] = [call(*payments), say("Done.")]
    await team.here()
    await team.submit("payer", "A secret plan.")
    await team.waiting()
    own, other = [(await team.request("inbox", user))["items"][0] for user in ("me", "boss")]
    assert (own["about"], "about" in other, own["asked"]) == ("A secret plan.", False, other["asked"])

    def ask(user, verb, **fields):
        return team.request(verb, user, id="m", owner="me", **fields)

    for _ in range(2):  # The repeat is what follows a lost reply.
        edited = (await ask("boss", "approve", proposal="t1.p1", arguments={"amount": 9000}))["proposals"][0]
        assert (edited["decision"]["by"]["id"], edited["decision"]["proposed"]) == ("boss", {"amount": 820.5})
    for verb in ("approve", "reject"):
        error = (await ask("me", verb, proposal="t1.p1"))["error"]
        assert error["code"] == "conflict" and error["message"].endswith('boss approved t1.p1 with {"amount":9000}')
    shown = await ask("boss", "decision", item="t1.p1")
    assert (shown["open"], shown["proposal"], shown["parameters"]["required"]) == (False, edited, ["amount"])

    await ask("boss", "approve", proposal="t1.p2")
    code, said, _ = await team.remit("approve", "m", "t1.p2")
    assert code == 0 and "boss had already approved t1.p2, so your decision changed nothing" in said

    plain, changed = await asyncio.gather(
        ask("me", "approve", proposal="t1.p3"), ask("boss", "approve", proposal="t1.p3", arguments={"amount": 4})
    )
    assert ("id" in plain) != ("id" in changed)
    await team.completed()
    assert sorted(team.ledger) == [[2], [3 if "id" in plain else 4], [9000]]


async def test_an_answer_is_named(team):
    team.configure({"asker": ""})
    team.scripts["asker"] = [call(("ask", {"question": "Which year?"})), say("Done.")]
    await team.here()
    await team.submit("asker")
    await team.waiting()
    assert await team.request("decision", id="m", item="t1.q1") == {"open": True}
    assert "Answered t1.q1." in (await team.remit("answer", "m", "2026"))[1]
    answer = (await team.request("decision", id="m", item="t1.q1"))["answer"]
    assert (answer["by"]["id"], answer["text"]) == ("me", "2026")
    late = await team.request("answer", id="m", question="t1.q1", text="2025")
    assert late["error"]["message"] == "question t1.q1 is already answered; me answered '2026'"


def test_a_decimal_comma_is_read_unless_it_may_mark_thousands():
    form = {"properties": {"amount": {"type": "number"}}}
    assert (read_form(form, "700,50"), Amount(10**9).convert("700,50", None, None)) == ({"amount": 700.5}, 700.5)
    with pytest.raises(ValueError, match="may mark thousands"):
        read_form(form, "1,500")
    with pytest.raises(click.BadParameter, match="may mark thousands"):
        Amount(10**9).convert("1,500", None, None)
