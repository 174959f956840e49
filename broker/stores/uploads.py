"""Files that wait for a mission to take them. The broker drops what is left of one after an hour.

An upload has a key of its own, which its head holds under the user's key. Its other messages are its pieces, what it
holds once it is whole, and which mission takes it.
"""

import asyncio
import codecs
import hashlib
import mimetypes
import secrets
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, replace

from msgspec import Struct, json, msgpack

from ...api.uploads import UploadedFile
from ...base.errors import RemitError
from ...base.file_size import MAX_FILE_BYTES, file_too_large
from ...base.text import is_blank, quoted
from ...events.crypto.sealing import Key, Sealed
from .. import subjects
from ..jetstream.streams import Streams
from ..keys.keyring import Keyring
from .blob_chunks import in_chunks
from .storage import Storage

ANY_TYPE = "application/octet-stream"
_PIECE_BYTES = 512 << 10
_LEAST_PIECE_BYTES = 1024
_LONGEST_LABEL = 1000
_CLEAN_UP_SECONDS = 10


class _Message(Struct):
    v: int
    sealed: Sealed


class _Head(Struct):
    secret: bytes
    name: str
    media_type: str
    size: int | None


@dataclass(frozen=True)
class Upload:
    """One upload of a user. It has `file` once it is whole."""

    user: str
    id: str
    key: Key
    name: str
    media_type: str
    size: int | None
    file: UploadedFile | None = None

    def subject(self, part: str) -> str:
        return subjects.upload(self.user, self.id, f"{self.key.id}.{part}")


