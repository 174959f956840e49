"""A broker that is away or full."""

import asyncio

import pytest
from support.model_server import call, say
from support.team import eventually

from remit.broker.connection import connect

TOOLS = '''
@tool
def send() -> str:
    """Send a mail."""
    record("send")
    block_until("gate")
    return "sent"
'''


@pytest.mark.every_server
async def test_a_worker_outlasts_any_outage_and_runs_a_new_mission(team, monkeypatch):
    monkeypatch.setattr(connect, "_RECONNECT_WAIT_SECONDS", 0.01)
    team.configure({"clerk": ""})
    runtime = await team.here()
    team.server.kill()
    pool = runtime.connection._server_pool
    await eventually(lambda: pool and pool[0].reconnects > 70)  # nats-py stops at 60.
    await asyncio.to_thread(team.server.start)
    await eventually(team.is_served)
    await team.submit("clerk")
    await team.completed()


@pytest.mark.every_server
async def test_when_the_journal_is_full_submit_says_so_and_all_resumes_by_itself(team):
    team.configure({"clerk": "tools = { send = 'auto' }"}, TOOLS)
    team.scripts["clerk"] = [call(("send", {})), say("Done.")]
    deployment = (await team.here()).deployment
    streams = deployment.streams
    await team.submit("clerk")
    await eventually(lambda: team.ledger)

    async def set_room(full):
        for name in (f"REMIT_LOG_{n}" for n in range(deployment.manifest.shards)):
            info = await team.nats.jetstream().stream_info(name)
            config = (await streams.manage(f"STREAM.INFO.{name}")).config
            await streams.manage(f"STREAM.UPDATE.{name}", config | {"max_bytes": info.state.bytes + 1 if full else -1})

    await set_room(full=True)
    team.open_gate("gate")
    error = (await team.submit("clerk", id="late"))["error"]
    assert error["code"] == "unavailable"
    assert "cannot store" in error["message"] and "maximum bytes exceeded" in error["message"]
    assert (await team.request("get", id="m"))["state"] == "working"
    assert len(team.model.requests) == 1

    await set_room(full=False)
    await team.completed()
    await team.submit("clerk", id="late")
    await team.completed("late")
    assert team.ledger == [["send"], ["send"]]
    assert len(await team.events("task_claimed")) == 1


@pytest.mark.every_server
async def test_a_work_message_that_was_refused_is_not_taken_for_a_duplicate(team):
    team.configure({"clerk": ""})
    streams = (await team.here()).deployment.streams
    config = (await streams.manage("STREAM.INFO.REMIT_WORK")).config
    await streams.manage("STREAM.UPDATE.REMIT_WORK", config | {"max_bytes": 1})
    await team.publish("clerk", {"id": "m", "objective": "Go."})
    await eventually(lambda: streams.trouble)
    await streams.manage("STREAM.UPDATE.REMIT_WORK", config)
    await team.completed(seconds=10)
