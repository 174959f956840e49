"""Sealed copies of the views of users' records, from which a process opens many records quickly.

Below `remit.snapshot.<user>.<module>`, `part` holds the pieces of a copy, and `head` lists them and holds their key.
A copy is only a cache. Erasing any record of its module destroys its key.
"""

import asyncio
import hashlib
import zlib
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any, NamedTuple, cast

from msgspec import MsgspecError, json, msgpack

from ...base.errors import RemitError
from ...events.crypto.sealing import Key, Sealed
from ...events.ids import RecordId
from ...events.values import Value
from .. import subjects
from ..jetstream.snapshot import read_after
from ..jetstream.streams import Streams
from ..keys.keyring import Keyring

BEHIND = 250
"""A new copy is due once its module has so many later messages."""
_PART_BYTES = 500_000


class Snapshot(NamedTuple):
    """A view as bytes, and the sequence in the stream of records up to which it is complete."""

    position: int
    data: bytes


class _Head(Value):
    """With only `v`, it announces a copy that is being made."""

    v: int
    shape: str = ""
    position: int = 0
    key: Sealed | None = None
    parts: tuple[int, ...] = ()


class ViewSnapshots:
    """The copy of one user's module. One that was made for another `shape` of the view counts as missing."""

    def __init__(self, streams: Streams, keys: Keyring, user: str, module: str, shape: str) -> None:
        self._streams, self._keys, self._user, self._module = streams, keys, user, module
        self._head, self._part = (subjects.snapshot(user, module, part) for part in ("head", "part"))
        self._shape = hashlib.sha256(shape.encode()).hexdigest()[:16]

    async def load(self) -> Snapshot | None:
        """None if there is none that opens, and under a grant, which may not see all of it."""
        tried = None
        while not self._keys.grant and (head := await self._latest()) != tried and head and head.key:
            parts, tried = await asyncio.gather(*(self._streams.at(subjects.SNAPSHOTS, n) for n in head.parts)), head
            if all(parts) and (above := await self._keys.for_user(self._user)):
                with suppress(RemitError, MsgspecError):
                    key = above.unwrap(head.key, self._place(head.position, len(parts)))
                    return Snapshot(head.position, await asyncio.to_thread(_opened, key, [x.data for x in parts if x]))
        return None

    async def is_behind(self) -> bool:
        position, count = head.position if (head := await self._latest()) else 0, 0
        every = subjects.record(RecordId(self._user, self._module, "*"), ">")
        async with aclosing(cast(Any, read_after(self._streams, subjects.RECORDS, every, position))) as messages:
            async for _ in messages:
                if (count := count + 1) >= BEHIND:
                    return True
        return False

    async def save(self, make: Callable[[], Awaitable[Snapshot]]) -> bool:
        """Store what `make` gives, which must catch up first. False if another process or an erasure came between.

        The copy is announced before it is made. An erasure deletes that announcement, and then the copy is not stored.
        """
        streams, last = self._streams, await self._streams.last(subjects.SNAPSHOTS, self._head)
        if not (announced := await streams.store_after(self._head, json.encode(_Head(1)), last.seq if last else 0)):
            return False
        snapshot, key, parts = await make(), Key.generate(), list[int]()
        last = await streams.last(subjects.SNAPSHOTS, self._part)
        for part in await asyncio.to_thread(_sealed, key, snapshot.data):
            if not (
                stored := await streams.store_after(self._part, part, parts[-1] if parts else last.seq if last else 0)
            ):
                return False
            parts.append(stored)
        wrapped = (await self._keys.require_user(self._user)).wrap(key, self._place(snapshot.position, len(parts)))
        head = json.encode(_Head(1, self._shape, snapshot.position, wrapped, tuple(parts)))
        if not (stored := await streams.store_after(self._head, head, announced)):
            return False
        await streams.delete_before(subjects.SNAPSHOTS, self._head, stored, erase=True)
        await streams.manage(f"STREAM.PURGE.{subjects.SNAPSHOTS}", {"filter": self._part, "seq": parts[0]})
        return True

    async def _latest(self) -> _Head | None:
        latest = None
        async for stored in self._streams.scan(subjects.SNAPSHOTS, self._head):
            with suppress(MsgspecError):
                head = json.decode(stored.data, type=_Head)
                latest = head if (head.v, head.shape) == (1, self._shape) else latest
        return latest

    def _place(self, position: int, parts: int) -> str:
        return f"{self._head} {self._shape} {position} {parts}"


async def erase_snapshot(streams: Streams, user: str, module: str) -> None:
    """Overwrite the key of the module's copy on the broker's disk. Call it after a record's mark is stored."""
    if last := await streams.last(subjects.SNAPSHOTS, head := subjects.snapshot(user, module, "head")):
        await streams.delete_before(subjects.SNAPSHOTS, head, 2**63, erase=True)
        older = {"filter": subjects.snapshot(user, module, "part"), "seq": last.seq}
        await streams.manage(f"STREAM.PURGE.{subjects.SNAPSHOTS}", older)


def _sealed(key: Key, data: bytes) -> list[bytes]:
    packed = zlib.compress(data, 1)
    pieces = (packed[start : start + _PART_BYTES] for start in range(0, len(packed), _PART_BYTES))
    return [msgpack.encode(key.seal(piece, f"part {n}")) for n, piece in enumerate(pieces)]


def _opened(key: Key, parts: list[bytes]) -> bytes:
    return zlib.decompress(b"".join(key.open(msgpack.decode(x, type=Sealed), f"part {n}") for n, x in enumerate(parts)))
