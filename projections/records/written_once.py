"""Views of the modules whose records are written once, such as memories. They are in the clear only in memory."""

import asyncio
import time
from abc import ABC, abstractmethod
from contextlib import aclosing
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar, cast
from weakref import WeakKeyDictionary

import structlog
from cachetools import LRUCache
from msgspec import MsgspecError, Raw, Struct, msgpack

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.reader import StreamMessage
from ...broker.jetstream.snapshot import read_after
from ...broker.jetstream.streams import Streams
from ...broker.stores.records import Record, Records
from ...broker.stores.view_snapshots import Snapshot
from ...events.ids import RecordId

log = structlog.get_logger()

_MAX_VIEWS = 128
_YIELD_SECONDS = 0.005


class _Item(Protocol):
    @property
    def id(self) -> str: ...


T = TypeVar("T", bound=_Item)


class _Packed(Struct, frozen=True):
    content: Raw
    withdrawn: list[str]
    unsettled: list[str]
    """To be read again."""


class WrittenOnceView(ABC, Generic[T]):
    """An in-memory copy of one user's module, which catches up with the stream on demand.

    If that is canceled, the next call goes on from where it was.
    """

    SHAPE: ClassVar[str]
    """It changes whenever `_packed` does, so that older snapshots are not read."""

    def __init__(self, user: str, module: str, key: str | None) -> None:
        self.key = key
        self.items: dict[str, T] = {}
        self._user, self._module = user, module
        self._incomplete: dict[str, Record] = {}
        self._withdrawn: set[str] = set()
        """Ids that were written and no longer count, such as undone ones. Their text is not held."""
        self._invalidated: set[str] = set()
        self._position = 0
        self._lock = asyncio.Lock()

    @classmethod
    async def current(cls, deployment: Deployment, user: str, module: str) -> Self:
        """The user's view of a module, with all that was stored before the call."""
        await deployment.keys.permit(user, "list", module)
        if (views := _open.get(deployment.streams)) is None:
            views = _open[deployment.streams] = _Views(_MAX_VIEWS)
            await _drop_what_is_erased(deployment.streams, views)
        key = found.id if (found := await deployment.keys.for_user(user)) else None
        if not isinstance(view := views.get((user, module)), cls) or view.key != key:
            view = views[user, module] = cls(user, module, key)
        await view._catch_up(deployment)
        return view

    @classmethod
    async def refresh_snapshot(cls, deployment: Deployment, user: str, module: str) -> None:
        """Store a new snapshot of the module, if one is due."""
        if await (snapshots := deployment.snapshots(user, module, cls.SHAPE)).is_behind():
            view = await cls.current(deployment, user, module)
            await view._prepare()
            await snapshots.save(lambda: view._snapshot(deployment))

    @abstractmethod
    def _item_of(self, record: Record) -> T:
        """Raises MsgspecError."""

    @abstractmethod
    def _added(self, item: T) -> None: ...

    @abstractmethod
    def _removed(self, item: T) -> None: ...

    @abstractmethod
    def _packed(self) -> object:
        """The items, and what else a snapshot is to hold."""

    @abstractmethod
    def _restore(self, packed: Raw) -> None:
        """Take what `_packed` gave, as MessagePack."""

    async def _prepare(self) -> None:
        """Work out what a snapshot is to hold beside the items."""

    def invalidate(self, id: str) -> None:
        """Drop an item at once. The stream alone says whether it was erased, so the next call reads it again."""
        if id in self.items:
            self._drop(id)
            self._invalidated.add(id)

    def has_had(self, id: str) -> bool:
        """Whether this id was ever written, even if it is erased now. A write that was cut off does not count."""
        left = self._incomplete.get(id)
        is_known = id in self.items or id in self._withdrawn or id in self._invalidated
        return is_known or bool(left and (left.is_erased or left.sealed or left.entries))

    async def _snapshot(self, deployment: Deployment) -> Snapshot:
        await self._catch_up(deployment)
        erased = {id for id, record in self._incomplete.items() if record.is_erased}
        unsettled = (self._incomplete.keys() - erased) | self._invalidated
        packed = _Packed(Raw(msgpack.encode(self._packed())), [*self._withdrawn | erased], [*unsettled])
        return Snapshot(self._position, msgpack.encode(packed))

    async def _catch_up(self, deployment: Deployment) -> None:
        subject = subjects.record(RecordId(self._user, self._module, "*"), ">")
        async with self._lock:
            if not self._position and (
                snapshot := await deployment.snapshots(self._user, self._module, self.SHAPE).load()
            ):
                packed = msgpack.decode(snapshot.data, type=_Packed)
                self._restore(packed.content)
                self._position, self._withdrawn = snapshot.position, set(packed.withdrawn)
                self._invalidated.update(packed.unsettled)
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
        is_unreadable = False
        try:
            # All but a key and then its one edit is rare, and is read as a whole.
            if message is None or id in self.items or id in self._withdrawn or id in self._invalidated or record.sealed:
                record = await store.read(record.id)
            else:
                await store.take(record, message)
            item = self._item_of(record) if record.exists else None
        except (RemitError, MsgspecError) as error:
            if isinstance(error, RemitError) and error.code not in ("damaged", "newer_format"):
                raise
            log.warning("a record cannot be read, and is left out", record=str(record.id))
            item, is_unreadable = None, True
        self._drop(id)
        if item:
            self.items[id] = item
            self._added(item)
        elif record.entries and not is_unreadable:
            self._withdrawn.add(id)
        else:
            self._incomplete[id] = record

    def _drop(self, id: str) -> None:
        self._incomplete.pop(id, None)
        self._withdrawn.discard(id)
        if item := self.items.pop(id, None):
            self._removed(item)


_Views = LRUCache[tuple[str, str], WrittenOnceView[Any]]
_open: WeakKeyDictionary[Streams, _Views] = WeakKeyDictionary()


async def _drop_what_is_erased(streams: Streams, views: _Views) -> None:
    def marked(subject: bytes, _reply: bytes, _data: bytes, _headers: bytes | None) -> None:
        id = subjects.record_in(subject.decode(errors="replace"))
        if view := views.get((id.user, id.module)):
            view.invalidate(id.record)

    await streams.connection.listen(subjects.record(RecordId("*", "*", "*"), "erased"), marked)
