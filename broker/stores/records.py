"""Users' records. Each has data keys of its own, and one path writes its edits.

Keys and edits share a stream, so one position follows both. Below `remit.record.<user>.<module>.<record>`,
`key.<id>` holds a wrapping, `edit` the edits, and `erased` the mark that is left of an erased record.
"""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from msgspec import Struct, json

from ...base.errors import RemitError
from ...base.json import Json
from ...events import edits
from ...events.crypto.sealing import Key
from ...events.crypto.signing import Writer, verifies
from ...events.edits import DELETED, Edit, Edited, OpenedEdit
from ...events.ids import Actor, RecordId, is_id
from .. import subjects
from ..jetstream.reader import StreamMessage
from ..jetstream.snapshot import read_after
from ..jetstream.streams import Stored, Streams
from ..keys.keyring import Keyring
from ..keys.wrapping import wrapping_in
from .view_snapshots import erase_snapshot

MAX_EDIT_BYTES = 256_000

Gate = Callable[[], Awaitable[object]]
"""Awaited when nothing else stands in an edit's way. It stops the edit by raising."""


class Author(Struct, frozen=True):
    """Who makes an edit, in which call of which mission, and which edits it undoes."""

    actor: Actor
    mission: str = ""
    task: str = ""
    call: str = ""
    undoes: tuple[str, ...] = ()


@dataclass(slots=True)
class Record:
    """One record as it was read from its stream: its keys and its edits, from which its values follow."""

    id: RecordId
    keys: dict[str, Key] = field(default_factory=dict[str, Key])
    """Those that this process can open, oldest first."""
    by_era: dict[str, Key] = field(default_factory=dict[str, Key])
    """Those to write with. None that a worker has made is among them."""
    entries: list[OpenedEdit] = field(default_factory=list[OpenedEdit])
    """As they arrived."""
    arrivals: dict[str, int] = field(default_factory=dict[str, int])
    """By edit, when those of other deployments got here, which may be long after they were made."""
    sealed: int = 0
    """Edits for which it has no key."""
    is_erased: bool = False
    sequence: int = 0
    """Of its last edit in the stream."""

    @property
    def history(self) -> list[OpenedEdit]:
        return edits.in_order(self.entries)

    @property
    def values(self) -> Json:
        return edits.values_of(self.history)

    @property
    def exists(self) -> bool:
        return bool(self.entries) and not self.values.get(DELETED)


