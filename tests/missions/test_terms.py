"""Read-only, scope and limits last for a conversation."""

import asyncio

from support.model_server import call, say

TOOLS = """
@tool
def pay() -> str:
    "Pay."
    return "paid"
"""


def pays_once(request):
    last = request["messages"][-1]
    return say(last["content"]) if last["role"] == "tool" else call(("pay", {}))


async def start(team):
    team.configure({"a": 'tools = { pay = "auto" }'}, TOOLS)
    team.scripts["a"] = pays_once
    await team.here()


async def test_restrictions_last_until_a_follow_up_states_otherwise(team):
    await start(team)
    turns = [
        ({"read_only": True, "limits": {"tokens": 50_000, "steps": 5}}, "read-only", 50_000, 5),
        ({}, "read-only", 50_000, 5),
        ({"limits": {"steps": 7}, "scope": {"agents": ["a"]}}, "read-only", 50_000, 7),
        ({"read_only": False, "scope": {"tools": []}}, "no right to the tool", 50_000, 7),
        ({}, "no right to the tool", 50_000, 7),
        ({"scope": {}, "limits": {"tokens": 60_000}}, "paid", 60_000, 7),
    ]
    for number, (stated, outcome, tokens, steps) in enumerate(turns):
        await team.submit("a", id=f"m{number}", conversation="c", **stated)
        await team.submit("a", id=f"rejected{number}", conversation="c", read_only=False, limits={"steps": 0})
        assert outcome in (await team.completed(f"m{number}"))["result"]["text"], stated
        (started,) = await team.events("task_started", f"m{number}")
        assert (started["limits"]["tokens"], started["limits"]["steps"]) == (tokens, steps)
    await team.submit("a", id="apart", conversation="other")
    assert (await team.completed("apart"))["result"]["text"] == "paid"


async def test_they_reach_follow_ups_that_are_published_at_once(team):
    await start(team)
    await team.publish("a", {"id": "m0", "objective": "Go.", "conversation": "c", "read_only": True})
    for number in range(1, 5):
        await team.publish("a", {"id": f"m{number}", "objective": "Go.", "conversation": "c"})
    missions = await asyncio.gather(*(team.completed(f"m{number}") for number in range(5)))
    assert all("read-only" in mission["result"]["text"] for mission in missions)


async def test_a_mission_that_is_sent_again_lifts_nothing(team, monkeypatch):
    monkeypatch.setattr("remit.actors.history.KEPT", 0)  # The first turn's place is soon forgotten.
    await start(team)
    await team.submit("a", id="first", conversation="c")
    await team.completed("first")
    await team.submit("a", id="rejected", conversation="c", skill="none")
    await team.submit("a", id="strict", conversation="c", read_only=True)
    await team.completed("strict")
    for again in ("rejected", "first"):
        await team.submit("a", id=again, conversation="c")
        await team.submit("a", id=f"after-{again}", conversation="c")
        assert "read-only" in (await team.completed(f"after-{again}"))["result"]["text"], again
