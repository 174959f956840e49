"""Gives a stored file in the chunks of the verb `file`, without holding all of it."""

import base64
import hashlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from cachetools import LRUCache, TTLCache

from ..actors.step_reader import StoredFile
from ..base.json import Json
from .verbs.paging import LongDocument, chunk_end

_LARGEST_CHUNK = 2 << 20


@dataclass(eq=False)
class _Reader:
    """How far a file has been read: `held` are its bytes from `at` on."""

    blob: str
    parts: AsyncIterator[bytes]
    at: int = 0
    held: bytearray = field(default_factory=bytearray)

    async def take(self, start: int, end: int) -> bytes:
        while True:
            del self.held[: (skipped := min(start - self.at, len(self.held)))]
            self.at += skipped
            if self.at + len(self.held) >= end:
                break
            self.held += await anext(self.parts)
        taken = bytes(self.held[: end - start])
        del self.held[: end - start]
        self.at = end
        return taken


class LongReply:
    """A `LongDocument` that one client is fetching."""

    def __init__(self, document: LongDocument, about: Json) -> None:
        self._document, self._about, self._reader = document, about, _Reader("", document.read())
        self.held = document.held + _LARGEST_CHUNK

    @classmethod
    async def of(cls, document: LongDocument) -> "LongReply":
        size, digest = 0, hashlib.sha256()
        async for part in document.read():
            size += len(part)
            digest.update(part)
        return cls(document, {"size": size, "sha256": digest.hexdigest()})

    async def chunk(self, offset: int, room: int) -> Json:
        end = min(chunk_end(self._about, offset, room), offset + _LARGEST_CHUNK)
        if offset < self._reader.at:
            self._reader = _Reader("", self._document.read())
        data = base64.b64encode(await self._reader.take(offset, end)).decode()
        return self._about | {"data": data, "offset": offset, "next": end if end < self._about["size"] else None}


class Downloads:
    """Keeps its place in the files that are being fetched, so that each `serve` reads one only once for its chunks."""

    def __init__(self) -> None:
        self._readers: TTLCache[_Reader, None] = TTLCache(64, ttl=30)
        self._hashes: LRUCache[str, str] = LRUCache(1000)

    async def chunk(self, file: StoredFile, offset: int, room: int) -> Json:
        ref = file.ref
        about = {"name": ref.name, "media_type": ref.media_type, "size": ref.size, "sha256": await self._hash(file)}
        end = min(chunk_end(about, offset, room), offset + _LARGEST_CHUNK)
        behind = [each for each in self._readers if each.blob == ref.blob and each.at <= offset]
        reader = max(behind, key=lambda each: each.at) if behind else _Reader(ref.blob, file.read())
        self._readers.pop(reader, None)
        data = base64.b64encode(await reader.take(offset, end)).decode()
        if end < ref.size:
            self._readers[reader] = None
        return about | {"data": data, "offset": offset, "next": end if end < ref.size else None}

    async def _hash(self, file: StoredFile) -> str:
        if (known := self._hashes.get(file.ref.blob)) is None:
            digest = hashlib.sha256()
            async for part in file.read():
                digest.update(part)
            known = self._hashes[file.ref.blob] = digest.hexdigest()
        return known
