"""How a blob lies in its stream: as chunks of a message each, and after them an entry under the blob's hash.

The subjects of both name the mission, so its blobs are found without its key and without reading any other's.
"""

import asyncio
import base64
import hashlib
import os
from collections.abc import AsyncIterable, AsyncIterator, Collection
from contextlib import suppress

from msgspec import MsgspecError, Struct, json

from ...base.errors import RemitError
from ...events.ids import TaskId, is_id
from .. import subjects
from ..jetstream.streams import Streams

_STREAM, _PREFIX = f"OBJ_{subjects.BLOBS}", f"$O.{subjects.BLOBS}"
_VERSION = 2
_CHUNK_BYTES = 512 << 10
_CLEAN_UP_SECONDS = 10


class _Entry(Struct):
    """Version 1 is that of a NATS object store: it has a `name`, and all its chunks have one subject."""

    nuid: str
    chunks: int
    v: int = 1
    name: str = ""


class BlobChunks:
    """Writes, reads and deletes blobs, a chunk at a time."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams

    async def write(self, id: TaskId, parts: AsyncIterable[bytes], expected: str = "") -> str:
        """Stores the bytes, and returns their hash. Nothing is kept if this raises, or that is not the `expected`."""
        streams, digest, count = self._streams, hashlib.sha256(), 0
        nuid = os.urandom(12).hex()
        chunks = f"{_chunks_of(id.user, id.mission)}.{nuid}"
        try:
            async for chunk in in_chunks(parts, min(_CHUNK_BYTES, streams.max_message)):
                digest.update(chunk)
                await streams.store_after(f"{chunks}.{count}", chunk, 0)  # A repeat after a lost answer is dropped.
                count += 1
        except BaseException:
            with suppress(TimeoutError, RemitError):  # What a broker that is away keeps goes with the mission.
                await asyncio.shield(asyncio.wait_for(self._purge(f"{chunks}.*"), _CLEAN_UP_SECONDS))
            raise
        hash, entry = digest.hexdigest(), json.encode({"v": _VERSION, "nuid": nuid, "chunks": count})
        subject = f"{_entries_of(id.user, id.mission)}.{hash}"
        # With another entry, the same bytes are there already.
        if expected not in ("", hash) or await streams.store_once(_STREAM, subject, entry) != entry:
            await self._purge(f"{chunks}.*")
        return hash

    async def read(self, id: TaskId, hash: str) -> AsyncIterator[bytes]:
        """Yields the bytes. Raises "unsealable" where one is missing, and at the end if they have another hash."""
        streams, digest, after = self._streams, hashlib.sha256(), 0
        if (entry := await streams.insist(lambda: self._entry(id, hash))) is None:
            raise _missing(hash)
        for number in range(entry.chunks):
            subject = f"{_chunks_of(id.user, id.mission)}.{entry.nuid}.{number}"
            subject = f"{_PREFIX}.C.{entry.nuid}" if entry.v == 1 else subject
            stored = await streams.insist(lambda subject=subject, after=after: streams.next(_STREAM, subject, after))
            if stored is None:
                raise _missing(hash)
            digest.update(stored.data)
            after = stored.seq
            yield stored.data
        if digest.hexdigest() != hash:
            raise _missing(hash)

    async def count(self, id: TaskId, hash: str) -> int:
        """How many chunks `chunk` can give. None of a blob that is missing, or of version 1."""
        entry = await self._entry(id, hash)
        return entry.chunks if entry and entry.v > 1 else 0

    async def chunk(self, id: TaskId, hash: str, number: int) -> bytes:
        """One chunk, unchecked, for another deployment to `stage`."""
        if entry := await self._entry(id, hash):
            subject = f"{_chunks_of(id.user, id.mission)}.{entry.nuid}.{number}"
            if stored := await self._streams.insist(lambda: self._streams.last(_STREAM, subject)):
                return stored.data
        raise _missing(hash)

    async def stage(self, id: TaskId, hash: str, number: int, data: bytes) -> None:
        """Keeps one of another deployment's chunks until `assemble`. They come in order, and may come again."""
        if not await self._entry(id, hash):
            size = self._streams.max_message
            for at in range(0, len(data), size):
                await self._streams.store_after(f"{_staged(id, hash)}.{number}.{at}", data[at : at + size], 0)

    async def assemble(self, id: TaskId, hash: str) -> None:
        """Makes the blob of its staged chunks. Raises "unsealable" if they have another hash."""
        staged = f"{_staged(id, hash)}.>"
        if not await self._entry(id, hash):
            found = await self.write(id, (stored.data async for stored in self._streams.scan(_STREAM, staged)), hash)
        else:
            found = hash
        await self._purge(staged)
        if found != hash:
            raise _missing(hash)

    async def delete(self, id: TaskId, hash: str) -> None:
        if (entry := await self._entry(id, hash)) is None:
            return
        if entry.v == 1:
            await self._purge(f"{_PREFIX}.C.{entry.nuid}", _first_entry(id, hash))
        else:
            mission = id.user, id.mission
            await self._purge(f"{_chunks_of(*mission)}.{entry.nuid}.*", f"{_entries_of(*mission)}.{hash}")

    async def remove(self, missions: Collection[tuple[str, str]]) -> None:
        for mission in missions:
            # Most missions have no blob, and a read costs a cluster less than a purge.
            if await self._streams.next(_STREAM, chunks := f"{_chunks_of(*mission)}.>", 0):
                await self._purge(f"{_entries_of(*mission)}.>", chunks)
        # The subjects of version 1 do not show their mission.
        async for stored in self._streams.scan(_STREAM, f"{_PREFIX}.M.*"):
            if entry := _decode(stored.data):
                user, _, mission = entry.name.rpartition(".")[0].partition(".")
                if (user, mission) in missions:
                    await self._purge(f"{_PREFIX}.C.{entry.nuid}", stored.subject)

    async def _entry(self, id: TaskId, hash: str) -> _Entry | None:
        if not is_id(hash):
            return None
        stored = await self._streams.last(_STREAM, f"{_entries_of(id.user, id.mission)}.{hash}")
        stored = stored or await self._streams.last(_STREAM, _first_entry(id, hash))
        entry = _decode(stored.data) if stored else None
        if entry and entry.v > _VERSION:
            raise RemitError("newer_format", f"its blob {hash[:12]} was stored by a newer Remit: upgrade this one")
        return entry

    async def _purge(self, *patterns: str) -> None:
        """Deletes in this order. What leads to the others goes last, so that a repeat finds them."""
        for pattern in patterns:
            await self._streams.manage(f"STREAM.PURGE.{_STREAM}", {"filter": pattern})


