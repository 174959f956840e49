"""`remit.Client`: the client over HTTP, which can also follow a mission as it happens."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import aclosing
from typing import Any, Self, cast

import aiohttp
from msgspec import DecodeError, json

from ..api.mission_replies import Mission
from ..api.uploads import UploadReply
from ..base.errors import TRANSIENT, RemitError
from ..base.json import Json
from .base import PIECE_BYTES, ApiClient
from .files import OutgoingFile, Sendable

_RETRY_SECONDS = 0.5
_RETRIES = 120
_SILENCE_SECONDS = 60


class Client(ApiClient):
    """Remit's API over HTTP, with a method for each verb. Use it with `async with`.

    A failure raises RemitError, with the API's `code` and `message`. So does a mission that `submit` rejects.

    Args:
        url: Of a `remit serve`, such as http://127.0.0.1:7420.
        token: What `remit token USER` printed.
    """

    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url.strip().rstrip("/"), token.strip()
        super().__init__()

    async def __aenter__(self) -> Self:
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=_SILENCE_SECONDS)
        self._http = aiohttp.ClientSession(headers={"Authorization": f"Bearer {self._token}"}, timeout=timeout)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def submit(  # pyright: ignore[reportIncompatibleVariableOverride]
        self,
        agent: str | None = None,
        objective: str | None = None,
        *,
        files: Iterable[Sendable] | Mapping[str, Sendable] = (),
        **fields: Any,
    ) -> Mission:
        """Start a mission. It takes the verb's other keys by name. With an `id`, it is safe to repeat.

        Each of `files`, a path or a `File`, becomes an input under its own name, or under its key in a mapping.
        A `Path` or `File` may also stand anywhere in `inputs`.
        """
        fields["files"] = files
        return await super().submit(**{"id": secrets.token_hex(6), "agent": agent, "objective": objective} | fields)

    async def follow(self, id: str, *, owner: str | None = None) -> AsyncIterator[tuple[str, Json]]:
        """Yield `event`, `text` or `mission` with its data, until the mission ends. It outlasts a minute's outage."""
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
                if error.code not in TRANSIENT or (failures := failures + 1) > _RETRIES:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def read_file(self, id: str, name: str, *, owner: str | None = None) -> AsyncIterator[bytes]:
        """Yield an artifact or input file of a mission, a part at a time."""
        query = {"id": id, "name": name} | ({"owner": owner} if owner else {})
        try:
            async with self._http.get(f"{self._url}/api/download", params=query) as response:
                if response.status != 200:
                    _decoded(await response.read(), response.status)
                if "Content-Disposition" not in response.headers:
                    raise RemitError("not_remit", f"{self._url} answers with no file; is it a `remit serve`?")
                async for part in response.content.iter_chunked(PIECE_BYTES):
                    yield part
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._unreachable(error) from error

    async def _upload(self, file: OutgoingFile) -> UploadReply:
        query, headers = {"name": file.name, "media_type": file.media_type}, {"Content-Length": str(file.size)}
        try:
            async with self._http.post(
                f"{self._url}/api/uploads", params=query, headers=headers, data=file.pieces(PIECE_BYTES)
            ) as response:
                return cast(UploadReply, _decoded(await response.read(), response.status))
        except (aiohttp.ClientError, TimeoutError) as error:
            raise (error.__cause__ if isinstance(error.__cause__, RemitError) else self._unreachable(error)) from error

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

    async def _send(self, verb: str, body: bytes, headers: Mapping[str, str], wait: float) -> Json:
        timeout = aiohttp.ClientTimeout(_SILENCE_SECONDS + wait)
        try:
            async with self._http.post(
                f"{self._url}/api/{verb}", data=body, headers=headers, timeout=timeout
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
