"""Sealed bytes that are too large for a message, in the object store under their ciphertext's hash."""

import asyncio
import hashlib
import io
from collections.abc import Awaitable, Callable, Container
from typing import TypeVar

from msgspec import MsgspecError, Struct, json, msgpack
from msgspec.structs import replace
from nats import errors
from nats.js import errors as js_errors
from nats.js.api import ObjectMeta, ObjectMetaOptions
from nats.js.object_store import ObjectStore

from ...base.errors import RemitError
from ...events.crypto.sealing import Key, Sealed
from ...events.ids import TaskId, is_id
from ...events.values import FileRef, Value
from .. import subjects
from ..jetstream.streams import Streams

T = TypeVar("T")

EXCERPT_CHARS = 2000
_TRY_SECONDS = 60


class _File(Value):
    v: int
    sealed: Sealed


class _Meta(Struct):
    name: str
    nuid: str


class Blobs:
    """Stores a mission's files, and the content of commits that is too large for a message."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._store = ObjectStore(subjects.BLOBS, f"OBJ_{subjects.BLOBS}", streams.connection.jetstream())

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

    async def put_file(self, id: TaskId, key: Key, name: str, media_type: str, content: bytes) -> FileRef:
        blob = await self.put_sealed(id, msgpack.encode(_File(1, key.seal(content, _file_place(id)))))
        start = content[: EXCERPT_CHARS * 4]
        excerpt = "" if b"\0" in start else start.decode("utf-8-sig", "replace")[:EXCERPT_CHARS]
        return FileRef(name, media_type, len(content), blob, excerpt)

    async def get_file(self, id: TaskId, key: Key, file: FileRef) -> bytes:
        return key.open(msgpack.decode(await self.get_sealed(id, file.blob), type=_File).sealed, _file_place(id))

    async def remove(self, missions: Container[tuple[str, str]]) -> None:
        """Deletes the blobs of these (user, mission). It reads every blob's name, so give it many missions at once."""
        stream, prefix = f"OBJ_{subjects.BLOBS}", f"$O.{subjects.BLOBS}"
        async for stored in self._streams.scan(stream, f"{prefix}.M.>"):
            try:
                meta = json.decode(stored.data, type=_Meta)
            except MsgspecError:
                continue
            user, _, mission = meta.name.rpartition(".")[0].partition(".")
            if (user, mission) in missions and is_id(meta.nuid):
                # The store's own delete would keep the name for good. That goes last, so a repeat finds the chunks.
                await self._streams.manage(f"STREAM.PURGE.{stream}", {"filter": f"{prefix}.C.{meta.nuid}"})
                await self._streams.delete_before(stream, stored.subject, stored.seq + 1)

    async def put_sealed(self, id: TaskId, data: bytes) -> str:
        hash = hashlib.sha256(data).hexdigest()
        options = ObjectMetaOptions(max_chunk_size=min(512 * 1024, self._streams.max_message))
        await _retrying(lambda: self._store.put(_name(id, hash), data, ObjectMeta(options=options)))
        return hash

    async def get_sealed(self, id: TaskId, hash: str) -> bytes:
        async def read() -> bytes | None:
            try:
                await self._store.get(_name(id, hash), writeinto=(buffer := io.BytesIO()))
            except (js_errors.ObjectNotFoundError, js_errors.DigestMismatchError, js_errors.BadObjectMetaError):
                return None
            return buffer.getvalue()

        data = await self._streams.insist(lambda: _retrying(read))
        if data is None or hashlib.sha256(data).hexdigest() != hash:
            raise RemitError("unsealable", f"its blob {hash[:12]} is missing or altered")
        return data


def _name(id: TaskId, hash: str) -> str:
    # The prefix lets a mission's blobs be found without its key, those of a commit that never landed too.
    return f"{id.user}.{id.mission}.{hash}"


def _file_place(id: TaskId) -> str:
    return f"file {id.user}.{id.mission}"


async def _retrying(operation: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            async with asyncio.timeout(_TRY_SECONDS):
                return await operation()
        except (js_errors.NotFoundError, js_errors.DigestMismatchError, js_errors.BadObjectMetaError):
            raise
        except errors.ConnectionClosedError:
            raise RemitError("unreachable", "the connection to the broker is closed") from None
        except (TimeoutError, errors.Error):
            await asyncio.sleep(0.5)