async def in_chunks(parts: AsyncIterable[bytes], size: int) -> AsyncIterator[bytes]:
    """The same bytes, cut so that all but the last chunk have this size."""
    rest = bytearray()
    async for part in parts:
        for at in range(0, len(part), size):
            rest += part[at : at + size]
            if len(rest) >= size:
                yield bytes(rest[:size])
                del rest[:size]
    if rest:
        yield bytes(rest)


def _decode(data: bytes) -> _Entry | None:
    try:
        entry = json.decode(data, type=_Entry)
    except MsgspecError:
        return None
    return entry if is_id(entry.nuid) else None


def _chunks_of(user: str, mission: str) -> str:
    return f"{_PREFIX}.C.{_token(user, mission)}"


def _staged(id: TaskId, hash: str) -> str:
    if not is_id(hash):
        raise _missing(hash)
    return f"{_chunks_of(id.user, id.mission)}.staged.{hash}"


def _entries_of(user: str, mission: str) -> str:
    return f"{_PREFIX}.M.{_token(user, mission)}"


def _token(user: str, mission: str) -> str:
    return hashlib.sha256(f"{user}.{mission}".encode()).hexdigest()[:32]


def _first_entry(id: TaskId, hash: str) -> str:
    return f"{_PREFIX}.M.{base64.urlsafe_b64encode(f'{id.user}.{id.mission}.{hash}'.encode()).decode()}"


def _missing(hash: str) -> RemitError:
    return RemitError("unsealable", f"its blob {hash[:12]} is missing or altered")
