"""Requests to one remote agent: its card, the token, limits on what comes back, and timeouts."""

import asyncio
import time
from collections.abc import AsyncIterable, Awaitable, Callable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import aiohttp
import httpx
from a2a import types as a2a
from a2a.client import Client, ClientCallContext, ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from a2a.utils.errors import A2AError, InternalError, TaskNotCancelableError, TaskNotFoundError
from cachetools import TTLCache

from ...base.errors import RemitError
from ...base.file_size import MAX_FILE_BYTES
from ...base.json import parse_json
from ...base.text import quoted
from ...config.remote import RemoteSettings
from ...tools.file import FileBody, nameless_file
from ...tools.guarded_http import guarded_session, refusal_in
from ...tools.secrets import Secrets
from .numbers import protected
from .trust import load_keys, verify

MAX_BYTES = 16 << 20
MAX_VALUES = 100_000
NOT_SENT, BROKE_OFF, SILENT, GONE = "not_sent", "broke_off", "silent", "gone"
"""Error codes. Only after the first is it certain that the request had no effect."""
DECLINED = "declined"
"""The agent read the request, and answered with an error of the protocol."""

_OUTAGES = (NOT_SENT, BROKE_OFF, SILENT)
_BINDINGS = ["JSONRPC", "HTTP+JSON"]
_CARD_SECONDS = 60
_REASON_CHARS = 500

T = TypeVar("T")
Headers = dict[str, str]


