"""Gives a stored file in the chunks of the verb `file`, without holding all of it."""

import base64
import hashlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from cachetools import LRUCache, TTLCache

from ..actors.step_reader import StoredFile
from ..base.json import Json
from .verbs.paging import chunk_end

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
