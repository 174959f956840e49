"""The stdio and HTTP transports, each with a limit on a message's size. The SDK's stdio transport has none."""

import asyncio
import logging
import os
import re
import signal
import subprocess
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any

import anyio
import httpx2
from anyio.abc import ByteReceiveStream, Process
from mcp import types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from .orphans import ended_with_us
from .target import McpEndpoint, McpProgram

MAX_MESSAGE_BYTES = 16 << 20
_ENDLESS_BYTES = 4 * MAX_MESSAGE_BYTES
_MAX_UNREAD_MESSAGES = 10_000
_EDGE_BYTES = 200
_STDERR_BYTES = 64 << 10
_EXIT_SECONDS = 2
_TOO_LARGE = f"its reply is past the limit of {MAX_MESSAGE_BYTES >> 20} MiB"
_ID_FIRST = re.compile(rb'\{\s*(?:"jsonrpc":\s*"2.0",\s*)?"id":\s*(\d{1,18}),\s*(?:"jsonrpc"|"result"|"error")')
_ID_LAST = re.compile(rb'"id":\s*(\d{1,18})\s*(?:,\s*"jsonrpc":\s*"2.0"\s*)?\}\s*$')
_PIPE_ERRORS = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError)

# It writes a server's words and addresses, which can hold a secret, into its messages.
logging.getLogger("mcp.client.streamable_http").disabled = True


class RefusedError(httpx2.RequestError):
    """The server turned the request away unread."""


class UnreadableMessageError(httpx2.RequestError):
    """The server's messages cannot be used: they are too large or compressed, or it does not read its input."""


@asynccontextmanager
async def over_http(endpoint: McpEndpoint) -> AsyncIterator[Any]:
    async with (
        httpx2.AsyncClient(
            headers={"Accept-Encoding": "identity"} | endpoint.headers,
            timeout=httpx2.Timeout(None, connect=10),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=2),
            event_hooks={"request": [_limit_session_close], "response": [_inspect]},
        ) as http,
        streamable_http_client(
            endpoint.url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


async def _limit_session_close(request: httpx2.Request) -> None:
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(_EXIT_SECONDS).as_dict()


async def _inspect(response: httpx2.Response) -> None:
    if response.status_code in (401, 403, 429):
        raise RefusedError(f"it answered HTTP {response.status_code} {HTTPStatus(response.status_code).phrase}")
    if response.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise UnreadableMessageError("its reply is compressed, which was not asked for")
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _Limited(response.stream)


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise UnreadableMessageError(_TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


@asynccontextmanager
async def over_stdio(program: McpProgram, lost: Callable[[str], None], stderr: bytearray) -> AsyncIterator[Any]:
    """Start the program, and yield the SDK's streams over its pipes. `stderr` is kept filled with the end of that."""
    process = await anyio.open_process(
        program.command, env=program.env, cwd=program.cwd, stderr=subprocess.PIPE, start_new_session=True
    )
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

    async def keep_stderr() -> None:
        assert process.stderr
        with suppress(*_PIPE_ERRORS):
            async for chunk in process.stderr:
                stderr.extend(chunk)
                del stderr[:-_STDERR_BYTES]
                await asyncio.sleep(0)

    async def read() -> None:
        assert process.stdout
        with deliver, suppress(*_PIPE_ERRORS):
            try:
                async for message in _messages(process.stdout):
                    if outgoing.statistics().tasks_waiting_send > _MAX_UNREAD_MESSAGES:
                        raise UnreadableMessageError("it does not read its input")
                    await deliver.send(SessionMessage(message))
                await asyncio.wait([keeping], timeout=0.2)
                lost("its process ended")
            except UnreadableMessageError as error:
                lost(str(error))

    async def write() -> None:
        assert process.stdin
        with to_send, suppress(*_PIPE_ERRORS):
            async for each in to_send:
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                await process.stdin.send(f"{line}\n".encode())

    keeping = asyncio.create_task(keep_stderr())
    pumps = [asyncio.create_task(read()), asyncio.create_task(write())]
    watched = ExitStack()
    try:
        watched.enter_context(ended_with_us(process.pid, _EXIT_SECONDS))
        with incoming, outgoing:
            yield incoming, outgoing
    finally:
        for pump in pumps:
            pump.cancel()
        with watched:
            watched.callback(keeping.cancel)
            await _end(process)


async def _end(process: Process) -> None:
    def send(number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)

    assert process.stdin
    try:
        with anyio.move_on_after(_EXIT_SECONDS), suppress(*_PIPE_ERRORS):
            await process.stdin.aclose()
            await process.wait()
        send(signal.SIGTERM)
        with anyio.move_on_after(_EXIT_SECONDS):
            await process.wait()
    finally:
        send(signal.SIGKILL)
        with anyio.move_on_after(_EXIT_SECONDS, shield=True), suppress(*_PIPE_ERRORS):
            await process.aclose()


async def _messages(stream: ByteReceiveStream) -> AsyncIterator[types.JSONRPCMessage]:
    line, size = bytearray(), 0
    async for chunk in stream:
        for index, piece in enumerate(chunk.split(b"\n")):
            if index:
                if message := _message(bytes(line), is_whole=size <= MAX_MESSAGE_BYTES):
                    yield message
                line, size = bytearray(), 0
            line += piece
            if (size := size + len(piece)) > _ENDLESS_BYTES:
                raise UnreadableMessageError(_TOO_LARGE)
            if size > MAX_MESSAGE_BYTES:
                del line[_EDGE_BYTES:-_EDGE_BYTES]
        await asyncio.sleep(0)


def _message(line: bytes, *, is_whole: bool) -> types.JSONRPCMessage | None:
    """Parse one line, or return None for other output, such as a banner.

    A reply that cannot be read fails its call, if either end of the line has the call's id.
    """
    if not (line := line.removeprefix(b"\xef\xbb\xbf").strip()).startswith(b"{"):
        return None
    if is_whole:
        with suppress(ValueError):
            return types.jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False)
    head = line[:_EDGE_BYTES]
    if b'"method"' in head or not (found := _ID_FIRST.match(head) or _ID_LAST.search(line[-_EDGE_BYTES:])):
        return None
    error = types.ErrorData(code=types.PARSE_ERROR, message="its reply is not JSON-RPC" if is_whole else _TOO_LARGE)
    return types.JSONRPCError(jsonrpc="2.0", id=int(found[1]), error=error)
