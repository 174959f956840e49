"""The one loop that changes a task: load it, decide, append the commit, and send the task's outbox."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter

from cachetools import TTLCache

from ..base.errors import DamagedError, RemitError, RemovedError
from ..broker.deployment import Deployment
from ..broker.stores.journal import CommitOrigin, Head, replay
from ..events import types as e
from ..events.change import Change
from ..events.crypto.sealing import Key
from ..events.crypto.signing import Certificate
from ..events.ids import Actor, TaskId
from ..events.task import Task
from ..telemetry.metrics import count_commit
from ..telemetry.spans import Tracer
from .messaging.bus import CommandBus
from .messaging.live import LivePublisher

_SENDS_NOTHING = frozenset(
    {e.TaskClaimed, e.PromptWritten, e.ModelRequested, e.ModelReplied, e.CallsPlanned, e.CallStarted, e.CallFinished}
)
"""The commonest events. In a held task none of them gives rise to a message."""
_LONG = 32
"""Commits and proposals. A task with fewer is quickly read anew."""
_LONG_BYTES = 8 << 20
_MOST_LONG = 32
_LONG_SECONDS = 900


class _Known:
    """What this process last saw of a task. The conditional append catches it if that is out of date."""

    __slots__ = ("changes", "head", "key", "lock", "runner", "task", "users")

    def __init__(self, changes: int) -> None:
        self.changes = changes
        """The keyring's count before anything of it was read."""
        self.head = Head()
        self.task: Task | None = None
        self.key: Key | None = None
        self.lock = asyncio.Lock()
        self.users = 0
        self.runner: str | None = None
        """Where it runs, if not here. The task is then a copy, which nothing here changes."""


