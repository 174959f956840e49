"""A named worker keeps to `concurrency`, and says when a command came too late."""

import asyncio

from support.devices import Fleet, named_worker
from support.model_server import call, say
from support.team import eventually

from remit.actors.grants.issue import GrantIssuer

AGENT = 'concurrency = 1\ntools = { busy = "auto", pay = "propose" }'
TOOLS = """
import asyncio

@tool(effect="read")
async def busy() -> str:
    '''Work.'''
    record("in")
    await asyncio.sleep(0.3)
    record("out")
    return ""

@tool
def pay() -> str:
    '''Pay.'''
    return ""
"""


async def test_tasks_take_turns_and_an_overtaken_decision_is_listed(team):
    async with Fleet(team) as fleet:
        team.configure({"a": AGENT}, TOOLS)
        worker = await fleet.enter_async_context(named_worker(team, fleet.runtime))
        one = await fleet.add(runs=True, agent="")
        issuer = GrantIssuer(one.device, one.runtime)
        team.scripts["a"] = [call(("busy", {})), call(("pay", {})), say("Done.")]
        for id in ("m", "n"):
            await issuer.for_mission(
                await issuer.draft("night", worker.fingerprint, ()), id, {"agent": "a", "objective": "Go."}
            )
        await one.device.sync()
        await asyncio.gather(*(team.until(lambda m: m["state"] == "input_required", id) for id in ("m", "n")))
        turns = [entry[0] for entry in team.ledger]

        await one.device.sync()
        (proposal,) = (await one.waiting())["proposals"]
        for verb in ("approve", "reject"):
            assert "id" in await one.request(verb, id="m", proposal=proposal["id"])
        await one.device.sync()

        async def is_listed():
            audit = (await team.request("grant_audit"))["audit"]
            return ("a decision for mission m", "it no longer applies") in [
                (u["what"], u.get("refusal")) for u in audit
            ]

        assert turns == ["in", "out", "in", "out"]
        await eventually(is_listed)
