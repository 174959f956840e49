"""`remit mcp`: the MCP server on standard input and output, as one user of the NATS API."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, BinaryIO, TextIO, cast

import anyio
import click
from mcp.server.stdio import stdio_server

from ...base.errors import RemitError
from ...client.over_nats import NatsClient
from ...gateway.mcp.server import RemitServer
from ..invocation import Invocation
from ..options import client_command
from ..runtime.session import with_client

MAX_LINE = 16 * 2**20
"""Well above what a mission may hold, so that a call that is too large can still be told so."""


@click.command()
@client_command
def mcp(invocation: Invocation) -> None:
    """Be an MCP server on standard input and output."""
    source, sink = _take_standard_streams()
    backend = _OverNats()
    server = RemitServer(backend, invocation.acting_user, invocation.settings(required=False).mcp)
    speaking: asyncio.Task[None] | None = None

    async def speak() -> None:
        async with stdio_server(cast(Any, _lines(source)), anyio.wrap_file(sink)) as (read, write):
            await server.run(read, write, server.create_initialization_options())

    async def work(client: NatsClient) -> None:
        """Repeated when a neighbour takes its broker away, which the MCP session outlives."""
        nonlocal speaking
        await client.agents(mcp=True)
        backend.client = client
        speaking = speaking or asyncio.create_task(speak())
        while not (await asyncio.wait([speaking], timeout=0.2))[0]:
            if client.connection.is_closed or (client.broker == "neighbour's" and not client.connection.is_connected):
                raise RemitError("unreachable", "the connection to the broker was lost")
        try:
            speaking.result()
        except* BrokenPipeError:
            pass

    with_client(invocation, work, runs=())


class _OverNats:
    """The MCP server's backend, which sends each request through the current client."""

    client: NatsClient


def _take_standard_streams() -> tuple[BinaryIO, TextIO]:
    """Reserve standard input and output for the protocol, and return them.

    Call it before a tool file is loaded: from here on, what it or its children print goes to standard error.
    """
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return source, sink


async def _lines(source: BinaryIO) -> AsyncIterator[str]:
    """Yield the lines of input.

    A daemon thread reads them: the SDK's own reader would hold up a signal until the next line.
    """
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes](1)

    def read() -> None:
        with suppress(RuntimeError, CancelledError):  # The loop has ended.
            while True:
                line = rest = source.readline(MAX_LINE)
                while len(rest) == MAX_LINE and not rest.endswith(b"\n"):
                    rest = source.readline(MAX_LINE)
                if rest is not line:
                    print(f"remit: dropped a message of more than {MAX_LINE:,} bytes", file=sys.stderr)
                    continue
                asyncio.run_coroutine_threadsafe(lines.put(line), loop).result()
                if not line:
                    return

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        if text := line.decode("utf-8-sig", "replace").strip():
            yield text
