"""One connection to a server, from its handshake to its loss."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import httpx2
from mcp import Client, types
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.methods import validate_server_result
from msgspec import json

from ...base.errors import RemitError
from ...base.json import Json
from ..base import ToolFailedError, ToolInvocation, UnknownOutcomeError
from ..secrets import Secrets
from .callers import McpCallers, current
from .forms import fill_in
from .target import McpEndpoint, McpProgram
from .tools import MAX_TOOLS
from .transports import RefusedError, UnreadableMessageError, over_http, over_stdio

T = TypeVar("T")

_LISTENING_SINCE = "2026-07-28"
_ERROR_CHARS = 2000
_LAST_WORDS_CHARS = 600
_NO_REPLY = ("Server returned an error response", "Unexpected content type", "SSE stream", "server answered a request")
"""How the SDK's own errors begin. Nothing else tells them from a server's."""


class McpSessionLostError(ToolFailedError):
    """The server no longer knows this connection, and did not read the request."""


class McpConnection:
    """One session with an MCP server. It sends requests and relays questions, and is not reused once `lost`."""

    client: Client

    def __init__(self, name: str, secrets: Secrets) -> None:
        self.callers = McpCallers()
        self.needs_refresh = asyncio.Event()
        """Set when its tools may have changed, or it may be gone."""
        self.lost: str | None = None
        self.malformed = 0
        """Entries dropped from lists of tools."""
        self._name, self._secrets = name, secrets
        self._stderr = bytearray()

    @asynccontextmanager
    async def opened(self, target: McpProgram | McpEndpoint) -> AsyncIterator[None]:
        self.client = Client(
            over_http(target) if isinstance(target, McpEndpoint) else over_stdio(target, self._lose, self._stderr),
            client_info=types.Implementation(name="remit", version="1"),
            message_handler=self._notified,
            elicitation_callback=self._elicit,
            middleware=[self._pass_on],
            validate_tool_results=False,
            cache=None,
        )
        async with self.client:
            listening = asyncio.create_task(self._listen())
            try:
                yield
            finally:
                self._lose("the connection was closed")
                listening.cancel()

    async def request(self, send: Callable[[Client], Awaitable[T]], run: ToolInvocation | None, seconds: float) -> T:
        """Send one request within `seconds`. Raises ToolFailedError."""
        try:
            async with self.callers.calling(run, seconds):
                return await send(self.client)
        except asyncio.CancelledError:
            self.needs_refresh.set()
            raise
        except Exception as error:
            if type(error) is not MCPError:
                self.needs_refresh.set()
            if isinstance(error, SessionNotFoundError):
                self._lose("it ended the session")
            raise _failure(error)(f"the MCP server {self._name}: {self.describe(error)}") from None
        finally:
            if self.callers.needs_fresh_start and self.callers.idle.is_set():
                self._lose("it may still be working on calls that were given up")

    def describe(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error.__cause__, RefusedError | UnreadableMessageError):
            text = str(error.__cause__)
        elif isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
            text = f"it cannot be reached ({error.__cause__ or 'no answer'})"
        elif isinstance(error, ConnectionClosedError):
            text = self.lost or "the connection was lost"
        elif isinstance(error, TimeoutError):
            text = "it gave no answer in time"
        elif isinstance(error, MCPError) and error.message.startswith("Failed to parse"):
            text = "its reply is not JSON-RPC"  # The SDK quotes a cut of it, in which a secret would go unnoticed.
        elif isinstance(error, MCPError | RemitError | RuntimeError | OSError):
            text = str(error)
        else:
            text = "its reply does not follow the protocol"
        return self._secrets.scrub(text)[:_ERROR_CHARS]

    def last_words(self) -> str:
        """The end of a program's stderr, on one line. After a call it may hold a user's data, so is not shown."""
        text = self._secrets.scrub(self._stderr.decode(errors="replace"))
        line = " ".join(re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text).split())
        return "".join(filter(str.isprintable, line[-_LAST_WORDS_CHARS:]))

    def _lose(self, why: str) -> None:
        self.lost = self.lost or why
        self.needs_refresh.set()

    async def _notified(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.needs_refresh.set()

    async def _listen(self) -> None:
        tools = self.client.server_capabilities.tools
        while self.client.protocol_version >= _LISTENING_SINCE and tools and tools.list_changed:
            with suppress(MCPError, SubscriptionLost):
                async with self.client.listen(tools_list_changed=True) as changes:
                    self.needs_refresh.set()
                    try:
                        async for _ in changes:
                            self.needs_refresh.set()
                    finally:
                        self.needs_refresh.set()
            await asyncio.sleep(5)

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        try:
            async with self.callers.asked().tool_question() as run:
                # Before the message is cut to length, which could split a secret.
                params = params.model_copy(update={"message": self._secrets.scrub(params.message)})
                return await fill_in(
                    self._name, params, lambda text, form: run.ask(self._secrets.scrub(text), self._storable(form))
                )
        except (ToolFailedError, RemitError) as error:
            return types.ErrorData(code=types.INVALID_REQUEST, message=f"Remit has no answer: {error}")

    def _storable(self, form: Json) -> Json | None:
        """The form, or None if it holds a secret and must not be stored. Its answers are then checked only here."""
        text = json.encode(form).decode()
        return form if self._secrets.scrub(text) == text else None

    async def _pass_on(self, message: Any, send: Callable[[Any], Awaitable[Json]]) -> Json:
        if (caller := current.get()) and caller.run and caller.run.context.traceparent:
            message = message.with_meta({"traceparent": caller.run.context.traceparent})
        result = await send(message)
        if message.method == "tools/list" and isinstance(listed := result.get("tools"), list):
            if len(listed) > MAX_TOOLS:
                raise RemitError("too_large", f"it lists more than {MAX_TOOLS} tools")
            # The SDK would refuse the whole list for one bad entry.
            result["tools"] = [tool for tool in listed if self._fits(result | {"tools": [tool]})]
            if left_out := len(listed) - len(result["tools"]):
                self.malformed += left_out
        return result

    def _fits(self, listing: Json) -> bool:
        try:
            validate_server_result("tools/list", self.client.protocol_version, listing)
        except ValueError:
            return False
        return True


def _failure(error: Exception) -> type[ToolFailedError]:
    if isinstance(error, SessionNotFoundError):
        return McpSessionLostError
    if isinstance(error, MCPError) and error.message.startswith(_NO_REPLY):
        return UnknownOutcomeError  # Also if it could not be reached to resume a stream: the call had arrived.
    if isinstance(error.__cause__, RefusedError | httpx2.ConnectError | httpx2.ConnectTimeout):
        return ToolFailedError
    return ToolFailedError if type(error) is MCPError and error.code != types.PARSE_ERROR else UnknownOutcomeError
