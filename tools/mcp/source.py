"""An MCP server as a source of tools: kept connected, and its list kept current."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import structlog
from mcp import Client

from ...base.errors import RemitError
from ...base.text import quoted
from ..base import Tool, ToolFailedError, ToolInvocation
from ..registry import ToolSource
from ..secrets import Secrets
from .connection import McpConnection, McpSessionLostError
from .contents import output_of
from .settings import McpServerSettings, PromptSettings
from .target import McpEndpoint, McpProgram, target_of
from .tools import McpToolBuilder, list_tools

log = structlog.get_logger()

T = TypeVar("T")

START_SECONDS = 60
"""How long a server may take to start. A launcher may first download it."""
LIST_SECONDS = 30
_REFRESH_SECONDS = 60
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 30.0
_RETURN_SECONDS = 10
"""How long a call waits for a server that is away."""


class McpSource:
    """The `ToolSource` of one MCP server. It reconnects when the connection is lost, and keeps `tools` current."""

    def __init__(self, name: str, settings: McpServerSettings, folder: Path) -> None:
        self.name = name
        self.tools: Sequence[Tool] = ()
        self.problem: str | None = None
        self.left_out: Sequence[str] = ()
        self._owner, self._settings, self._folder = f"the MCP server {name}", settings, folder
        self.secrets = Secrets(self._owner)
        self._builder = McpToolBuilder(name, settings, self.secrets, self.request)
        self._connection: McpConnection | None = None
        self._connecting: asyncio.Task[None] | None = None
        self._tried, self._seen = asyncio.Event(), object()

    async def open(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        target = target_of(self._owner, self._settings, self._folder, self.secrets)
        self._connecting = asyncio.create_task(self._keep_connected(target))
        await self._tried.wait()

    async def close(self) -> None:
        self._connection = None
        if connecting := self._connecting:
            self._connecting = None
            connecting.cancel()
            await asyncio.wait([connecting])

    async def request(self, send: Callable[[Client], Awaitable[T]], run: ToolInvocation | None) -> T:
        """Send a request, once more if the server had lost the session.

        The runtime never cuts a write off, so this gives up at twice the tool's timeout. Raises ToolFailedError.
        """
        seconds = 2 * self._settings.timeout_seconds if run else LIST_SECONDS
        with suppress(McpSessionLostError):
            return await (await self._connected()).request(send, run, seconds)
        return await (await self._connected()).request(send, run, seconds)

    async def _connected(self) -> McpConnection:
        deadline = time.monotonic() + min(_RETURN_SECONDS, self._settings.timeout_seconds / 2)
        while (connection := self._connection) is None or connection.lost:
            if time.monotonic() > deadline or not self._connecting:
                raise ToolFailedError(f"nothing was sent, as {self._owner} is away: {self.problem or 'it restarts'}")
            await asyncio.sleep(0.05)
        return connection

    async def _keep_connected(self, target: McpProgram | McpEndpoint) -> None:
        pause = _SHORTEST_PAUSE
        while self._connecting:
            connection, began = McpConnection(self.name, self.secrets), time.monotonic()
            has_started = False
            try:
                async with asyncio.timeout(START_SECONDS) as start, connection.opened(target):
                    await self._refresh(connection)
                    start.reschedule(None)
                    has_started = True
                    self._tried.set()
                    await self._follow(connection)
                self.problem = connection.lost
            except Exception as error:
                self.problem = connection.describe(error)
            if not has_started and (words := connection.last_words()):
                self.problem = f"{self.problem}; its last words: {words}"
            self._connection = None
            self._tried.set()
            if not self._connecting:
                return
            pause = _SHORTEST_PAUSE if time.monotonic() - began > 2 * START_SECONDS else min(2 * pause, _LONGEST_PAUSE)
            # The problem may be in the server's words, which a log never holds.
            log.warning("an MCP server is away; `remit check` says why", server=self.name, retry_seconds=pause)
            await asyncio.sleep(pause)

    async def _follow(self, connection: McpConnection) -> None:
        while True:
            await _wait(connection.needs_refresh, _REFRESH_SECONDS)
            if connection.lost:
                return
            connection.needs_refresh.clear()
            try:
                await self._refresh(connection)
            except Exception as error:
                # It may only be busy, and a restart would cut off the calls that it is working on.
                self._connection, self.problem = None, connection.describe(error)
                await _wait(connection.callers.idle, 2 * self._settings.timeout_seconds)
                await self._refresh(connection)
            await asyncio.sleep(0.2)

    async def _refresh(self, connection: McpConnection) -> None:
        offered, connection.malformed = connection.client.server_capabilities, 0
        async with asyncio.timeout(LIST_SECONDS):
            listed = await list_tools(connection.client) if offered.tools else []
        if (seen := (listed, offered.resources is not None)) != self._seen:
            # In a thread, since checking hundreds of schemas would hold up the worker's leases.
            tools, left_out = await asyncio.to_thread(self._builder.tools, listed, has_resources=seen[1])
            if count := len(left_out) + connection.malformed:
                log.warning("malformed tools are left out", server=self.name, count=count, tools=",".join(left_out))
            if unknown := self._builder.unknown_effects(listed, tools):
                log.warning("'effects' names no tool of this server", server=self.name, tools=",".join(unknown))
            self.tools, self.left_out, self._seen = tools, left_out, seen
            self._changed()
        elif self.problem and not self.tools:
            self._changed()  # Its agents may have been held back for want of its list.
        self._connection, self.problem = connection, None


async def _wait(event: asyncio.Event, seconds: float) -> None:
    """Wait for the event, at most `seconds`. Not `wait_for`, which in Python 3.11 can swallow a cancel."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def prompt_text(source: ToolSource, prompt: PromptSettings) -> str:
    """Fetch a server's prompt, and join the text of all its messages. Raises RemitError."""
    assert isinstance(source, McpSource)
    name = prompt.name.strip()
    try:
        result = await source.request(lambda client: client.get_prompt(name, prompt.arguments), None)
    except ToolFailedError as error:
        raise RemitError("config", f"the prompt {quoted(name)} cannot be had: {error}") from None
    outputs = [output_of([message.content]) for message in result.messages]
    if not (text := "\n\n".join(output.text for output in outputs if not output.files).strip()):
        raise RemitError("config", f"the prompt {quoted(name)} of the MCP server {source.name} has no text")
    return source.secrets.scrub(text)
