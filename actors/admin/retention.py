"""Removes missions that have ended. The views only say where to look; the journal decides.

A tombstone on the root's chain comes first, so a racing `retry` either wins or finds the mission gone. Then go the key,
the metadata, the blobs and the commits, and last a second tombstone says that all is done. Any process can repeat a
step.
"""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator, Sequence

import structlog
from msgspec import Struct

from ...base.errors import RemitError, RemovedError
from ...broker.deployment import Deployment
from ...broker.jetstream.reader import stop
from ...broker.stores.conversations import Conversations
from ...broker.stores.journal import CommitOrigin, Head, replay
from ...broker.stores.missions import read_mission
from ...events.crypto.sealing import Key
from ...events.ids import NOTICES, ROOT, SYSTEM, TaskId
from ...events.types import MissionRemoved
from ...projections.views import Views

log = structlog.get_logger()

_DAY_SECONDS = 86_400
_LONGEST_PAUSE_SECONDS = 3600


class RemovalPlan(Struct):
    """The missions that are old enough to remove, and those that cannot be judged."""

    due: list[TaskId] = []
    unreadable: list[TaskId] = []
    """Damaged, or from a newer Remit: the journal cannot say that they have ended, so they stay."""


class Retention:
    """Finds and removes the missions that ended before a given time."""

    def __init__(self, deployment: Deployment, before: int) -> None:
        """For missions whose last commit has a clock below `before`."""
        self._deployment, self._journal, self._before = deployment, deployment.journal, before

    async def plan(self, views: Views) -> RemovalPlan:
        plan = RemovalPlan()
        for user, mission in await views.removable(self._before):
            root = TaskId(user, mission)
            try:
                if await self._head_if_due(root):
                    plan.due.append(root)
            except RemovedError:
                plan.due.append(root)
            except RemitError as error:
                if error.code not in ("damaged", "newer_format"):
                    raise
                plan.unreadable.append(root)
        return plan

    async def remove(self, roots: Sequence[TaskId]) -> list[TaskId]:
        """Remove the missions, judging each anew. Returns those that are gone."""
        marked = [root for root in roots if await self._mark(root)]
        for root in marked:
            await self._deployment.keys.destroy(root.user, root.mission)
            await self._deployment.metadata.remove_all(root)
        if marked:
            await self._deployment.blobs.remove({(root.user, root.mission) for root in marked})
        for root in marked:
            await self._clear(root)
        return marked

    async def _head_if_due(self, root: TaskId) -> Head | None:
        chains = await read_mission(self._journal, root, None)
        for name, entries in chains.items():
            if entries and entries[-1].head.clock >= self._before:
                return None
            if name != NOTICES:
                task = replay(root.relative(name), None, entries)
                if task is None or task.end is None or task.delegations:
                    return None
        return chains[ROOT][-1].head

    async def _mark(self, root: TaskId) -> bool:
        try:
            while head := await self._head_if_due(root):
                if await self._append(root, head, done=False):
                    return True
        except RemovedError:
            return True
        return False

    async def _clear(self, root: TaskId) -> None:
        if first := await self._journal.tombstone(root):
            await Conversations(self._deployment.streams).remove(root)
            await self._journal.delete_before(root, first)
            if last := await self._append(root, first, done=True):
                await self._journal.delete_before(root, last, root_only=True)

    async def _append(self, root: TaskId, head: Head, *, done: bool) -> Head | None:
        # A tombstone has no content and outlives the mission's key, so it is sealed with a key that nobody keeps.
        origin, clock = CommitOrigin(SYSTEM, "retention", "", 0, ""), self._journal.tick(head)
        return await self._journal.append(root, head, Key.generate(), origin, clock, [MissionRemoved(done)])


@contextlib.asynccontextmanager
async def retaining(deployment: Deployment, views: Views, days: float) -> AsyncIterator[None]:
    async def sweep_for_ever() -> None:
        seconds = days * _DAY_SECONDS
        while True:
            retention = Retention(deployment, int((time.time() - seconds) * 1e6))
            try:
                if removed := await retention.remove((await retention.plan(views)).due):
                    log.info("removed ended missions", missions=len(removed))
            except Exception as error:
                log.error(
                    "retention failed and will try again", exc_info=not isinstance(error, RemitError), cause=str(error)
                )
            # Uneven, so that several `serve` processes seldom do the same work.
            await asyncio.sleep(min(max(seconds / 10, 1), _LONGEST_PAUSE_SECONDS) * random.uniform(0.5, 1))  # noqa: S311

    sweeping = asyncio.create_task(sweep_for_ever())
    try:
        yield
    finally:
        await stop(sweeping)
