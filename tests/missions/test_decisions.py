import asyncio

import pytest
from support.model_server import call, say

from remit.actors.composition import build_mission_service

TOOLS = '''
@tool
def pay(invoice: str, amount: int = 1) -> str:
    """Pay an invoice."""
    record(invoice, amount)
    return f"paid {invoice}"
'''
USERS = """
[roles.staff]
agents = ["*"]
tools = ["*"]
[roles.controller]
[users.ann]
roles = ["staff", "controller"]
[users.bob]
roles = ["staff"]
[users.cy]
name = "The controller"
roles = ["controller"]
"""
THREE = [call(*(("pay", {"invoice": invoice}) for invoice in "ABC")), say("Done.")]


async def proposals(team, count, user="me"):
    return [p["id"] for p in (await team.until(lambda m: len(m["proposals"]) == count, user=user))["proposals"]]


@pytest.mark.every_server
async def test_of_three_calls_only_the_approved_one_runs_and_each_outcome_is_under_its_call(team):
    team.configure({"a": 'tools = { pay = "propose" }\nproposal_seconds = 3'}, TOOLS)
    team.scripts["a"] = THREE
    await team.pair()
    await team.submit("a")
    first, second, third = await proposals(team, 3)
    await team.request("approve", id="m", proposal=third)
    await team.request("reject", id="m", proposal=first, feedback="Disputed.")
    mission = await team.completed()
    assert [proposal["state"] for proposal in mission["proposals"]] == ["rejected", "expired", "approved"]
    assert team.results("a") == [
        "The user rejected this call, so it did not run. Their feedback: Disputed.",
        "Nobody approved this call in time, so it did not run.",
        "paid C",
    ]
    assert team.ledger == [["C", 1]]
    assert "expired" in (await team.request("approve", id="m", proposal=second))["error"]["message"]


@pytest.mark.every_server
async def test_approvals_that_arrive_at_once_run_what_one_person_saw_exactly_once(team):
    team.configure({"a": 'tools = { pay = "propose" }'}, TOOLS)
    team.scripts["a"] = [call(("pay", {"invoice": "A", "amount": "5"})), say("Done.")]
    runtimes = await team.pair()
    for id, edits in (("same", [None] * 4), ("edited", [{"invoice": "B", "amount": n} for n in range(4)])):
        await team.submit("a", id=id)
        assert (await team.waiting(id))["proposals"][0]["arguments"] == {"invoice": "A", "amount": 5}
        approving = [
            build_mission_service(runtimes[n % 2]).decide("me", "me", id, ["t1.p1"], True, "", e)
            for n, e in enumerate(edits)
        ]
        refusals = await asyncio.gather(*approving, return_exceptions=True)
        await team.completed(id)
        assert len(await team.events("proposal_decided", id)) == 1
    assert sorted(refusal.code if refusal else "" for refusal in refusals) == ["", *["conflict"] * 3]
    assert team.ledger == [["A", 5], ["B", refusals.index(None)]]


async def test_an_approved_call_meets_the_policy_of_the_worker_that_runs_it(team):
    team.configure({"a": 'tools = { pay = "propose" }'}, TOOLS)
    rule = (
        'tools.pay = { policy = "propose", deny_if = "invoice == \'A\'", approvers = ["cy"], owner_approves = false }'
    )
    stricter = team.configure({"a": rule}, name="stricter.toml")
    team.scripts["a"] = [call(("pay", {"invoice": "A"}), ("pay", {"invoice": "B"})), say("Done.")]
    await team.here(worker=False)
    worker = await team.worker()
    await team.submit("a")
    both = await proposals(team, 2)
    await worker.stop()
    await team.request("approve", id="m", proposals=both)
    await team.worker(config=stricter)
    again = (await proposals(team, 3))[-1]
    assert team.ledger == []
    await team.request("approve", "cy", owner="me", id="m", proposal=again)
    await team.completed()
    assert team.results("a") == ["a may not use pay where invoice == \"A\"; it was given 'A'", "paid B"]


async def test_other_people_approve_and_the_owner_may_only_reject(team):
    team.configure(
        {"a": 'tools = { pay = "propose" }\napprovers = ["role:controller"]\nowner_approves = false'}, TOOLS, USERS
    )
    team.scripts["a"] = THREE
    await team.pair()
    await team.submit("a", user="ann")
    first, second, third = await proposals(team, 3, "ann")

    own = await team.request("approve", "ann", id="m", proposal=first)
    assert own["error"] == {
        "code": "forbidden",
        "message": "ann may not decide t1.p1: that takes role:controller, and never the mission's owner",
    }
    for verb, more in (
        ("approve", {"proposal": first}),
        ("reject", {"proposal": first}),
        ("cancel", {}),
        ("retry", {}),
    ):
        for owner in ("ann", "cy"):
            stranger = await team.request(verb, "bob", owner=owner, id="m", **more)
            assert stranger == {"error": {"code": "not_found", "message": "there is no mission 'm'"}}

    await team.request("reject", "ann", id="m", proposal=first)
    assert (await team.request("approve", "cy", owner="ann", id="m", proposals=[second, first]))["error"]
    assert team.ledger == []
    await team.request("approve", "cy", owner="ann", id="m", proposals=[second, third])
    await team.completed(user="ann")
    assert sorted(team.ledger) == [["B", 1], ["C", 1]]
    deciders = [event["actor"]["name"] for event in await team.events("proposal_decided", user="ann")]
    assert deciders == ["ann", "The controller", "The controller"]
