"""Reads the journal into a draft of the views, a file that nobody uses yet.

A mission lies in one stream, so processes can each take some of the streams, and their rows are put together at the
end. This is also the program that those processes run.
"""

import asyncio
import gc
import os
import sys
from asyncio.subprocess import PIPE
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import uvloop
from msgspec import Struct, json

from ..base.errors import RemitError
from ..broker.connection.address import ServerAddress
from ..broker.connection.connect import connect
from ..broker.deployment import Deployment, open_deployment
from ..broker.home import Home
from ..telemetry.logs import configure_logs
from . import spending
from .follower import JournalFollower
from .store import TABLES, ViewStore

OnRead = Callable[[int], None]
"""Given the stream sequences read so far."""

_SHARED_ROWS: dict[str, str] = dict.fromkeys(("spending", "mission_spending"), f"WHERE true {spending.ADD}")
"""How to merge a table whose rows sum up several missions, so that two processes can write the same row."""


class LoadPart(Struct, frozen=True):
    """The share of a rebuild that another process does: which streams it reads, and into which file."""

    address: ServerAddress
    home: str
    file: str
    identity: str
    shards: Sequence[int]


async def fill(deployment: Deployment, draft: ViewStore, shards: Sequence[int], on_read: OnRead) -> None:
    """Project these streams into the draft, in this process."""
    await draft.run(draft.be_a_draft)
    async with JournalFollower(deployment, draft, on_read, shards) as follower:
        await follower.catch_up(None)


async def fill_elsewhere(part: LoadPart, on_read: OnRead) -> None:
    """Project a part of the streams in a child process, and pass on its progress and its errors."""
    # In a session of its own, so that Ctrl-C reaches only this process, which then ends it.
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=PIPE, stdout=PIPE, start_new_session=True
    )
    assert process.stdin and process.stdout
    try:
        process.stdin.write(json.encode(part))  # It holds credentials, which a command line would show.
        process.stdin.close()
        async for line in process.stdout:
            if isinstance(news := json.decode(line, type=int | tuple[str, str]), tuple):
                raise RemitError(*news)
            on_read(news)
        if status := await process.wait():
            raise RemitError("views", f"a process of the rebuild ended with status {status}; the views are unchanged")
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def absorb(draft: ViewStore, part: LoadPart) -> None:
    """Move the rows that another process has written into the draft."""
    with draft.merging(Path(part.file), part.shards):
        for table in TABLES:
            draft.rows(f"INSERT INTO {table} SELECT * FROM other.{table} {_SHARED_ROWS.get(table, '')}")  # noqa: S608
        draft.rows("""INSERT INTO indexed_missions (user, id, created, stamp)
            SELECT user, id, created, stamp FROM other.indexed_missions""")
    Path(part.file).unlink()


async def _fill_here(part: LoadPart) -> None:
    async with AsyncExitStack() as stack:
        connection = await connect(part.address, name="remit", forever=False)
        stack.push_async_callback(connection.close)
        deployment = await open_deployment(connection, Home(Path(part.home)))
        draft = ViewStore(Path(part.file), part.identity, deployment.manifest.shards)
        stack.push_async_callback(draft.close)
        gc.freeze()
        await fill(deployment, draft, part.shards, _tell)


def _tell(news: int | tuple[str, str]) -> None:
    try:
        print(json.encode(news).decode(), flush=True)
    except BrokenPipeError:
        os._exit(1)  # The rebuild was killed, so nobody wants the rest.


if __name__ == "__main__":
    configure_logs(default_level="error")
    try:
        uvloop.run(_fill_here(json.decode(sys.stdin.buffer.read(), type=LoadPart)))
    except RemitError as error:
        _tell((error.code, error.message))
