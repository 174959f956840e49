"""Stores a follow-up's list of earlier tasks as the last of them and a count, and puts the rest back on opening.

The lists hold ids and sizes only, in the clear part of a commit, so they outlast the erasure of any of those tasks.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple

from cachetools import LRUCache
from msgspec.structs import replace

from ...base.errors import DamagedError, RemovedError
from ...events.ids import TaskId
from ...events.types import Event, HistoryRecalled, Inherited
from ...events.values import Recalled

_DEEPEST = 32
"""Every so many turns a list is stored whole, which bounds what opening one has to read."""
_FEW = 3

ClearEvents = Callable[[TaskId, int], Awaitable[Iterable[Event]]]
"""Reads a task's events up to a position, as they are stored and without content."""


class _Listed(NamedTuple):
    tasks: tuple[Recalled, ...] = ()
    depth: int = 0


class RecallLists:
    """Shortens `history_recalled` events for storing, and completes them when they are opened."""

    def __init__(self, read: ClearEvents) -> None:
        self._read = read
        self._known: LRUCache[tuple[TaskId, int], _Listed] = LRUCache(20_000, getsizeof=lambda v: len(v.tasks) + 10)

    async def shortened(self, id: TaskId, events: Sequence[Event]) -> Sequence[Event]:
        if HistoryRecalled not in map(type, events):
            return events
        return [await self._short(id, each) if isinstance(each, HistoryRecalled) else each for each in events]

    async def completed(self, user: str, events: tuple[Event, ...]) -> tuple[Event, ...]:
        if HistoryRecalled not in map(type, events):
            return events
        whole = list(events)
        for n, event in enumerate(events):
            if isinstance(event, HistoryRecalled) and event.inherited:
                whole[n] = replace(event, tasks=await self._whole(user, event, _DEEPEST), inherited=None)
        return tuple(whole)

    async def _short(self, id: TaskId, event: HistoryRecalled) -> HistoryRecalled:
        # The views read the cut ones from the stored event.
        if len(event.tasks) <= _FEW or any(each.cut or each.brief for each in event.tasks):
            return event
        before, last = event.tasks[:-1], event.tasks[-1]
        listed = await self._listed_by(id.user, last, _DEEPEST)
        if listed.depth >= _DEEPEST or listed.tasks[-len(before) :] != before:
            return event
        inherited = Inherited(len(before), sum(each.tokens for each in before), listed.depth + 1)
        return replace(event, tasks=(last,), inherited=inherited)

    async def _whole(self, user: str, event: HistoryRecalled, reach: int) -> tuple[Recalled, ...]:
        if not (event.inherited and event.tasks and reach):
            return event.tasks
        before = (await self._listed_by(user, event.tasks[0], reach - 1)).tasks[-event.inherited.count :]
        if (lost := event.inherited.tokens - sum(each.tokens for each in before)) > 0:
            # A task on the way was removed. An entry that tells nothing keeps the sum that the decisions were made on.
            before = (replace((before or event.tasks)[0], position=0, tokens=lost), *before)
        return before + event.tasks

    async def _listed_by(self, user: str, task: Recalled, reach: int) -> _Listed:
        place = TaskId(user, task.mission, task.task), task.position
        if (known := self._known.get(place)) is not None:
            return known
        try:
            found = [each for each in await self._read(*place) if isinstance(each, HistoryRecalled)]
        except (RemovedError, DamagedError):
            found = []
        if not found:
            return _Listed()
        last = found[-1]
        listed = _Listed(await self._whole(user, last, reach), last.inherited.depth if last.inherited else 0)
        if all(each.position for each in listed.tasks):  # What is missing may yet come with a sync.
            self._known[place] = listed
        else:
            listed = listed._replace(depth=_DEEPEST)  # The next list is then stored whole.
        return listed