class TaskRepository:
    """Loads tasks from the journal and writes their commits. `transact` is the way to change a task."""

    def __init__(self, deployment: Deployment, bus: CommandBus, live: LivePublisher, tracer: Tracer) -> None:
        self._journal, self._keys = deployment.journal, deployment.keys
        self._bus, self._live, self._tracer = bus, live, tracer
        self._in_use: dict[TaskId, _Known] = {}
        # Saves a reload when a task's next message comes at once. A task that waits longer costs no memory.
        self._recent: TTLCache[TaskId, _Known] = TTLCache(512, ttl=3)
        # Long tasks are kept at a person's pace. Any erasure empties this, as a task may quote what was erased.
        self._long: TTLCache[TaskId, _Known] = TTLCache(_LONG_BYTES, _LONG_SECONDS, getsizeof=_size)
        self._changes = self._keys.changes

    @contextmanager
    def kept(self, id: TaskId) -> Iterator[_Known]:
        """Keep the task's state in memory within the block."""
        known = self._keep(id)
        try:
            yield known
        finally:
            self._let_go(id, known)

    def _keep(self, id: TaskId) -> _Known:
        if (known := self._in_use.get(id)) is None:
            if (changes := self._keys.changes) != self._changes:
                self._changes = changes
                self._long.clear()
            known = self._in_use[id] = self._recent.pop(id, None) or self._long.pop(id, None) or _Known(changes)
        known.users += 1
        return known

    def _let_go(self, id: TaskId, known: _Known) -> None:
        known.users -= 1
        if not known.users:
            del self._in_use[id]
            if known.task and (known.task.delegations or not known.task.end):
                is_long = known.head.position + len(known.task.proposals) >= _LONG
                if not is_long or known.runner or self._keys.grant or _size(known) > _LONG_BYTES:
                    self._recent[id] = known
                elif known.changes == self._keys.changes:
                    self._long[id] = known

    async def load(self, id: TaskId) -> Task | None:
        """Return the task as the journal has it now, or None if there is none."""
        with self.kept(id) as known:
            async with known.lock:
                await self._refresh(id, known)
                return known.task

    async def require_runner(self, id: TaskId, *, unless_granted: bool = False) -> Task | None:
        """Load the task, and raise if it runs elsewhere. With `unless_granted`, one that is under a grant passes."""
        with self.kept(id) as known:
            async with known.lock:
                await self._refresh(id, known)
                if not (unless_granted and known.task and known.task.grant):
                    _refuse_copy(id, known)
                return known.task

    async def transact(
        self,
        id: TaskId,
        decide: Callable[[Change], None],
        actor: Actor,
        cause: str,
        *,
        again: bool = False,
        likely_new: bool = False,
        as_runner: bool = False,
    ) -> Change:
        """Commit the events that `decide` adds, then send the task's outbox. `decide` runs anew after each conflict.

        `again` says that an earlier handler of the same message may have died after its own commit. `likely_new` skips
        the first read. `as_runner` says that the caller is the task's runner, which needs no hint of the commit.
        """
        known = self._keep(id)
        try:
            async with known.lock:
                change = await self._commit(id, known, decide, actor, cause, likely_new)
                if change.events:
                    self._tracer.committed(change, actor)
                    count_commit(change)
                    await self._live.committed(change, known.head)
        finally:
            self._let_go(id, known)
        if change.after and not known.runner:
            if not as_runner:
                await self._bus.tell_runner(change.after)
            # With nothing to add, someone else made this commit, and they may not have lived to send its messages.
            repeat = again or not (change.events or as_runner)
            if repeat or not _SENDS_NOTHING.issuperset(map(type, change.events)) or change.task.lease is None:
                await self._bus.send_outbox(change.after, None if repeat else change.before)
        return change

    async def _commit(
        self, id: TaskId, known: _Known, decide: Callable[[Change], None], actor: Actor, cause: str, likely_new: bool
    ) -> Change:
        known.key = known.key or await self._keys.for_mission(id.user, id.mission)
        current = known.task is None and not likely_new
        if current:
            await self._refresh(id, known)
        while True:
            change = Change(id, known.task, self._journal.tick(known.head))
            try:
                decide(change)
            except RemitError:
                if current:
                    raise
            else:
                if await self._append(change, known, actor, cause) if change.events else current:
                    return change
            await self._refresh(id, known)
            current = True

    async def _append(self, change: Change, known: _Known, actor: Actor, cause: str) -> bool:
        if known.key is None:
            raise RemitError("not_found", f"there is no mission {change.id.mission}")
        _refuse_copy(change.id, known)
        task = change.task
        origin = CommitOrigin(actor, cause, task.agent, task.hop, task.start.trace)
        head = await self._journal.append(change.id, known.head, known.key, origin, change.now, change.events)
        if head:
            known.head, known.task = head, task
            known.runner = self._elsewhere(task, None)
        return head is not None

    async def _refresh(self, id: TaskId, known: _Known) -> None:
        known.key = known.key or await self._keys.for_mission(id.user, id.mission)
        if known.key is None:
            return
        try:
            entries = await self._journal.read(id, known.key, known.head)
        except RemovedError:
            known.key, known.task, known.head = None, None, Head()
            return
        except DamagedError:
            if known.head.position:
                await self._journal.read(id, known.key)  # Read from the start, the error names the first bad position.
            raise
        if entries:
            known.task, known.head = replay(id, known.task, entries), entries[-1].head
            last = await self._keys.certificate_of(entries[-1].commit.envelope.writer)
            known.runner = known.task and self._elsewhere(known.task, last)

    def _elsewhere(self, task: Task, last: Certificate | None) -> str | None:
        """Name the worker or device that runs the task, unless it runs here."""
        if task.grant:
            is_here = self._keys.grant and self._keys.grant.id == task.grant and not task.lacks_grant
            return None if is_here else f"the worker of grant {task.grant}"
        return f"device {last.root.hex()[:16]}" if last and not self._keys.runs(last) else None


def _size(known: _Known) -> int:
    """An estimate of its bytes in memory, raised so that only `_MOST_LONG` fit."""
    assert known.task
    task, step = known.task, known.task.current_step
    tokens = sum(map(attrgetter("tokens"), task.history)) + (step.tokens if step else 0)
    parts = len(task.history) + len(task.proposals)
    return max(len(task.start.content.objective) + 4 * tokens + 2000 * parts, _LONG_BYTES // _MOST_LONG)


def _refuse_copy(id: TaskId, known: _Known) -> None:
    if known.runner:
        raise RemitError("conflict", f"mission {id.mission} runs on {known.runner}: give this command there")
