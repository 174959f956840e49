"""A model is asked only directly after a check of the lease."""

import asyncio

from support.model_server import say
from support.team import eventually

from remit.broker.stores.quotas import QuotaStore
from remit.events import types as e
from remit.events.ids import SYSTEM, TaskId


async def test_a_task_taken_over_during_the_daily_ledgers_write_asks_no_model(team, monkeypatch):
    team.configure({"a": "daily_tokens = 100000"}, lease=30)
    team.scripts["a"] = [say("Done.")]
    runtime = await team.here(serve=False)
    take, correct, amounts = QuotaStore.take, QuotaStore.correct, []

    def take_over(change):
        lease = change.task.lease
        change.add(e.TaskClaimed("other", lease.sequence, lease.delivery + 1, change.task.version))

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
