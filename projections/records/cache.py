"""Users' records, opened for lists and searches. They are in the clear only in memory."""

import asyncio
import time
from contextlib import aclosing
from datetime import UTC, tzinfo
from typing import Any, cast
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from msgspec import MsgspecError, Struct, json, structs

from ...base.errors import RemitError
from ...base.json import Json
from ...base.times import rewritten
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.reader import StreamMessage
from ...broker.jetstream.snapshot import read_after
from ...broker.jetstream.streams import Streams
from ...broker.stores.records import Record, Records
from ...broker.stores.view_snapshots import Snapshot, ViewSnapshots
from ...events.ids import RecordId
from .table import PackedTable, Row, Table, row_of

MAX_USERS = 64
_SLICE_SECONDS = 0.005


class _Packed(Struct, frozen=True):
    table: PackedTable
    deleted: PackedTable
    ids: list[str]
    """Of all records that have any message."""
    forgotten: list[str]
    """To be read again. What one process could not read, another may."""
    zone: str
    zoned: dict[str, tuple[Row, bool]]


def _snapshots(deployment: Deployment, user: str, module: str, defaults: Json, timed: tuple[str, ...]) -> ViewSnapshots:
    return deployment.snapshots(user, module, json.encode(["table 1", defaults, timed]).decode())


class _View:
    """The open records of one user's module. A canceled `catch_up` goes on from where it was at the next call."""

    def __init__(
        self, user: str, module: str, defaults: Json, key: str | None, timed: tuple[str, ...], zone: tzinfo
    ) -> None:
        self.timed, self._zone = timed, zone
        self._zoned: dict[str, tuple[Row, bool]] = {}
        """The rows whose times are not stored in UTC, as they are stored, and whether each is deleted."""
        self.table, self.defaults, self.key = Table(defaults), defaults, key
        self.deleted = Table(defaults)
        self._user, self._module = user, module
        self._records: dict[str, Record] = {}
        self._restored: set[str] = set()
        """The records of a snapshot. One that changes is read whole."""
        self._forgotten: set[str] = set()
        self._position = 0
        self._lock = asyncio.Lock()

    def forget(self, id: str) -> None:
        """Drop a record. The next call reads it from the stream again, which alone says whether it was erased."""
        self._forgotten.add(id)
        self._records.pop(id, None)
        self._zoned.pop(id, None)
        self.table.put(id, None)
        self.deleted.put(id, None)

    def use_zone(self, zone: tzinfo, *, again: bool = False) -> None:
        if again or zone != self._zone:
            self._zone = zone
            for row, is_deleted in list(self._zoned.values()):
                self._put(row, is_deleted)

    async def snapshot(self, deployment: Deployment) -> Snapshot:
        await self.catch_up(deployment, self.table)
        tables, ids = (self.table.packed(), self.deleted.packed()), [*self._restored | self._records.keys()]
        return Snapshot(
            self._position,
            json.encode(_Packed(*tables, ids, [*self._forgotten | self.table.damaged], str(self._zone), self._zoned)),
        )

    def _restore(self, snapshot: Snapshot) -> None:
        packed = json.decode(snapshot.data, type=_Packed)
        self.table.restore(packed.table)
        self.deleted.restore(packed.deleted)
        self._position, self._restored, self._zoned = snapshot.position, set(packed.ids), packed.zoned
        self._forgotten.update(packed.forgotten)
        self.use_zone(self._zone, again=packed.zone != str(self._zone))

    async def catch_up(self, deployment: Deployment, table: Table) -> None:
        store, subject = deployment.records, subjects.record(RecordId(self._user, self._module, "*"), ">")
        async with self._lock:
            if not self._position:
                snapshots = _snapshots(deployment, self._user, self._module, self.defaults, self.timed)
                if snapshot := await snapshots.load():
                    self._restore(snapshot)
            messages = read_after(deployment.streams, subjects.RECORDS, subject, self._position)
            slice_began = time.monotonic()
            async with aclosing(cast(Any, messages)):
                async for message in messages:
                    await self._take(store, message)
                    self._position = message.seq
                    if time.monotonic() - slice_began > _SLICE_SECONDS:
                        await asyncio.sleep(0)
                        slice_began = time.monotonic()
            while True:
                while self._forgotten:
                    await self._take_anew(store, next(iter(self._forgotten)))
                for _ in table.sorting():
                    await asyncio.sleep(0)
                if table.is_sorted and not self._forgotten:
                    return

    async def _take(self, store: Records, message: StreamMessage) -> None:
        id, kind = subjects.record_in(message.subject).record, subjects.record_part_in(message.subject)
        record = self._records.get(id) or Record(RecordId(self._user, self._module, id))
        try:
            if kind == "edit" and message.seq <= record.sequence:
                return
            if id in self._restored:
                record = await store.read_by_edits(record.id)
            elif kind == "key" and record.sealed:  # The edits that it opens have gone by.
                record = await store.read(record.id)
            else:
                await store.take(record, message)
        except (RemitError, MsgspecError) as error:
            self._note_damage(id, error)
        if id not in self._forgotten:
            self._keep(record)

    async def _take_anew(self, store: Records, id: str) -> None:
        record = Record(RecordId(self._user, self._module, id))
        try:
            record = await store.read(record.id)
        except (RemitError, MsgspecError) as error:
            self._note_damage(id, error)
        self._forgotten.remove(id)
        self._keep(record)

    def _keep(self, record: Record) -> None:
        self._records[id := record.id.record] = record
        if record.is_erased:
            self.table.damaged.discard(id)
        is_readable = record.entries and id not in self.table.damaged
        row = row_of(record, self.defaults) if is_readable else None
        deleted = row_of(record, self.defaults, deleted=True) if is_readable and not row else None
        self._zoned.pop(id, None)
        for table, found in ((self.table, row), (self.deleted, deleted)):
            if found:
                self._put(found, table is self.deleted)
            else:
                table.put(id, None)

    def _put(self, row: Row, is_deleted: bool) -> None:
        """With its times in UTC, as they are compared as text. One without an offset is in the user's zone."""
        moments = {name: rewritten(row.values[name], self._zone, UTC) for name in self.timed}
        if not moments.items() <= row.values.items():
            self._zoned[row.id] = row, is_deleted
            row = structs.replace(
                row, values=row.values | moments, text=f"{row.text}\n{[*moments.values()]}".casefold()
            )
        (self.deleted if is_deleted else self.table).put(row.id, row)

    def _note_damage(self, id: str, error: Exception) -> None:
        if isinstance(error, RemitError) and error.code not in ("damaged", "newer_format"):
            raise error
        self.table.damaged.add(id)


