"""What the client does however its requests travel: command keys, cut replies, chunks and pages."""

import asyncio
import base64
import os
import secrets
from abc import abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from msgspec import json

from ..api.catalog import AllVerbs
from ..api.uploads import UploadReply, seconds_for_uploads
from ..base.errors import OUTCOME_UNKNOWN, RemitError
from ..base.json import Json
from .command_keys import CommandKeys
from .files import OutgoingFile, Sendable, beside, opened, save, with_uploads

PIECE_BYTES = 512 << 10
_PAGE_ITEMS = 200
_CLEAN_UP_SECONDS = 2


class ApiClient(AllVerbs):
    """The API as one user sees it. Each verb is a method, as in `await client.get(id="q4")`.

    Fields that are None are left out, and a failure raises RemitError. A subclass supplies `_send`.
    """

    def __init__(self, keys: CommandKeys | None = None) -> None:
        self._keys = keys or CommandKeys()

    async def request(self, verb: str, headers: Mapping[str, str] | None = None, /, **fields: Any) -> Json:
        """Send any verb by its name. The reply comes whole, however large. After a timeout, the same call is safe."""
        with self._keys.added(verb, fields) as keyed:
            reply = await (self._submit(keyed, headers) if verb == "submit" else self._exchange(verb, keyed, headers))
            if not reply.get("cut"):
                return reply
            if "id" in reply:  # A mission, perhaps in reply to a command, which must not be sent again.
                verb, fields = "get", {"id": reply["id"], "owner": reply["user"]}
            return json.decode(await self.document(verb, **fields))

    async def document(self, verb: str, **fields: Any) -> bytes:
        """Fetch a reply in chunks and join them. It starts again if what it describes changes on the way."""
        parts: list[bytes] = []
        offset, digest = 0, None
        while offset is not None:
            chunk = await self._exchange(verb, fields | {"offset": offset})
            if offset and chunk["sha256"] != digest:
                parts, offset = [], 0
            else:
                parts.append(base64.b64decode(chunk["data"]))
                offset, digest = chunk["next"], chunk["sha256"]
        return b"".join(parts)

    async def pages(self, verb: str, key: str, limit: int | None, /, **fields: Any) -> AsyncIterator[Json]:
        """The replies that together hold up to `limit` items under `key`."""
        while limit is None or limit > 0:
            page = await self.request(verb, **fields | {"limit": min(limit or _PAGE_ITEMS, _PAGE_ITEMS)})
            yield page
            if not page.get("next"):
                return
            fields["after"] = page["next"]
            limit = limit and limit - len(page[key])

    async def upload_file(self, file: Sendable) -> UploadReply:
        """Send a path or a `File` ahead of its mission, whose inputs then hold `{"file": the reply}`."""
        with opened(file) as outgoing:
            return await self._upload(outgoing)

    async def read_file(self, id: str, name: str, *, owner: str | None = None) -> AsyncIterator[bytes]:
        """Yield an artifact or input file of a mission, a part at a time."""
        offset, digest = 0, None
        while offset is not None:
            chunk = await self._exchange("file", {"id": id, "name": name, "owner": owner, "offset": offset})
            if digest not in (None, chunk["sha256"]):
                raise RemitError("conflict", f"the file {name!r} was replaced while it was being read; fetch it again")
            offset, digest = chunk["next"], chunk["sha256"]
            yield base64.b64decode(chunk["data"])

    async def download(self, id: str, name: str, to: str | os.PathLike[str] = ".", *, owner: str | None = None) -> Path:
        """Save an artifact or input file at `to`, or in it if that is a folder. It never overwrites a file."""
        return await save(self.read_file(id, name, owner=owner), name, to)

    @property
    def _piece_bytes(self) -> int:
        return PIECE_BYTES

    async def _upload(self, file: OutgoingFile) -> UploadReply:
        id, at, reply = secrets.token_hex(12), 0, None
        try:
            async for piece in file.pieces(self._piece_bytes):
                first = {} if at else {"name": file.name, "media_type": file.media_type, "size": file.size}
                reply = await self._exchange("upload", {"id": id, "at": at, "data": piece} | first)
                at += len(piece)
        except BaseException:
            await self._cancel_uploads([id])
            raise
        return cast(UploadReply, reply)

    async def _submit(self, fields: Json, headers: Mapping[str, str] | None) -> Json:
        """Upload the files first, and delete them again if it is certain that no mission has taken them."""
        uploads: list[str] = []

        async def upload(file: Sendable) -> str:
            uploads.append((await self.upload_file(file))["upload"])
            return uploads[-1]

        is_unused = True
        try:
            inputs = await with_uploads(beside(fields.get("inputs"), fields.get("files")), upload)
            is_unused = False
            reply = await self._exchange("submit", fields | {"inputs": inputs, "files": None}, headers)
            is_unused = reply["state"] == "rejected"
            return reply
        except RemitError as error:
            is_unused = is_unused or error.code not in OUTCOME_UNKNOWN
            raise
        finally:
            if uploads and is_unused:
                await self._cancel_uploads(uploads)

    async def _cancel_uploads(self, ids: list[str]) -> None:
        with suppress(RemitError, TimeoutError):  # They lapse by themselves.
            for id in ids:
                async with asyncio.timeout(_CLEAN_UP_SECONDS):
                    await self._exchange("upload_cancel", {"id": id})

    async def _exchange(self, verb: str, fields: Json, headers: Mapping[str, str] | None = None) -> Json:
        try:
            body = json.encode({name: value for name, value in fields.items() if value is not None})
        except UnicodeError:
            raise RemitError("bad_request", "an argument is not valid UTF-8 text") from None
        wait = seconds_for_uploads(body) if verb == "submit" else fields.get("wait") or 0
        return await self._send(verb, body, headers or {}, wait)

    @abstractmethod
    async def _send(self, verb: str, body: bytes, headers: Mapping[str, str], wait: float) -> Json:
        """Make one request and return its reply, which the server may hold back for `wait` seconds."""