class Uploads:
    """Stores, reads and deletes uploads, and keeps them within their user's `storage_mib`."""

    def __init__(self, streams: Streams, keys: Keyring) -> None:
        self._streams, self._keys, self._storage = streams, keys, Storage(streams)

    async def receive(
        self, user: str, name: str, media_type: str, size: int | None, parts: AsyncIterable[bytes], limit_mib: int
    ) -> Upload:
        """Stores a whole file as it arrives. If `parts` raises or this is canceled, nothing is kept."""
        upload = await self.begin(user, secrets.token_hex(12), name, media_type, size, limit_mib)
        try:
            contents = _Contents()
            async for piece in in_chunks(parts, min(_PIECE_BYTES, self._streams.max_message - 256)):
                if (end := contents.size + len(piece)) > MAX_FILE_BYTES:
                    raise file_too_large(name)
                if size is None:
                    await self._storage.reserve(user, upload.key.id, end, limit_mib)
                elif end > size:
                    raise _other_size(upload)
                await self._store(upload, f"piece.{contents.size}", piece)
                contents.add(piece)
            if size not in (None, contents.size):
                raise _other_size(upload)
            return await self._finish(upload, contents)
        except BaseException:
            await self._clean_up(upload)
            raise

    async def begin(self, user: str, id: str, name: str, media_type: str, size: int | None, limit_mib: int) -> Upload:
        """Reserves room for a file. It replaces an upload that has this id."""
        name, media_type = (each.strip().encode(errors="replace").decode() for each in (name, media_type))
        if is_blank(name) or max(len(name), len(media_type)) > _LONGEST_LABEL:
            raise RemitError(
                "bad_request", f"a file needs a 'name'; it and its type have at most {_LONGEST_LABEL} characters"
            )
        if (size or 0) > MAX_FILE_BYTES:
            raise file_too_large(name)
        above, subject = await self._keys.require_user(user), subjects.upload(user, id, "head")
        if earlier := await self.find(user, id):
            await self.delete(earlier)
        upload = Upload(user, id, Key.generate(), name, media_type, size)
        head = msgpack.encode(_Head(upload.key.reveal(), name, media_type, size))
        data = msgpack.encode(_Message(1, above.seal(head, subject)))
        try:
            await self._storage.reserve(user, upload.key.id, size or 0, limit_mib)
            if await self._streams.store_once(subjects.UPLOADS, subject, data) != data:
                raise RemitError("conflict", f"the upload {id} is being begun by another request")
        except BaseException:
            await self._clean_up(upload)
            raise
        return upload

    async def add(self, upload: Upload, at: int, piece: bytes) -> Upload:
        """Stores the next piece of an upload that has a size. A repeat of any piece has no further effect."""
        size, end = upload.size or 0, at + len(piece)
        if end > size:
            raise _other_size(upload)
        if end < size and len(piece) < _LEAST_PIECE_BYTES:
            raise RemitError("bad_request", f"each piece but the last has at least {_LEAST_PIECE_BYTES} bytes")
        if (known := await self._load(upload, f"piece.{at}")) is None:
            if at != (due := await self._end(upload)):
                raise RemitError(
                    "conflict", f"the upload {upload.id} has {due} bytes, so its next piece is not 'at' {at}"
                )
            known = (
                piece if await self._store(upload, f"piece.{at}", piece) else await self._load(upload, f"piece.{at}")
            )
        if known != piece:
            raise RemitError("conflict", f"the upload {upload.id} has another piece 'at' {at}; begin it anew at 0")
        if end < size or upload.file:
            return upload
        contents = _Contents()
        async for each in self.read(upload):
            contents.add(each)
        return await self._finish(upload, contents)

    async def find(self, user: str, id: str) -> Upload | None:
        stored = await self._streams.last(subjects.UPLOADS, subjects.upload(user, id, "head"))
        if stored is None or (above := await self._keys.for_user(user)) is None:
            return None
        if (sealed := _sealed_in(stored.data)).key != above.id:
            return None  # It was begun while its user was being erased.
        head = msgpack.decode(above.open(sealed, stored.subject), type=_Head)
        upload = Upload(user, id, Key(head.secret), head.name, head.media_type, head.size)
        whole = await self._load(upload, "whole")
        return replace(upload, file=json.decode(whole, type=UploadedFile)) if whole else upload

    async def read(self, upload: Upload) -> AsyncIterator[bytes]:
        """Yields its content. Raises "not_found" if it is deleted meanwhile."""
        at, size = 0, upload.file.size if upload.file else upload.size or 0
        while at < size:
            if not (piece := await self._streams.insist(lambda at=at: self._load(upload, f"piece.{at}"))):
                raise no_upload(upload.id)
            at += len(piece)
            yield piece

    async def give_to(self, upload: Upload, mission: str) -> bool:
        """Whether this mission is the first to take it. Its room was reserved for one copy."""
        await self._store(upload, "mission", mission.encode())
        return await self._load(upload, "mission") in (None, mission.encode())

    async def delete(self, upload: Upload) -> None:
        """Overwrites its key on the broker's disk, deletes its pieces and frees its room."""
        if (
            current := await self._streams.last(subjects.UPLOADS, subjects.upload(upload.user, upload.id, "head"))
        ) and ((found := await self.find(upload.user, upload.id)) is None or found.key.id == upload.key.id):
            await self._streams.delete_before(subjects.UPLOADS, current.subject, current.seq + 1, erase=True)
        await self._purge(upload.subject(">"))
        await self._storage.release(upload.user, upload.key.id)

    async def forget(self, user: str) -> None:
        """Deletes all uploads of a user who is being erased, and their account."""
        await self._purge(subjects.upload(user, "*", ">"))
        await self._storage.forget(user)

    async def _finish(self, upload: Upload, contents: "_Contents") -> Upload:
        media_type = upload.media_type if upload.media_type not in ("", ANY_TYPE) else type_of(upload.name)
        media_type = media_type or ("text/plain" if contents.is_text else ANY_TYPE)
        file = UploadedFile(upload.name, media_type, contents.size, contents.hash.hexdigest())
        await self._store(upload, "whole", json.encode(file))
        if await self.find(upload.user, upload.id) is None:
            await self.delete(upload)
            raise no_upload(upload.id)
        return replace(upload, file=file)

    async def _end(self, upload: Upload) -> int:
        if (last := await self._streams.last(subjects.UPLOADS, upload.subject("piece.*"))) is None:
            return 0
        return subjects.size_in(last.subject) + len(upload.key.open(_sealed_in(last.data), last.subject))

    async def _store(self, upload: Upload, part: str, content: bytes) -> bool:
        subject = upload.subject(part)
        return bool(
            await self._streams.store_after(subject, msgpack.encode(_Message(1, upload.key.seal(content, subject))), 0)
        )

    async def _load(self, upload: Upload, part: str) -> bytes | None:
        stored = await self._streams.last(subjects.UPLOADS, upload.subject(part))
        return upload.key.open(_sealed_in(stored.data), stored.subject) if stored else None

    async def _clean_up(self, upload: Upload) -> None:
        with suppress(TimeoutError, RemitError):  # A broker that is away drops it after the hour.
            await asyncio.shield(asyncio.wait_for(self.delete(upload), _CLEAN_UP_SECONDS))

    async def _purge(self, pattern: str) -> None:
        await self._streams.manage(f"STREAM.PURGE.{subjects.UPLOADS}", {"filter": pattern})


class _Contents:
    """The size and hash of the pieces so far, and whether they begin like UTF-8 text."""

    def __init__(self) -> None:
        self.size, self.hash, self.is_text = 0, hashlib.sha256(), True

    def add(self, piece: bytes) -> None:
        if not self.size:
            try:
                self.is_text = "\0" not in codecs.getincrementaldecoder("utf-8")().decode(piece[:_LEAST_PIECE_BYTES])
            except UnicodeError:
                self.is_text = False
        self.size += len(piece)
        self.hash.update(piece)


def type_of(name: str) -> str:
    """The media type that a file's extension stands for, if any."""
    media_type, compression = mimetypes.guess_type(f"file.{name.rpartition('.')[2]}" if "." in name else "")
    return "" if compression else media_type or ""


def no_upload(id: str) -> RemitError:
    cause = "an upload lasts an hour, or until a mission has taken it"
    return RemitError("not_found", f"there is no upload {quoted(id)}; {cause}")


def _other_size(upload: Upload) -> RemitError:
    return RemitError(
        "bad_request", f"the file {quoted(upload.name)} does not have its stated size of {upload.size} bytes"
    )


def _sealed_in(data: bytes) -> Sealed:
    if (message := msgpack.decode(data, type=_Message)).v != 1:
        raise RemitError("newer_format", "the upload was stored by a newer Remit: upgrade this one")
    return message.sealed