_open: WeakKeyDictionary[Streams, LRUCache[str, dict[str, _View]]] = WeakKeyDictionary()
"""For each connection, so that a worker and `serve` in one process share them."""


async def current_table(
    deployment: Deployment,
    user: str,
    module: str,
    defaults: Json,
    timed: tuple[str, ...] = (),
    zone: tzinfo = UTC,
    *,
    deleted: bool = False,
) -> Table:
    """Return a user's records of one module, with all that was stored before the call.

    `defaults` has each field that the module has today. With `deleted`, the table holds the deleted records instead.
    """
    await deployment.keys.permit(user, "list", module)
    view = await _view_of(deployment, user, module, defaults, timed, zone)
    view.use_zone(zone)
    table = view.deleted if deleted else view.table
    await view.catch_up(deployment, table)
    return table


async def refresh_table_snapshot(
    deployment: Deployment, user: str, module: str, defaults: Json, timed: tuple[str, ...]
) -> None:
    """Store a new snapshot of the module, if one is due."""
    if await (snapshots := _snapshots(deployment, user, module, defaults, timed)).is_behind():
        view = await _view_of(deployment, user, module, defaults, timed, UTC)
        await view.catch_up(deployment, view.table)
        await snapshots.save(lambda: view.snapshot(deployment))


async def _view_of(
    deployment: Deployment, user: str, module: str, defaults: Json, timed: tuple[str, ...], zone: tzinfo
) -> _View:
    """`zone` is for a view that is new."""
    if (users := _open.get(deployment.streams)) is None:
        users = _open[deployment.streams] = LRUCache(MAX_USERS)
        await _forget_what_is_erased(deployment.streams, users)
    key = found.id if (found := await deployment.keys.for_user(user)) else None
    views = users.setdefault(user, {})
    if any(view.key != key for view in views.values()):  # The user was erased.
        views.clear()
    view = views.get(module)
    if view is None or (view.defaults, view.timed) != (defaults, timed):
        view = views[module] = _View(user, module, defaults, key, timed, zone)
    return view


def close_views(deployment: Deployment) -> None:
    if users := _open.get(deployment.streams):
        users.clear()


async def _forget_what_is_erased(streams: Streams, users: LRUCache[str, dict[str, _View]]) -> None:
    def marked(subject: bytes, _reply: bytes, _data: bytes, _headers: bytes | None) -> None:
        id = subjects.record_in(subject.decode(errors="replace"))
        if view := users.get(id.user, {}).get(id.module):
            view.forget(id.record)

    def key_changed(_subject: bytes, _reply: bytes, data: bytes, _headers: bytes | None) -> None:
        for user in [user for user in users if subjects.user_key(user).encode() == data]:
            del users[user]

    await streams.connection.listen(subjects.record(RecordId("*", "*", "*"), "erased"), marked)
    await streams.connection.listen(subjects.KEY_CHANGED, key_changed)
