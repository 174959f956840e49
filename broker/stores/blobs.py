"""A mission's files and large contents, sealed, each under the hash of its ciphertext."""

from collections.abc import AsyncIterable, AsyncIterator, Collection
from contextlib import suppress

from msgspec.structs import replace

from ...base.charset import charset_of
from ...base.encodings import decode_text
from ...base.errors import RemitError
from ...base.file_size import MAX_FILE_BYTES, file_too_large
from ...events.crypto.sealed_file import FileOpener, FileSealer
from ...events.crypto.sealing import Key, Sealed
from ...events.ids import TaskId
from ...events.values import FileRef
from ..jetstream.streams import Streams
from ..keys.keyring import Keyring
from .blob_chunks import BlobChunks

__all__ = ["EXCERPT_CHARS", "MAX_FILE_BYTES", "Blobs"]

EXCERPT_CHARS = 2000
_EXCERPT_BYTES = EXCERPT_CHARS * 4


class Blobs:
    """Stores a mission's files, and the content of commits that is too large for a message."""

    def __init__(self, streams: Streams, keys: Keyring) -> None:
        self._streams, self._keys, self.chunks = streams, keys, BlobChunks(streams)

    async def seal(self, id: TaskId, key: Key, plain: bytes, place: str, *, apart: bool = False) -> Sealed:
        """Seals content, and stores it as a blob if it would not fit a message as base64, or with `apart`."""
        sealed = key.seal(plain, place)
        if not apart and len(sealed.data) <= self._streams.max_message // 2:
            return sealed
        return replace(sealed, data=b"", blob=await self.put_sealed(id, sealed.data))

    async def open(self, id: TaskId, key: Key, sealed: Sealed, place: str) -> bytes:
        if sealed.blob:
            sealed = replace(sealed, data=await self.get_sealed(id, sealed.blob))
        return key.open(sealed, place)

    async def put_stream(
        self, id: TaskId, key: Key, name: str, media_type: str, chunks: AsyncIterable[bytes]
    ) -> FileRef:
        """Stores a file as it arrives. Raises "too_large" past `MAX_FILE_BYTES`. If it raises, nothing is kept."""
        size, start = 0, b""

        async def sealed() -> AsyncIterator[bytes]:
            nonlocal size, start
            sealer = FileSealer(id, key)
            yield sealer.header
            async for chunk in chunks:
                if (size := size + len(chunk)) > MAX_FILE_BYTES:
                    raise file_too_large(name)
                start += chunk[: _EXCERPT_BYTES - len(start)]
                for piece in sealer.seal(chunk):
                    yield piece
            yield sealer.end()

        blob = await self.chunks.write(id, sealed())
        return FileRef(name, media_type, size, blob, _excerpt(start, media_type, is_cut=size > len(start)))

    async def read_file(self, id: TaskId, key: Key, file: FileRef) -> AsyncIterator[bytes]:
        """Yields a file's content. One that is missing or altered raises "unsealable" before its last part."""
        if file.from_mission:
            id = TaskId(id.user, file.from_mission)
            if (earlier := await self._keys.for_mission(id.user, id.mission)) is None:
                raise RemitError("not_found", f"the file was removed with mission {id.mission}")
            key = earlier
        opener, held = FileOpener(id, key), b""
        async for chunk in self.chunks.read(id, file.blob):
            for content in opener.open(chunk):
                if held:
                    yield held
                held = content
        if last := held + opener.end():
            yield last

    async def put_file(self, id: TaskId, key: Key, name: str, media_type: str, content: bytes) -> FileRef:
        return await self.put_stream(id, key, name, media_type, _once(content))

    async def get_file(self, id: TaskId, key: Key, file: FileRef) -> bytes:
        """The whole content at once. For a file that may be large, use `read_file`."""
        return b"".join([chunk async for chunk in self.read_file(id, key, file)])

    async def put_sealed(self, id: TaskId, data: bytes) -> str:
        return await self.chunks.write(id, _once(data))

    def read_sealed(self, id: TaskId, hash: str) -> AsyncIterator[bytes]:
        return self.chunks.read(id, hash)

    async def get_sealed(self, id: TaskId, hash: str) -> bytes:
        return b"".join([chunk async for chunk in self.chunks.read(id, hash)])

    async def delete(self, id: TaskId, blob: str) -> None:
        """Deletes one blob, if it is there."""
        await self.chunks.delete(id, blob)

    async def remove(self, missions: Collection[tuple[str, str]]) -> None:
        """Deletes all blobs of these (user, mission), also those whose writer died midway."""
        await self.chunks.remove(missions)


async def _once(data: bytes) -> AsyncIterator[bytes]:
    yield data


def _excerpt(start: bytes, media_type: str, *, is_cut: bool) -> str:
    """Empty for what is not text in a known encoding."""
    for lost in range(4 if is_cut else 1):  # The cut may fall inside a character.
        with suppress(RemitError):
            return decode_text(start[: len(start) - lost], charset_of(media_type))[:EXCERPT_CHARS]
    return ""