class Records:
    """Reads, edits and erases users' records."""

    def __init__(self, streams: Streams, keys: Keyring, writer: Writer) -> None:
        self._streams, self._keys, self._writer = streams, keys, writer

    async def load(self, id: RecordId) -> Record:
        """Reads a record from the stream, never from a view. Raises RemitError where it is damaged."""
        await self._permit("read", id)
        return await self.read(id)

    async def read(self, id: RecordId) -> Record:
        """As `load`, without a grant's check and audit. It is for views, whose own use is audited instead."""
        record = Record(id)
        messages = [each async for each in read_after(self._streams, subjects.RECORDS, subjects.record(id, ">"), 0)]
        # A key may have been lent after the edits that it opens.
        for message in sorted(messages, key=lambda each: subjects.record_part_in(each.subject) != "key"):
            await self.take(record, message)
        return record

    async def load_by_key(self, key: StreamMessage) -> Record:
        """As `load`, for going through all records by their keys. It has only the keys that its edits name."""
        await self._permit("read", id := subjects.record_in(key.subject))
        return await self.read_by_edits(id, key)

    async def read_by_edits(self, id: RecordId, key: StreamMessage | None = None) -> Record:
        """As `read`, with only the keys that its edits name. `key` is one that is at hand.

        It asks for exact subjects that hold a message, since any other search costs the broker more as records grow.
        """
        record, streams = Record(id), self._streams
        last = await streams.last(subjects.RECORDS, subject := subjects.record(id, "edit"))
        found: list[StreamMessage] = []
        while last and (after := found[-1].seq if found else 0) < last.seq:
            found.append(_message(await streams.next(subjects.RECORDS, subject, after) or last))
        names = {edits.from_bytes(each.data).edit.sealed.key for each in found}
        named = {subjects.record(id, f"key.{name}") for name in names if is_id(name)}
        keys = [key] if key and key.subject in named else []
        others = [await streams.last(subjects.RECORDS, other) for other in named - {each.subject for each in keys}]
        keys += map(_message, filter(None, others))
        if mark := await streams.last(subjects.RECORDS, subjects.record(id, "erased")):
            found.append(_message(mark))
        for message in (*sorted(keys, key=lambda each: each.seq), *found):
            await self.take(record, message)
        return record

    async def take(self, record: Record, message: StreamMessage) -> None:
        """Adds one of its stored messages to the record."""
        kind = subjects.record_part_in(message.subject)
        if kind == "erased":
            record.keys, record.by_era, record.entries, record.sealed, record.is_erased = {}, {}, [], 0, True
        elif kind == "edit":
            record.sequence = message.seq
            await self._take_edit(record, message)
        elif not record.is_erased and (key := await self._keys.unwrap(record.id.user, message.subject, message.data)):
            record.keys[key.id] = key
            if not (wrapping := wrapping_in(message.subject, message.data)).grant:
                record.by_era[wrapping.era] = key

    async def write(
        self,
        id: RecordId,
        edit: str,
        author: Author,
        decide: Callable[[Record], Json],
        gate: Gate | None = None,
        after: int = 0,
    ) -> Record:
        """Sets the fields that `decide` returns, once for each `edit` id. It runs anew after a conflict.

        The edit's clock is later than `after`.
        """
        await self._permit("write", id)
        while True:
            record = await self.read(id)
            if record.is_erased:
                raise RemitError("conflict", f"record {id} was erased, and its id cannot be used again")
            if any(entry.edit.id == edit for entry in record.entries) or not (values := decide(record)):
                return record
            if len(plain := json.encode(Edited(values, author.actor.name))) > MAX_EDIT_BYTES:
                raise RemitError("too_large", f"one change to a record is at most {MAX_EDIT_BYTES:,} bytes")
            if gate:
                await gate()
            key = await self._key_for_writing(record)
            envelope = Edit(
                v=edits.FORMAT,
                id=edit,
                of=id,
                clock=max([time.time_ns() // 1000, after + 1, *(entry.edit.clock + 1 for entry in record.history)]),
                device=self._writer.device,
                writer=self._writer.id,
                actor=Actor(author.actor.kind, author.actor.id),
                sealed=key.seal(plain, edits.place_of(id, edit)),
                mission=author.mission,
                task=author.task,
                call=author.call,
                undoes=author.undoes,
            )
            data = edits.to_bytes(envelope, self._writer.sign)
            if sequence := await self._streams.store_after(subjects.record(id, "edit"), data, record.sequence):
                record.entries.append(OpenedEdit(envelope, json.decode(plain, type=Edited)))
                record.sequence = sequence
                return record

    async def erase(self, id: RecordId) -> None:
        """Overwrites every wrapping and edit on the broker's disk. It is safe to repeat, and must be if interrupted."""
        await self._streams.store_after(subjects.record(id, "erased"), b'{"v":1}', 0)
        await erase_snapshot(self._streams, id.user, id.module)
        for part in ("key.>", "edit"):
            await self._streams.delete_before(subjects.RECORDS, subjects.record(id, part), 2**63, erase=True)

    async def _take_edit(self, record: Record, message: StreamMessage) -> None:
        found = edits.from_bytes(message.data)
        edit, public_key = found.edit, await self._keys.public_key_of(found.edit.writer, record.id.user)
        if edit.of != record.id or not (public_key and verifies(public_key, found.signature, found.signed)):
            raise RemitError("damaged", f"record {record.id} is damaged: an edit's signature does not match")
        if key := record.keys.get(edit.sealed.key):
            plain = key.open(edit.sealed, edits.place_of(record.id, edit.id))
            record.entries.append(OpenedEdit(edit, json.decode(plain, type=Edited)))
            if (writer := await self._keys.certificate_of(edit.writer)) and not self._keys.is_own(writer):
                record.arrivals.setdefault(edit.id, message.time)
        elif not record.is_erased:
            record.sealed += 1

    async def _permit(self, verb: str, id: RecordId) -> None:
        if not (is_id(id.module) and is_id(id.record)):
            raise RemitError("bad_request", "a module's and a record's id are 1 to 128 letters, digits, '_' or '-'")
        await self._keys.permit(id.user, verb, id.module, id.record)

    async def _key_for_writing(self, record: Record) -> Key:
        era = "" if self._keys.grant else (await self._keys.grants(record.id.user)).era(record.id)
        if key := record.by_era.get(era):
            return key
        subject = subjects.record(record.id, f"key.{(key := Key.generate()).id}")
        await self._streams.store_after(subject, await self._keys.wrap(record.id.user, key, subject, era), 0)
        record.keys[key.id] = key
        return key


def _message(stored: Stored) -> StreamMessage:
    return StreamMessage(stored.subject, stored.seq, int(stored.timestamp * 1e6), stored.data)
