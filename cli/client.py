"""The NATS API as one user sees it."""

import asyncio
import base64
from collections.abc import AsyncIterator, Mapping
from typing import Any, Literal

from msgspec import json
from nats import errors

from ..base.errors import RemitError
from ..base.json import Json
from ..broker import subjects
from ..broker.connection.client_patches import Connection
from ..events.command_keys import CommandKeys
from . import clocks

Broker = Literal["own", "neighbour's", "remote"]
"""Embedded in this process, embedded in another one of this home, or neither."""
OUTAGES = ("unreachable", "no_serve", "unavailable")
"""The codes of failures that may pass."""

_ANSWER_SECONDS = 35  # `serve` itself gives up after 30.
_PAGE = 200
_keys = CommandKeys()
"""Of the process, since a command that is tried again gets a new client."""


class Client:
    def __init__(self, connection: Connection, user: str, broker: Broker) -> None:
        self.connection = connection
        self.user = user
        self.broker: Broker = broker

    async def request(self, verb: str, headers: Mapping[str, str] | None = None, /, **fields: Any) -> Json:
        """The whole reply, however large. Fields that are None are left out, and a failure is a RemitError."""
        with _keys.added(verb, fields) as keyed:
            reply = await self._exchange(verb, keyed, headers)
            if not reply.get("cut"):
                return reply
            if "id" in reply:
                verb, fields = "get", {"id": reply["id"], "owner": reply["user"]}
            return json.decode(await self.document(verb, **fields))

    async def document(self, verb: str, **fields: Any) -> bytes:
        """A reply that comes in chunks. It starts again if what it describes changes on the way."""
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

    async def pages(self, verb: str, key: str, limit: int | None, **fields: Any) -> AsyncIterator[Json]:
        """The replies that together hold up to `limit` items under `key`."""
        while limit is None or limit > 0:
            page = await self.request(verb, limit=min(limit or _PAGE, _PAGE), **fields)
            yield page
            if not page.get("next"):
                return
            fields["after"] = page["next"]
            limit = limit and limit - len(page[key])

    async def _exchange(self, verb: str, fields: Json, headers: Mapping[str, str] | None = None) -> Json:
        try:
            body = json.encode({name: value for name, value in fields.items() if value is not None})
            message = await self._answer(subjects.api(self.user, verb), body, {**clocks.header(), **(headers or {})})
        except UnicodeError:
            raise RemitError("bad_request", "an argument is not valid UTF-8 text") from None
        except errors.MaxPayloadError:
            raise _too_large(self.connection.max_payload) from None
        except (errors.NoRespondersError, TimeoutError):
            if self.connection.is_connected:
                raise RemitError(
                    "no_serve", "no `remit serve` answers on this broker; start one, or `remit up`"
                ) from None
            raise _lost() from None
        except errors.Error:
            raise _lost() from None
        reply: Json = json.decode(message)
        clocks.adopt(reply.pop("time_zone", ""))
        if "id" not in reply and (error := reply.get("error")):
            raise RemitError(error["code"], error["message"])
        return reply

    async def _answer(self, subject: str, body: bytes, headers: dict[str, str] | None) -> bytes:
        """Gives up as soon as the connection does, not at the end of the time allowed."""
        answer = asyncio.ensure_future(self.connection.request(subject, body, timeout=_ANSWER_SECONDS, headers=headers))
        try:
            while not (await asyncio.wait([answer], timeout=0.2))[0]:
                if not self.connection.is_connected:
                    raise _lost()
            return answer.result().data
        finally:
            answer.cancel()


def _too_large(limit: int) -> RemitError:
    return RemitError("too_large", f"the request is larger than the broker's limit of {limit:,} bytes for one message")


def _lost() -> RemitError:
    return RemitError("unreachable", "the connection to the broker was lost")
