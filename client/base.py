"""What the client does however its requests travel: command keys, cut replies, chunks and pages."""

import base64
from abc import abstractmethod
from collections.abc import AsyncIterator, Mapping
from typing import Any

from msgspec import json

from ..api.catalog import AllVerbs
from ..base.errors import RemitError
from ..base.json import Json
from .command_keys import CommandKeys

_PAGE_ITEMS = 200


class ApiClient(AllVerbs):
    """The API as one user sees it. Each verb is a method, as in `await client.get(id="q4")`.

    Fields that are None are left out, and a failure raises RemitError. A subclass supplies `_send`.
    """

    def __init__(self, keys: CommandKeys | None = None) -> None:
        self._keys = keys or CommandKeys()

    async def request(self, verb: str, headers: Mapping[str, str] | None = None, /, **fields: Any) -> Json:
        """Send any verb by its name. The reply comes whole, however large. After a timeout, the same call is safe."""
        with self._keys.added(verb, fields) as keyed:
            reply = await self._exchange(verb, keyed, headers)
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

    async def _exchange(self, verb: str, fields: Json, headers: Mapping[str, str] | None = None) -> Json:
        try:
            body = json.encode({name: value for name, value in fields.items() if value is not None})
        except UnicodeError:
            raise RemitError("bad_request", "an argument is not valid UTF-8 text") from None
        return await self._send(verb, body, headers or {}, fields.get("wait") or 0)

    @abstractmethod
    async def _send(self, verb: str, body: bytes, headers: Mapping[str, str], wait: float) -> Json:
        """Make one request and return its reply, which the server may hold back for `wait` seconds."""
