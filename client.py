"""`remit.Client`: submitting, following and deciding over HTTP."""

import asyncio
import base64
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any, Self

import aiohttp
from msgspec import DecodeError, json

from .base.errors import RemitError
from .base.json import Json
from .events.command_keys import CommandKeys

_PASSING = ("unreachable", "unavailable")
_RETRY_SECONDS = 0.5
_RETRIES = 120
_SILENCE_SECONDS = 60


class Client:
    """Use it with `async with`. A failure raises RemitError, with the API's `code` and `message`.

    Args:
        url: Of a `remit serve`, such as http://127.0.0.1:7420.
        token: What `remit token USER` printed.
    """

    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url.strip().rstrip("/"), token.strip()
        self._keys = CommandKeys()

    async def __aenter__(self) -> Self:
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=_SILENCE_SECONDS)
        self._http = aiohttp.ClientSession(headers={"Authorization": f"Bearer {self._token}"}, timeout=timeout)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def request(self, verb: str, /, **fields: Any) -> Json:
        """Any verb of the API. The reply comes whole, however large. After a timeout, the same call is safe."""
        with self._keys.added(verb, fields) as keyed:
            reply = await self._post(verb, keyed)
            if not reply.get("cut"):
                return reply
            if "id" in reply:
                verb, fields = "get", {"id": reply["id"], "owner": reply["user"]}
            chunks = list[Json]()
            while (offset := chunks[-1]["next"] if chunks else 0) is not None:
                chunks.append(await self._post(verb, fields | {"offset": offset}))
                chunks = chunks if chunks[-1]["sha256"] == chunks[0]["sha256"] else []
            return json.decode(b"".join(base64.b64decode(chunk["data"]) for chunk in chunks))

    async def submit(self, agent: str, objective: str, **fields: Any) -> Json:
        """The new mission. With an `id`, it is safe to repeat."""
        return await self.request(
            "submit", **{"id": secrets.token_hex(6), "agent": agent, "objective": objective} | fields
        )

    async def approve(self, id: str, proposal: str, **fields: Any) -> Json:
        return await self.request("approve", id=id, proposal=proposal, **fields)

    async def reject(self, id: str, proposal: str, **fields: Any) -> Json:
        return await self.request("reject", id=id, proposal=proposal, **fields)

    async def answer(self, id: str, text: str, *, question: str, **fields: Any) -> Json:
        return await self.request("answer", id=id, text=text, question=question, **fields)

    async def follow(self, id: str, *, owner: str | None = None) -> AsyncIterator[tuple[str, Json]]:
        """Pairs of `event`, `text` or `mission` and its data, until the mission ends. It outlasts a minute's outage."""
        query, failures = {"id": id} | ({"owner": owner} if owner else {}), 0
        while True:
            try:
                async with aclosing(self._events(query)) as events:
                    async for kind, data in events:
                        if kind == "end":
                            return
                        failures = 0
                        query |= {"after": data["cursor"]} if kind == "event" else {}
                        yield kind, data
                raise RemitError("unreachable", f"{self._url} ends its event stream before the mission has ended")
            except RemitError as error:
                if error.code not in _PASSING or (failures := failures + 1) > _RETRIES:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def _events(self, query: dict[str, str]) -> AsyncGenerator[tuple[str, Json]]:
        try:
            async with self._http.get(f"{self._url}/api/events", params=query) as response:
                if response.status != 200:
                    _decoded(await response.read(), response.status)
                if response.content_type != "text/event-stream":
                    raise RemitError("not_remit", f"{self._url} answers with no event stream; is it a `remit serve`?")
                kind = ""
                while (line := await response.content.readline(max_line_length=2**31)).endswith(b"\n"):
                    if line.startswith(b"event: "):
                        kind = line[7:].decode().strip()
                    elif line.startswith(b"data: "):
                        yield kind, _decoded(line[6:], 500 if kind == "error" else 200)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._unreachable(error) from error

    async def _post(self, verb: str, fields: Json) -> Json:
        timeout = aiohttp.ClientTimeout(_SILENCE_SECONDS + (fields.get("wait") or 0))
        try:
            async with self._http.post(
                f"{self._url}/api/{verb}", data=json.encode(fields), timeout=timeout
            ) as response:
                return _decoded(await response.read(), response.status)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._unreachable(error) from error

    def _unreachable(self, error: Exception) -> RemitError:
        return RemitError("unreachable", f"{self._url} does not answer ({type(error).__name__})")


def _decoded(body: bytes, status: int) -> Json:
    try:
        reply = json.decode(body, type=Json)
        if status != 200:
            raise RemitError(reply["error"]["code"], reply["error"]["message"])
    except (DecodeError, KeyError, TypeError):
        raise RemitError("unreachable", f"the answer, with status {status}, is not Remit's") from None
    return reply
