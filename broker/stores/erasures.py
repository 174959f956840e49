"""The signed, clear marks that say who erased a mission or a record, and when."""

import time
from contextlib import suppress

from msgspec import MsgspecError, Raw, Struct, json

from ...base.errors import DamagedError, RemovedError
from ...events.crypto.sealing import Key
from ...events.crypto.signing import Writer, verifies
from ...events.ids import NOTICES, Actor, RecordId, TaskId
from ...events.types import MissionErased
from ...events.values import Value
from .. import subjects
from ..jetstream.streams import Streams
from ..keys.keyring import Keyring
from ..keys.wrapping import NO_KEY
from .journal import CommitOrigin, Head, Journal

_DOMAIN = b"remit erasure\n"


class _Erasure(Value):
    of: RecordId
    actor: Actor
    clock: int
    writer: str


class _Mark(Struct):
    v: int
    erasure: Raw
    signature: bytes


class ErasureMarks:
    """Writes and checks the marks that tell an erasure from damage."""

    def __init__(self, streams: Streams, keys: Keyring, journal: Journal, writer: Writer) -> None:
        self._streams, self._keys, self._journal, self._writer = streams, keys, journal, writer

    async def mark_mission(self, root: TaskId, key: Key | None, actor: Actor) -> None:
        journal, notices, origin = self._journal, root.relative(NOTICES), CommitOrigin(actor, "erase", "", 0, "")
        while True:
            entries = await journal.read(notices, None)
            if any(MissionErased() in entry.events for entry in entries):
                return
            head = entries[-1].head if entries else Head()
            if await journal.append(
                notices, head, key or Key.generate(), origin, journal.tick(head), [MissionErased()]
            ):
                return

    async def is_marked_erased(self, root: TaskId) -> bool:
        with suppress(DamagedError, RemovedError):
            entries = await self._journal.read(root.relative(NOTICES), None)
            return any(MissionErased() in entry.events for entry in entries)
        return False

    async def is_key_gone(self, root: TaskId) -> bool:
        """Whether the broker lacks the mission's key, which is more than that this process cannot open it."""
        stored = await self._streams.last(subjects.KEYS, subjects.mission_key(root.user, root.mission))
        return stored is None or stored.data == NO_KEY

    async def mark_record(self, id: RecordId, actor: Actor) -> None:
        writer = self._writer
        erasure = json.encode(_Erasure(id, Actor(actor.kind, actor.id), time.time_ns() // 1000, writer.id))
        mark = json.encode(_Mark(1, Raw(erasure), writer.sign(_DOMAIN + erasure)))
        await self._streams.store_after(subjects.record(id, "erased"), mark, 0)

    async def is_signed_mark(self, id: RecordId, data: bytes) -> bool:
        try:
            mark = json.decode(data, type=_Mark)
            erasure = json.decode(mark.erasure, type=_Erasure)
        except (MsgspecError, UnicodeError, RecursionError):
            return False
        public_key = await self._keys.public_key_of(erasure.writer)
        return bool(
            public_key and erasure.of == id and verifies(public_key, mark.signature, _DOMAIN + bytes(mark.erasure))
        )
