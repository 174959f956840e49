"""Users' records, opened for lists and searches. They are in memory only, as content is only stored sealed."""

import asyncio
import time
from contextlib import aclosing
from datetime import UTC, tzinfo
from typing import Any, cast
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from msgspec import MsgspecError, structs

from ...base.errors import RemitError
from ...base.json import Json
from ...base.times import rewritten
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.reader import StreamMessage
from ...broker.jetstream.snapshot import read_after
from ...broker.jetstream.streams import Streams
from ...broker.stores.records import Record, Records
from ...events.ids import RecordId
from .table import Row, Table, row_of

MAX_USERS = 64
_SLICE_SECONDS = 0.005


class _View:
    """The open records of one user's module. A canceled `catch_up` goes on from where it was at the next call."""

    def __init__(
        self, user: str, module: str, defaults: Json, key: str | None, timed: tuple[str, ...], zone: tzinfo
    ) -> None:
        self.timed, self.zone, self.needs_zone = timed, zone, False
        self.table, self.defaults, self.key = Table(defaults), defaults, key
        self.deleted = Table(defaults)
        self._user, self._module = user, module
        self._records: dict[str, Record] = {}
        self._forgotten: set[str] = set()
        self._position = 0
        self._lock = asyncio.Lock()

    def forget(self, id: str) -> None:
        """Drop a record. The next call reads it from the stream again, which alone says whether it was erased."""
        self._forgotten.add(id)
        self._records.pop(id, None)
        self.table.put(id, None)
        self.deleted.put(id, None)

    async def catch_up(self, deployment: Deployment, table: Table) -> None:
        store, subject = deployment.records, subjects.record(RecordId(self._user, self._module, "*"), ">")
        async with self._lock:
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
            if kind == "key" and record.sealed:  # The edits that it opens have gone by.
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
        self.table.put(id, row and self._in_utc(row))
        self.deleted.put(id, deleted and self._in_utc(deleted))

    def _in_utc(self, row: Row) -> Row:
        """Rewrite a row's times in UTC, as they are compared as text. One without an offset is in the user's zone."""
        moments = {name: rewritten(row.values[name], self.zone, UTC) for name in self.timed}
        if moments.items() <= row.values.items():
            return row
        self.needs_zone = True
        return structs.replace(row, values=row.values | moments, text=f"{row.text}\n{[*moments.values()]}".casefold())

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
    if (users := _open.get(deployment.streams)) is None:
        users = _open[deployment.streams] = LRUCache(MAX_USERS)
        await _forget_what_is_erased(deployment.streams, users)
    key = found.id if (found := await deployment.keys.for_user(user)) else None
    views = users.setdefault(user, {})
    if any(view.key != key for view in views.values()):  # The user was erased.
        views.clear()
    view = views.get(module)
    if view is None or (view.defaults, view.timed) != (defaults, timed) or (view.needs_zone and view.zone != zone):
        view = views[module] = _View(user, module, defaults, key, timed, zone)
    view.zone = zone
    table = view.deleted if deleted else view.table
    await view.catch_up(deployment, table)
    return table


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
