"""Reads the earlier tasks of conversations, and keeps the recent ones open so that a follow-up reads only the last.

What is kept is checked against erasures at every use, and dropped as soon as one is announced.
"""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from cachetools import TTLCache
from msgspec import Struct, json

from ..base.errors import DamagedError, RemovedError
from ..broker import subjects
from ..broker.deployment import Deployment
from ..broker.jetstream.streams import Streams
from ..broker.stores.erased_reads import ErasedReads, modules_read
from ..broker.stores.journal import JournalEntry, replay
from ..events import quotes
from ..events.ids import ROOT, RecordId, TaskId
from ..events.task import Task
from ..events.types import HistoryRecalled
from ..events.values import FileRef, Message, Recalled
from .decisions.prompt import retold
from .decisions.shortening import tokens_of
from .decisions.tool_offer import tools_found
from .earlier_files import left_by

_KEPT_BYTES = 16 << 20
_KEPT_SECONDS = 3600
_Name = tuple[str, str, str]
"""A user, a mission and a task."""


class Turn(Struct, frozen=True):
    """What the later tasks of a conversation need of an earlier one."""

    whole: Recalled
    told: tuple[Message, ...]
    agent: str
    conversation: str
    has_begun: bool
    has_ended: bool
    successor: str
    untrusted: bool
    key: str
    """The id of its mission's key."""
    erased: dict[str, int]
    """For each module that it read, how many records had been erased when it was opened."""
    files: tuple[FileRef, ...] = ()
    """Its own inputs and artifacts. None if a guardrail stopped it."""


class _OpenTurns:
    """The turns that one process keeps. They have ended for good, so no later commit changes what they tell."""

    def __init__(self) -> None:
        self.turns: TTLCache[_Name, Turn] = TTLCache(_KEPT_BYTES, _KEPT_SECONDS, getsizeof=_size)

    def drop(self, user: str, is_gone: Callable[[_Name], bool]) -> None:
        for name in [name for name in self.turns if name[0] == user]:
            if is_gone(name):
                self.turns.pop(name, None)

    def key_changed(self, _subject: bytes, _reply: bytes, data: bytes, _headers: bytes | None) -> None:
        changed = data.decode(errors="replace")
        if user := subjects.owner_of_erased(changed):
            is_all, mission = changed == subjects.user_key(user), changed.removeprefix(subjects.mission_key(user, ""))
            self.drop(user, lambda name: is_all or name[1] == mission)

    def record_erased(self, subject: bytes, _reply: bytes, _data: bytes, _headers: bytes | None) -> None:
        id = subjects.record_in(subject.decode(errors="replace"))
        self.drop(id.user, lambda name: (turn := self.turns.get(name)) is not None and id.module in turn.erased)


_open: WeakKeyDictionary[Streams, _OpenTurns] = WeakKeyDictionary()


class TurnReader:
    """Gives one run of one task the turns before it."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._held: dict[_Name, Turn] = {}
        """Those of this run, also where the process may not keep them or has no room."""
        self._erased: dict[str, int] = {}
        self._marks: ErasedReads | None = None

    def look_again(self) -> None:
        """Have the next reads ask the broker which records are erased."""
        self._erased.clear()

    async def task(self, id: TaskId) -> Task | None:
        """Load a whole task. None if it is missing, erased or damaged."""
        return replay(id, None, await self._entries(id))

    async def latest(self, user: str, mission: str, task: str = ROOT) -> Turn | None:
        """Return a task as it stands. None if it is missing, erased or damaged."""
        name = (user, mission, task)
        turn = (await self._kept()).get(name)
        if turn and await self._is_valid(user, turn):
            self._held[name] = turn
            return turn
        return await self._read(name, None)

    async def told(self, user: str, recalled: Recalled) -> tuple[Message, ...]:
        """Return the messages of a task as it was recalled, less what has been erased since."""
        name = (user, recalled.mission, recalled.task)
        if not recalled.position:  # It stands for tasks that are gone.
            return ()
        if not recalled.same_ids:
            task = replay(id := TaskId(*name), None, (await self._entries(id))[: recalled.position])
            return retold(task, brief=recalled.brief) if task else ()
        turn = self._held.get(name) or (await self._kept()).get(name)
        if not (turn and turn.whole.position == recalled.position and await self._is_valid(user, turn)):
            turn = await self._read(name, recalled.position)
        return turn.told if turn else ()

    async def _is_valid(self, user: str, turn: Turn) -> bool:
        for module, count in turn.erased.items():
            if await self._count_erased(user, module) != count:
                return False
        key = await self._deployment.keys.for_mission(user, turn.whole.mission)
        return key is not None and key.id == turn.key

    async def _read(self, name: _Name, position: int | None) -> Turn | None:
        id, kept = TaskId(*name), await self._kept()
        self._held.pop(name, None)
        while True:
            counted = dict(self._erased)
            entries = (await self._entries(id))[:position]
            events = [event for entry in entries for event in entry.events]
            # A count must be older than the reading, or an erasure between the two would go unnoticed.
            if (modules := modules_read(events)) <= counted.keys():
                break
            for module in modules:
                await self._count_erased(id.user, module)
        task = replay(id, None, entries)
        if task is None or (key := await self._deployment.keys.for_mission(id.user, id.mission)) is None:
            kept.pop(name, None)
            return None
        told = retold(task, same_ids=True)
        turn = self._held[name] = Turn(
            Recalled(id.mission, id.task, len(entries), tokens_of(told), tools=tools_found(task), same_ids=True),
            told,
            task.agent,
            task.start.conversation,
            has_begun=task.recalled is not None,
            has_ended=task.end is not None,
            successor=task.successor,
            untrusted=task.untrusted,
            key=key.id,
            erased={module: counted[module] for module in modules},
            files=left_by(task) if told else (),
        )
        # What quotes another mission is also erased with that one.
        own = json.encode([event for event in events if not isinstance(event, HistoryRecalled)])
        is_final = task.is_over and position is None and not quotes.passages(own)
        if is_final and _size(turn) <= _KEPT_BYTES:
            kept[name] = turn
        return turn

    async def _entries(self, id: TaskId) -> list[JournalEntry]:
        try:
            key = await self._deployment.keys.for_mission(id.user, id.mission)
            return await self._deployment.journal.read(id, key) if key else []
        except (RemovedError, DamagedError):
            return []

    async def _count_erased(self, user: str, module: str) -> int:
        if module not in self._erased:
            self._marks = self._marks or ErasedReads(self._deployment.streams)
            self._erased[module] = await self._marks.count(user, module)
        return self._erased[module]

    async def _kept(self) -> TTLCache[_Name, Turn]:
        streams = self._deployment.streams
        if (found := _open.get(streams)) is None:
            found = _open[streams] = _OpenTurns()
            await streams.connection.listen(subjects.KEY_CHANGED, found.key_changed)
            await streams.connection.listen(subjects.record(RecordId("*", "*", "*"), "erased"), found.record_erased)
        return found.turns


def _size(turn: Turn) -> int:
    return 1000 + 3 * turn.whole.tokens + 300 * (len(turn.told) + len(turn.files))
