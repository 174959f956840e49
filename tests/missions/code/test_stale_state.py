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


def stale_until_a_commit_is_tried(tasks, monkeypatch):
    """As when a leader that was cut off answers the reads."""
    append, refresh, tried = tasks._append, tasks._refresh, []

    async def try_to_append(*arguments):
        tried.append(True)
        return await append(*arguments)

    async def read(*arguments):
        if tried:
            await refresh(*arguments)

    monkeypatch.setattr(tasks, "_append", try_to_append)
    monkeypatch.setattr(tasks, "_refresh", read)


async def test_a_worker_that_first_decides_on_a_stale_state_still_runs_the_recorded_call(team, monkeypatch):
    install(team, SOURCE, 'code = "agent_code.py:agent"\ntools.look = "auto"\neffects.look = "read"\n')
    runtime = await team.here(worker=False)
    await team.submit("support")
    with runtime.tasks.kept(id := TaskId("me", "m", "t1")):
        assert (await runtime.tasks.load(id)).steps == 0
        stale_until_a_commit_is_tried(runtime.tasks, monkeypatch)
        other = await team.worker()
        await eventually(lambda: team.ledger)
        await other.kill()
        team.open_gate("go")
        async with team.worker_here():
            assert (await team.completed())["result"]["text"] == "found"
