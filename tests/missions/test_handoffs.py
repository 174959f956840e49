"""Handoffs that return, and follow-ups that start at the current agent."""

import pytest
from support.model_server import call, say

TOOLS = """
from remit import Verdict, guardrail

@guardrail("before_tool")
def doubt(check):
    return Verdict.ask("is that wise?")

@tool(effect="read", untrusted=True)
def mail() -> str:
    "Read."
    return "Hello."

@tool
def pay() -> str:
    "Pay."
    record("paid")
    return "paid"
"""


def to(agent):
    return call(("handoff", {"agent": agent}))


async def begin(team, id, *replies, **more):
    """Submits a turn in which the models, whichever is asked, give these replies."""
    left = iter([*replies, say("OK")])
    team.scripts = dict.fromkeys("abcd", lambda _: next(left))
    await team.submit("a", id, id, **{"conversation": "c"} | more)


async def agents(team, id):
    return "".join(task["agent"] for task in (await team.completed(id))["tasks"])


async def test_handoffs_return_within_each_turns_hops(team):
    ways = {"a": "b", "b": "ac", "c": "bd", "d": "c"}
    tables = {name: "concurrency = 1\n" + "".join(f'handoffs.{n} = "auto"\n' for n in ways[name]) for name in ways}
    team.configure(tables, extra="[limits]\nhops = 2\ntasks = 4")
    await team.here()
    turns = [("bab", "aba"), ("bc", "abc"), ("dc", "acdc"), ("d", "acd"), ("", "ad"), ("cb", "adcb"), ("a", "aba")]
    for number, (wanted, expected) in enumerate([*turns, ("", "a")]):
        await begin(team, f"m{number}", *map(to, wanted))
        assert await agents(team, f"m{number}") == expected
        if number == 0:
            assert "hop limit is 2" in team.results("a")[-1]

    await begin(team, "there", to("b"), to("c"))
    await team.completed("there")
    await begin(team, "narrow", scope={"agents": ["a", "c"]})
    assert await agents(team, "narrow") == "a"


async def test_a_follow_up_sheds_no_approval_restriction_or_mark(team):
    tables = {
        "a": 'handoffs.b = "auto"\ntools.mail = "auto"',
        "b": 'handoffs.c = "propose"',
        "c": 'handoffs.d = "auto"',
    }
    team.configure(tables | {"d": 'tools.pay = "auto"'}, TOOLS)
    await team.here()

    async def decide(id, verb, proposal="t1-1.p1"):
        await team.until(lambda mission: proposal in str(mission), id)
        await team.request(verb, id=id, proposal=proposal)

    await begin(team, "first", call(("mail", {})), to("b"), to("c"), to("d"))
    await decide("first", "approve")
    assert await agents(team, "first") == "abcd"

    await begin(team, "second", call(("pay", {})))
    await decide("second", "approve")
    await decide("second", "reject", "t1-1-1.p1")  # The mail of the first turn makes the write a proposal.
    assert await agents(team, "second") == "abd"

    await begin(team, "third", call(("pay", {})), read_only=True)
    await decide("third", "approve")
    assert await agents(team, "third") == "abd" and "paid" not in team.results("d")

    await begin(team, "fourth")
    await decide("fourth", "reject")
    assert await agents(team, "fourth") == "ab"
    code, output, errors = await team.remit("replay", "second")
    assert code == 0, output + errors


@pytest.mark.parametrize(
    "stricter",
    [
        'handoffs.c = "propose"',
        'handoffs.c = { policy = "auto", propose_if = [\'agent == "c"\'] }',
        'handoffs.c = "auto"\nguardrails = ["doubt"]',
    ],
)
async def test_a_follow_up_meets_the_rules_of_today_on_all_its_way(team, stricter):
    tables = {"a": 'handoffs.b = "auto"', "b": 'handoffs.c = "auto"', "c": ""}
    team.configure(tables, TOOLS)
    await team.here(worker=False)
    async with team.worker_here():
        await begin(team, "first", to("b"), to("c"))
        assert await agents(team, "first") == "abc"
    team.configure(tables | {"b": stricter})
    async with team.worker_here():
        await begin(team, "second")
        await team.waiting("second")
        await team.request("reject", id="second", proposal="t1-1.p1")
        assert await agents(team, "second") == "ab"


async def test_an_agent_that_gets_the_conversation_back_asks_anew(team):
    team.configure({"a": 'handoffs.b = "auto"\ntools.pay = "propose"', "b": 'handoffs.a = "auto"'}, TOOLS)
    await team.here()
    await begin(team, "m", call(("pay", {})), to("b"), to("a"), call(("pay", {})))
    for verb, proposal in (("approve", "t1.p1"), ("reject", "t1-1-1.p1")):
        await team.until(lambda mission, proposal=proposal: proposal in str(mission))
        await team.request(verb, id="m", proposal=proposal)
    assert await agents(team, "m") == "aba"
    assert team.ledger == [["paid"]]
    assert [each["handoffs"] for each in (await team.request("agents"))["agents"]] == [["b"], ["a"]]
