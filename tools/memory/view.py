"""One user's memories or notes, decrypted. They are held in this process only, since content is stored sealed."""

import asyncio
import time
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakKeyDictionary

import structlog
from cachetools import LRUCache
from msgspec import MsgspecError

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.reader import StreamMessage
from ...broker.jetstream.snapshot import read_after
from ...broker.jetstream.streams import Streams
from ...broker.stores.records import Record, Records
from ...events.ids import RecordId
from .names import NOTES
from .store import Memory, memory_of

if TYPE_CHECKING:
    from .finder import MemoryFinder

log = structlog.get_logger()

_MAX_VIEWS = 128
_YIELD_SECONDS = 0.005


class MemoryView:
    """An in-memory copy of one user's memories or notes, which catches up with the stream on demand.

    If that is canceled, the next call goes on from where it was.
    """

    def __init__(self, user: str, module: str, key: str | None) -> None:
        self.key = key
        self.memories: dict[str, Memory] = {}
        self.finders: dict[str, MemoryFinder] = {}
        """By agent, made by its first recall and kept up to date from here."""
        self._user, self._module = user, module
        self._incomplete: dict[str, Record] = {}
        self._withdrawn: set[str] = set()
        """Ids that were written and no longer count, such as undone ones. Their text is not held."""
        self._invalidated: set[str] = set()
        self._position = 0
        self._lock = asyncio.Lock()

    def invalidate(self, id: str) -> None:
        """Drop a memory at once. The stream alone says whether it was erased, so the next call reads it again."""
        if id in self.memories:
            self._drop(id)
            self._invalidated.add(id)

    def has_had(self, id: str) -> bool:
        """Whether this id was ever written, even if it is erased now. A write that was cut off does not count."""
        left = self._incomplete.get(id)
        is_known = id in self.memories or id in self._withdrawn or id in self._invalidated
        return is_known or bool(left and (left.is_erased or left.sealed))

    def of_agent(self, agent: str) -> list[Memory]:
        """One agent's memories, oldest first."""
        return sorted((each for each in self.memories.values() if each.agent == agent), key=lambda n: (n.clock, n.id))

    async def catch_up(self, deployment: Deployment) -> None:
        subject = subjects.record(RecordId(self._user, self._module, "*"), ">")
        async with self._lock:
            messages = read_after(deployment.streams, subjects.RECORDS, subject, self._position)
            last_yield = time.monotonic()
            async with aclosing(cast(Any, messages)):
                async for message in messages:
                    await self._take(deployment.records, subjects.record_in(message.subject).record, message)
                    self._position = message.seq
                    if time.monotonic() - last_yield > _YIELD_SECONDS:
                        await asyncio.sleep(0)
                        last_yield = time.monotonic()
            for id in list(self._invalidated):
                await self._take(deployment.records, id, None)
                self._invalidated.discard(id)

    async def _take(self, store: Records, id: str, message: StreamMessage | None) -> None:
        record = self._incomplete.get(id) or Record(RecordId(self._user, self._module, id))
        try:
            # All but a key and then its one edit is rare, and is read as a whole.
            if message is None or id in self.memories or id in self._withdrawn or record.sealed:
                record = await store.read(record.id)
            else:
                await store.take(record, message)
            memory = memory_of(record) if record.exists else None
        except (RemitError, MsgspecError) as error:
            if isinstance(error, RemitError) and error.code not in ("damaged", "newer_format"):
                raise
            log.warning("a memory cannot be read, and is left out", record=str(record.id))
            memory = None
        self._drop(id)
        if memory:
            self.memories[id] = memory
            if finder := self.finders.get(memory.agent):
                finder.add(memory)
        elif record.entries:
            self._withdrawn.add(id)
        else:
            self._incomplete[id] = record

    def _drop(self, id: str) -> None:
        self._incomplete.pop(id, None)
        self._withdrawn.discard(id)
        if (memory := self.memories.pop(id, None)) and (finder := self.finders.get(memory.agent)):
            finder.remove(id)


_Views = LRUCache[tuple[str, str], MemoryView]
_open: WeakKeyDictionary[Streams, _Views] = WeakKeyDictionary()


async def current_view(deployment: Deployment, user: str, module: str) -> MemoryView:
    """The user's view of a module, with all that was stored before the call."""
    await deployment.keys.permit(user, "list", module)
    if (views := _open.get(deployment.streams)) is None:
        views = _open[deployment.streams] = _Views(_MAX_VIEWS)
        await _drop_what_is_erased(deployment.streams, views)
    key = found.id if (found := await deployment.keys.for_user(user)) else None
    if (view := views.get((user, module))) is None or view.key != key:
        view = views[user, module] = MemoryView(user, module, key)
    await view.catch_up(deployment)
    return view


async def notes_for(deployment: Deployment, user: str, agent: str) -> list[Memory]:
    """The user's notes for an agent, of which the last counts.

    There are several only after an interrupted change, or changes on two devices.
    """
    return (await current_view(deployment, user, NOTES)).of_agent(agent)


async def _drop_what_is_erased(streams: Streams, views: _Views) -> None:
    def marked(subject: bytes, _reply: bytes, _data: bytes, _headers: bytes | None) -> None:
        id = subjects.record_in(subject.decode(errors="replace"))
        if view := views.get((id.user, id.module)):
            view.invalidate(id.record)

    await streams.connection.listen(subjects.record(RecordId("*", "*", "*"), "erased"), marked)
