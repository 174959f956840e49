"""`remit.Client`: the client over HTTP, which can also follow a mission as it happens."""

import asyncio
import copy
import os
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any, Self, cast
from uuid import UUID

import aiohttp
from msgspec import DecodeError, json

from ..api.mission_replies import Mission
from ..api.uploads import UploadReply
from ..base.customers import header_for
from ..base.errors import TRANSIENT, RemitError
from ..base.json import Json
from .answers import text_of
from .base import PIECE_BYTES, ApiClient
from .files import OutgoingFile, Sendable
from .takeout import new_private_file, write_takeout

_RETRY_SECONDS = 0.5
_RETRIES = 120
_SILENCE_SECONDS = 60


class Client(ApiClient):
    """Remit's API over HTTP, with a method for each verb. Use it with `async with`.

    A failure raises RemitError, with the API's `code` and `message`. So does a mission that `submit` rejects.

    Args:
        url: Of a `remit serve`, such as http://127.0.0.1:7420.
        token: What `remit token USER` printed.
        socket: The path of a Unix socket to connect to, in place of the URL's host.
    """

    def __init__(self, url: str, token: str, *, socket: str | None = None) -> None:
        self._socket = socket
        self._url, self._token = url.strip().rstrip("/"), token.strip()
        super().__init__()

    async def __aenter__(self) -> Self:
        if hasattr(self, "_http") and isinstance(self._http, _CustomerSession):
            return self
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=_SILENCE_SECONDS)
        # No limit on connections, since each wait for an answer holds one.
        connector = aiohttp.UnixConnector(self._socket, limit=0) if self._socket else aiohttp.TCPConnector(limit=0)
        headers = {"Authorization": f"Bearer {self._token}"}
        self._http = aiohttp.ClientSession(connector=connector, headers=headers, timeout=timeout)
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

    def acting_for(self, customer: str | int | UUID) -> Self:
        """A client whose every call is made for this customer. It costs nothing, and lasts as long as this one."""
        if isinstance(self._http, _CustomerSession):
            raise RemitError("forbidden", "a customer cannot act for customers")
        client = copy.copy(self)
        client._http = cast(aiohttp.ClientSession, _CustomerSession(self._http, header_for(customer)))
        client._keys = self._keys.for_customer(str(customer))
        return client

    async def run(self, agent: str | None = None, objective: str | None = None, **fields: Any) -> Mission:
        """Start a mission as `submit` does, and return it once it has ended or needs a person."""
        return await self.wait((await self.submit(agent, objective, **fields))["id"])

    async def wait(self, id: str, *, owner: str | None = None) -> Mission:
        """Return a mission once it has ended or needs a person. It outlasts a minute's outage."""
        failures = 0
        while True:
            try:
                mission, failures = await self.get(id=id, owner=owner, wait=_SILENCE_SECONDS), 0
                if mission["state"] not in ("submitted", "working"):
                    return mission
            except RemitError as error:
                if error.code not in TRANSIENT or (failures := failures + 1) > _RETRIES:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)

    async def stream(self, agent: str | None = None, objective: str | None = None, **fields: Any) -> AsyncIterator[str]:
        """Start a mission as `submit` does, and yield its agent's text until it has ended or needs a person.

        A mission that fails raises RemitError.
        """
        id = fields["id"] = fields.get("id") or secrets.token_hex(6)

        async def news() -> AsyncGenerator[tuple[str, Json]]:
            async with aclosing(self._events({"id": id, "early": "1"})) as events:
                await anext(events, None)  # From here on no text is missed.
                await self.submit(agent, objective, **fields)
                with suppress(RemitError):  # `follow` outlasts an outage, and raises anything else again.
                    async for each in events:
                        yield each
            async for each in self.follow(id):
                yield each

        async with aclosing(news()) as source:
            async for text in text_of(source):
                yield text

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

    async def save_takeout(self, to: str | os.PathLike[str]) -> Json:
        """Write all of the user's data to a new JSON file, as `remit takeout` does. Returns how much that is."""
        try:
            async with self._http.get(f"{self._url}/api/session") as response:
                user = _decoded(await response.read(), response.status)["user"]
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._unreachable(error) from error
        with new_private_file(Path(to)) as out:
            return await write_takeout(self, user, out)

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


class _CustomerSession:
    """A session that names a customer in every request, so that no kind of request can leave that out."""

    def __init__(self, session: aiohttp.ClientSession, header: Mapping[str, str]) -> None:
        self._session, self._header = session, header

    def __getattr__(self, method: str) -> Any:
        def send(*arguments: Any, headers: Mapping[str, str] | None = None, **options: Any) -> Any:
            return getattr(self._session, method)(*arguments, headers={**(headers or {}), **self._header}, **options)

        return send

    async def close(self) -> None:
        """The session is the service's to close."""


def _decoded(body: bytes, status: int) -> Json:
    try:
        reply = json.decode(body, type=Json)
        if status != 200:
            raise RemitError(reply["error"]["code"], reply["error"]["message"])
    except (DecodeError, KeyError, TypeError):
        raise RemitError("unreachable", f"the answer, with status {status}, is not Remit's") from None
    return reply
