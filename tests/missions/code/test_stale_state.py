from support.code_agent import install
from support.team import eventually

from remit.events.ids import TaskId

SOURCE = """
import asyncio
from ledger import HERE, record

async def look():
    record("look")
    while not (HERE / "go").exists():
        await asyncio.sleep(0.01)
    return "found"

async def agent(run):
    await run.model("Hello.")
    return (await run.call("look", function=look)).text
"""


async def test_a_worker_that_first_decides_on_a_stale_state_still_runs_the_recorded_call(team):
    install(team, SOURCE, 'code = "agent_code.py:agent"\ntools.look = "auto"\neffects.look = "read"\n')
    runtime = await team.here(worker=False)
    await team.submit("support")
    with runtime.tasks.kept(id := TaskId("me", "m", "t1")):
        assert (await runtime.tasks.load(id)).steps == 0
        other = await team.worker()
        await eventually(lambda: team.ledger)
        await other.kill()
        team.open_gate("go")
        async with team.worker_here():
            assert (await team.completed())["result"]["text"] == "found"
