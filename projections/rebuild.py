"""Builds the views anew from the journal."""

import asyncio
import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

from filelock import FileLock, Timeout
from msgspec import msgpack

from ..base.errors import RemitError
from ..base.json import Json
from ..broker.deployment import Deployment
from ..broker.home import Home
from .bulk_load import LoadPart, absorb, fill, fill_elsewhere
from .projector import decode_summaries
from .store import FILE, TABLES, ViewStore, identity_of

OnProgress = Callable[[int, int], None]
"""Given the stream sequences read so far, and how many there are."""

_MOST_PROCESSES = 4
_WORTH_A_PROCESS = 30_000
"""Commits. Starting one and taking over its rows costs about as much as reading half as many."""
_DRAFT = "views.rebuild"


async def rebuild(
    deployment: Deployment, home: Home, on_progress: OnProgress | None = None, processes: int | None = None
) -> Json:
    """Replace the views with new ones. Returns `commits`, `missions`, `damaged` (missions) and `digest`.

    The rows are built aside and copied over the old ones in one transaction, so a running `serve` keeps answering.
    """
    identity, shards, folder = await identity_of(deployment), deployment.manifest.shards, home.create() / _DRAFT
    total = await deployment.journal.length()
    processes = min(shards, processes or min(os.cpu_count() or 1, _MOST_PROCESSES, 1 + total // _WORTH_A_PROCESS))
    own, *others = (tuple(range(first, shards, processes)) for first in range(processes))
    address = deployment.streams.connection.address
    parts = [LoadPart(address, str(home.path), str(folder / f"{each[0]}.db"), identity, each) for each in others]
    read = [0] * processes

    def report(process: int, done: int) -> None:
        read[process] = done
        if on_progress:
            on_progress(min(sum(read), total), total)

    async with AsyncExitStack() as stack:
        try:
            stack.enter_context(FileLock(f"{folder}.lock", blocking=False))
        except Timeout:
            raise RemitError("busy", f"another rebuild is running in {home.path}") from None
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        stack.callback(shutil.rmtree, folder)
        draft, live = ViewStore(folder / FILE, identity, shards), ViewStore(home.path / FILE, identity, shards)
        stack.push_async_callback(draft.close)
        stack.push_async_callback(live.close)

        fills = [
            asyncio.create_task(fill(deployment, draft, own, partial(report, 0))),
            *(asyncio.create_task(fill_elsewhere(part, partial(report, n))) for n, part in enumerate(parts, 1)),
        ]
        stack.push_async_callback(_cancel_all, fills)
        await asyncio.gather(*fills)
        for part in parts:
            await draft.run(absorb, draft, part)
        await live.run(live.prepare)
        counts, _ = await asyncio.gather(draft.run(_describe, draft), live.run(live.replace_with, draft.path))
    return counts


async def _cancel_all(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def digest(deployment: Deployment, home: Home) -> str:
    """Hash every row. All views that have caught up with the same journal have the same digest."""
    store = ViewStore(home.create() / FILE, await identity_of(deployment), deployment.manifest.shards)
    try:
        return (await store.run(_describe, store))["digest"]
    finally:
        await store.close()


def _describe(store: ViewStore) -> Json:
    hash, counts = hashlib.sha256(), {}
    with store.transaction(write=False):
        for table, (_, order) in TABLES.items():
            counts[table] = 0
            for row in store.each(f"SELECT * FROM {table} ORDER BY {order}"):  # noqa: S608
                hash.update(msgpack.encode(tuple(row)))
                counts[table] += 1
        ((counts["missions"],),) = store.rows("SELECT count(*) FROM missions WHERE state IS NOT NULL")
        suspects = store.json_array("""SELECT summary AS item FROM missions WHERE instr(summary, '"damaged"')""")
    damaged = sum(summary.damage is not None for summary in decode_summaries(suspects))
    return {
        "commits": counts["commits"],
        "missions": counts["missions"],
        "damaged": damaged,
        "digest": hash.hexdigest(),
    }
