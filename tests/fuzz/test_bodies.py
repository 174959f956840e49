import random
from collections import Counter

from support.mutation import ROUNDS, mutated

from remit.actors.composition import build_mission_service
from remit.events.ids import TaskId

BODY = {
    "agent": "clerk",
    "objective": "Go.",
    "title": "A title",
    "conversation": "c",
    "skill": "",
    "inputs": {"rows": [1, {"file": {"name": "a.csv", "text": "a,b", "media_type": "text/csv"}}]},
    "limits": {"hops": 1, "tasks": 2, "steps": 3, "tokens": 9000, "cost": 1.5, "seconds": 600, "on_budget": "fail"},
    "scope": {"tools": ["a"], "agents": ["clerk"], "scopes": ["s"], "read_only": True},
    "read_only": False,
    "untrusted": False,
}


async def test_any_body_becomes_a_mission_that_is_accepted_or_says_why_not(team):
    team.configure({"clerk": ""})
    runtime, chance, outcomes = await team.here(worker=False), random.Random(1), Counter()
    for number in range(ROUNDS):
        body = mutated(BODY | {"id": f"m{number}"}, chance)
        id = await build_mission_service(runtime).submit("me", body, {})
        journal, key = runtime.deployment.journal, await runtime.deployment.keys.for_mission("me", id)
        assert await journal.read(TaskId("me", id), key), body
        mission = await team.request("get", id=id)
        assert mission["state"] in ("submitted", "failed") or mission["error"]["message"], body
        outcomes[mission["error"] and mission["error"]["code"]] += 1
    assert {None, "bad_request", "bad_json", "bad_inputs"} <= set(outcomes)
    assert "damaged" not in outcomes
