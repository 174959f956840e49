"""A model is asked, and a tool called, only directly after a check of the lease."""

import asyncio

import pytest
from support.model_server import call, say
from support.team import eventually

from remit.actors.worker.task_runner import TaskRunner
from remit.actors.worker.tool_call import ToolRun
from remit.broker.stores.quotas import QuotaStore
from remit.events import types as e
from remit.events.ids import SYSTEM, TaskId
from remit.tools.processes.process import ToolProcess


def take_over(change):
    lease = change.task.lease
    change.add(e.TaskClaimed("other", lease.sequence, lease.delivery + 1, change.task.version))


async def test_a_task_taken_over_during_the_daily_ledgers_write_asks_no_model(team, monkeypatch):
    team.configure({"a": "daily_tokens = 100000"}, lease=30)
    team.scripts["a"] = [say("Done.")]
    runtime = await team.here(serve=False)
    take, correct, amounts = QuotaStore.take, QuotaStore.correct, []

    async def slow_take(self, name, amount, *rest):
        slot = await take(self, name, amount, *rest)
        amounts.append(amount)
        await runtime.tasks.transact(TaskId("me", "m"), take_over, SYSTEM, "test", as_runner=True)  # Sends no hint.
        await asyncio.sleep(0.15)  # Longer than a commit vouches for the lease.
        return slot

    async def noted_correct(self, name, slot, difference):
        await correct(self, name, slot, difference)
        amounts.append(difference)

    monkeypatch.setattr(QuotaStore, "take", slow_take)
    monkeypatch.setattr(QuotaStore, "correct", noted_correct)
    await team.publish("a", {"id": "m", "objective": "Go."})

    await eventually(lambda: len(amounts) == 2)
    assert team.model.requests == []
    assert sum(amounts) == 0


@pytest.mark.parametrize("effect", ["write", "read"])
async def test_a_task_taken_over_while_a_tool_process_starts_gets_no_call_and_no_result(team, monkeypatch, effect):
    tools = f'@tool(effect="{effect}")\ndef pay() -> str:\n    "Pay."\n    (HERE / "paid").touch()\n    return "paid"\n'
    team.configure({"a": 'tools.pay = "auto"'}, tools, lease=30)
    team.scripts["a"] = [call(("pay", {})), say("Done.")]
    runtime = await team.here(serve=False)
    load, call_tool, reports, over = ToolProcess._load, TaskRunner._call_tool, [], asyncio.Event()

    async def slow_load(self, *arguments):
        await runtime.tasks.transact(TaskId("me", "m"), take_over, SYSTEM, "test", as_runner=True)
        await asyncio.sleep(0.15)
        return await load(self, *arguments)

    async def watched(self, *arguments):
        try:
            await call_tool(self, *arguments)
        finally:
            over.set()

    monkeypatch.setattr(ToolProcess, "_load", slow_load)
    monkeypatch.setattr(TaskRunner, "_call_tool", watched)
    monkeypatch.setattr(ToolRun, "report", lambda *arguments, **_: reports.append(arguments))
    await team.publish("a", {"id": "m", "objective": "Go."})

    await asyncio.wait_for(over.wait(), 20)
    assert reports == [] and not (team.folder / "paid").exists()