class RemoteClient:
    """Speaks A2A to one remote agent.

    Every failure is a RemitError whose message speaks of the agent as "it", and holds no secret.
    """

    def __init__(self, name: str, settings: RemoteSettings, folder: Path) -> None:
        self.settings, self.secrets = settings, Secrets(f"the agent {name}")
        self.keys = load_keys(settings.trusted_key, folder, f"agents.{name}.remote.trusted_key")
        self._token = self.secrets.read(settings.token_env) if settings.token_env.strip() else ""
        if not (self._token.isascii() and self._token.isprintable()):
            raise RemitError("config", f"{settings.token_env} holds characters that a bearer token cannot have")
        given = httpx.URL(settings.card.strip())
        below = given.copy_with(path=given.path.rstrip("/") + AGENT_CARD_WELL_KNOWN_PATH)
        self.address = given if given.path.endswith(".json") else below
        self._origins = {_origin(self.address)}
        self._clients: TTLCache[str, Client] = TTLCache(1, _CARD_SECONDS)

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        headers = {"Accept-Encoding": "identity", "A2A-Version": self.settings.protocol}
        return httpx.AsyncClient(
            headers=headers | ({"Authorization": f"Bearer {self._token}"} if self._token else {}),
            event_hooks={"response": [_admit]},
            timeout=httpx.Timeout(None, connect=self.settings.timeout_seconds / 2),
            # On a kept connection that the server has closed, nobody could tell whether a message had arrived.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )

    async def close(self) -> None:
        if "_http" in vars(self):
            await self._http.aclose()

    async def card(self) -> a2a.AgentCard:
        """Return the agent's card, verified, and left with the one interface to use."""

        async def fetch() -> a2a.AgentCard:
            return parse_agent_card(parse_json(await self._get(self.address), "its card"))

        card = await self._once(fetch)
        if self.keys:
            verify(card, self.keys)
        version, offered = self.settings.protocol, card.supported_interfaces
        fitting = (each for each in offered if each.protocol_version.split(".")[:2] == version.split("."))
        if (chosen := next((each for each in fitting if each.protocol_binding in _BINDINGS), None)) is None:
            has = self._shown(", ".join(f"{each.protocol_binding} {each.protocol_version}" for each in offered))
            raise RemitError("bad_card", f"its card offers no A2A {version} over JSON-RPC or REST, only: {quoted(has)}")
        if (origin := _origin(chosen.url)) != _origin(self.address) and not (self.keys and origin):
            elsewhere = f"its card names {quoted(self._shown(chosen.url))}, which is not where the card came from"
            raise RemitError("bad_card", f"{elsewhere}; take the card from there, or set trusted_key")
        self._origins = {_origin(self.address), origin}
        narrowed = a2a.AgentCard(name=card.name, version=card.version, capabilities=card.capabilities)
        narrowed.supported_interfaces.append(chosen)
        return narrowed

    async def send(
        self, message: a2a.Message, headers: Headers, is_wanted: Callable[[], bool] = lambda: True
    ) -> a2a.Task | a2a.Message:
        """Send a message. It is tried again only while it cannot have arrived."""
        options = a2a.SendMessageConfiguration(return_immediately=True, history_length=0)
        request = a2a.SendMessageRequest(message=message, configuration=options)

        async def send(client: Client) -> a2a.Task | a2a.Message:
            if not is_wanted():
                raise RemitError("refused", "the message was withdrawn")
            (reply,) = [each async for each in client.send_message(request, context=_context(headers))]
            return reply.task if reply.HasField("task") else reply.message

        return await self._ask(send, (NOT_SENT,))

    async def get(self, id: str, headers: Headers, *, history: int = 0) -> a2a.Task:
        request = a2a.GetTaskRequest(id=id, history_length=history)
        return await self._ask(lambda client: client.get_task(request, context=_context(headers)), _OUTAGES)

    async def find(self, context: str, headers: Headers, *, patient: bool = True) -> a2a.Task | None:
        """The task of a context that only one message was sent to. Raises where the agent cannot tell."""
        if self.settings.protocol == "0.3":
            raise RemitError("refused", "A2A 0.3 has no way to look a task up")
        request = a2a.ListTasksRequest(context_id=context, history_length=0)
        listed = await self._ask(
            lambda client: client.list_tasks(request, context=_context(headers)), _OUTAGES if patient else ()
        )
        found = next((task for task in listed.tasks if task.context_id == context), None)
        if listed.tasks and not found:
            raise RemitError("refused", "it does not list tasks by their context")
        return found

    async def cancel(self, id: str, headers: Headers) -> None:
        request = a2a.CancelTaskRequest(id=id)
        try:
            await self._ask(lambda client: client.cancel_task(request, context=_context(headers)), ())
        except RemitError as error:
            if error.code != GONE:
                raise

    async def download(self, url: str, most: int) -> FileBody:
        """Fetch a file. Only the agent's own origin gets the token, and is reached whatever its network."""

        async def fetch() -> FileBody:
            if _origin(url) in self._origins:
                async with self._http.stream("GET", url, extensions={"is_file": True}) as own:
                    if own.status_code != 200:
                        raise RemitError("refused", f"{quoted(self._shown(url))} gave HTTP {own.status_code}")
                    return await _saved(own.aiter_raw(), most)
            async with guarded_session(self.settings.allow_private) as session, session.get(url) as response:
                _check_status(response.status)
                if response.status != 200:
                    raise RemitError("refused", f"a file of its answer gave HTTP {response.status}")
                return await _saved(response.content.iter_chunked(1 << 16), most)

        return await self._patiently(lambda: self._once(fetch), _OUTAGES)

    async def _get(self, url: httpx.URL | str) -> bytes:
        response = await self._http.get(url)
        if response.status_code != 200:
            raise RemitError("refused", f"{quoted(self._shown(url))} gave HTTP {response.status_code}")
        return response.content

    async def _ask(self, request: Callable[[Client], Awaitable[T]], passing: tuple[str, ...]) -> T:
        async def attempt() -> T:
            client = await self._client()
            return await self._once(lambda: request(client))

        return await self._patiently(attempt, passing)

    async def _client(self) -> Client:
        if (client := self._clients.get("")) is None:
            try:
                card = await self.card()
            except RemitError as error:
                raise RemitError(NOT_SENT if error.code in _OUTAGES else "bad_card", error.message) from None
            config = ClientConfig(streaming=False, httpx_client=self._http, supported_protocol_bindings=_BINDINGS)
            client = self._clients[""] = ClientFactory(config).create(card)
        return client

    async def _patiently(self, attempt: Callable[[], Awaitable[T]], passing: tuple[str, ...]) -> T:
        until, pause = time.monotonic() + self.settings.away_seconds, 0.1
        while True:
            try:
                return await attempt()
            except RemitError as error:
                if error.code not in passing or time.monotonic() + pause > until:
                    raise
            await asyncio.sleep(pause)
            pause = min(pause * 2, 5)

    async def _once(self, request: Callable[[], Awaitable[T]]) -> T:
        try:
            async with asyncio.timeout(self.settings.timeout_seconds):
                return await request()
        except RemitError:
            raise
        except Exception as error:  # The SDK lets its parsers' own errors through.
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> RemitError:
        cause = error.__cause__ if isinstance(error, A2AError) and error.__cause__ else error
        said = self._shown(error) or type(error).__name__
        if refusal := refusal_in(error):
            return RemitError("refused", f"a file of its answer was not fetched: {refusal}")
        if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
            return RemitError(NOT_SENT, f"it cannot be reached: {self._shown(cause) or 'no connection in time'}")
        if isinstance(cause, TimeoutError):
            return RemitError(SILENT, f"it gave no answer within {self.settings.timeout_seconds:g} seconds")
        if isinstance(cause, httpx.TransportError | aiohttp.ClientConnectionError | aiohttp.ClientPayloadError):
            return RemitError(BROKE_OFF, f"the connection broke off: {said}")
        if isinstance(error, InternalError):
            return RemitError(BROKE_OFF, f"it reported an internal error: {said}")
        if isinstance(error, TaskNotFoundError | TaskNotCancelableError):
            return RemitError(GONE, f"it no longer has the task: {said}")
        if isinstance(error, A2AError) and not isinstance(cause, ValueError):
            return RemitError(DECLINED, f"it refused the request: {said}")
        return RemitError("nonsense", f"its answer is not valid A2A: {said}")

    def _shown(self, text: object) -> str:
        return self.secrets.scrub(str(text))[:_REASON_CHARS]


async def _saved(parts: AsyncIterable[bytes], most: int) -> FileBody:
    file = nameless_file()
    try:
        async for part in parts:
            if file.tell() + len(part) > most:
                raise RemitError("too_large", f"the files of its answer have more than {MAX_FILE_BYTES} bytes")
            file.write(part)
    except BaseException:
        file.close()
        raise
    return FileBody.of(file)


async def _admit(response: httpx.Response) -> None:
    """Reads the body within the limits, before the SDK would read it without any."""
    _check_status(response.status_code)
    if response.headers.get("Content-Encoding", "identity").strip().lower() != "identity":
        raise RemitError("nonsense", "its answer is compressed, though that was not asked for")
    if response.request.extensions.get("is_file"):
        return
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_BYTES:
            raise RemitError("too_large", f"its answer has more than {MAX_BYTES} bytes")
    if _has_too_many_values(body):
        raise RemitError("too_large", f"its answer has more than {MAX_VALUES} JSON values")
    body = protected(bytes(body))
    response.stream, response.is_stream_consumed, response.is_closed = httpx.ByteStream(bytes(body)), False, False


def _has_too_many_values(body: bytearray) -> bool:
    """Told without parsing: a small value takes a hundred times its bytes in memory, and holds up the event loop."""
    plain = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    if plain.count(b'"') > 4 * MAX_VALUES:
        return True
    outside = b"".join(plain.split(b'"')[::2])
    return sum(map(outside.count, b",[{")) > MAX_VALUES


def _check_status(status: int) -> None:
    if status in (401, 403):
        raise RemitError("refused", f"it refused entry with HTTP {status}; see token_env")
    if status == 429 or status >= 500:
        raise RemitError(NOT_SENT if status == 429 else BROKE_OFF, f"it answered with HTTP {status}")


def _origin(url: httpx.URL | str) -> tuple[str, str, int | None] | None:
    try:
        found = httpx.URL(url)
    except httpx.InvalidURL:
        return None
    return (found.scheme, found.host, found.port) if found.scheme in ("http", "https") else None


def _context(headers: Headers) -> ClientCallContext:
    return ClientCallContext(service_parameters=headers)
