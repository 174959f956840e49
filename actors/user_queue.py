"""Limits a user's concurrency across all agents and workers.

Their work messages first wait in a queue of their own. One that comes out takes one of the user's *slots*: it is passed
on to the agent's mailbox, and stays unacknowledged, and so counted, until the task is released or ends.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import structlog
from msgspec import json
from msgspec.structs import replace

from ..base.customers import service_of
from ..base.errors import DamagedError, RemitError
from ..broker import subjects
from ..broker.deployment import Deployment
from ..broker.jetstream.mailbox import Delivery
from ..broker.jetstream.user_queues import LOOK_SECONDS, UserQueueWatch, subscribe_to_user_queues
from ..events.task import Task
from .command_handler import decode_message
from .messaging.outbox import WorkMessage
from .task_repository import TaskRepository

log = structlog.get_logger()


class UserQueue:
    """Passes work messages from users' queues to agents' mailboxes, and frees their slots afterwards."""

    def __init__(self, deployment: Deployment, tasks: TaskRepository) -> None:
        self._streams, self._tasks = deployment.streams, tasks
        self._passing: set[asyncio.Task[None]] = set()
        self._watch = UserQueueWatch(self._streams)

    @contextlib.asynccontextmanager
    async def passing_on(self) -> AsyncIterator[None]:
        """Pass work messages on within the block."""
        subscription = await subscribe_to_user_queues(self._streams, self._take)
        watching = asyncio.create_task(self._keep_watching())
        try:
            yield
        finally:
            watching.cancel()
            with contextlib.suppress(RemitError, TimeoutError):
                async with asyncio.timeout(1):
                    await subscription.drain()
                    await asyncio.gather(*self._passing)
            for passing in self._passing:
                passing.cancel()

    async def free_slot_if_over(self, work_message: WorkMessage) -> None:
        """Free the message's slot, if it has one and its task was released or has ended."""
        if work_message.slot and await self._in_round(work_message) is None:
            await self._streams.announce(work_message.slot, b"+ACK")

    async def _keep_watching(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            try:
                await self._watch.look()
            except RemitError as error:
                log.warning("the users' queues cannot be watched", cause=error.message)

    async def _take(self, delivery: Delivery) -> None:
        self._passing.add(passing := asyncio.create_task(self._pass_on(delivery)))
        passing.add_done_callback(self._passing.discard)

    async def _pass_on(self, delivery: Delivery) -> None:
        try:
            if (work_message := await decode_message(delivery, WorkMessage)) is None:
                return
            self._watch.heard_from(service_of(work_message.to.user) or work_message.to.user)
            if delivery.count > 1:
                if (task := await self._in_round(work_message)) is None:
                    await delivery.drop()
                    return
                # Most likely it was passed on and waits for a worker, so copies are sent ever more rarely.
                if task.lease or delivery.count.bit_count() > 1:
                    return
            with_slot = json.encode(replace(work_message, slot=delivery.reply))
            await self._streams.store(subjects.work(work_message.agent), with_slot, work_message.id)
        except RemitError as error:
            log.error("a turn was not passed on and will come again", code=error.code)

    async def _in_round(self, work_message: WorkMessage) -> Task | None:
        """Return the task if it is still in the round that the message was sent for."""
        try:
            task = await self._tasks.load(work_message.to)
        except DamagedError:
            return None
        return task if task and not task.end and task.round == work_message.round else None
