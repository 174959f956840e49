"""Keeps the snapshots of large modules fresh, so that nobody waits long when a process first opens one."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

import structlog

from ..base.errors import RemitError
from ..broker import subjects
from ..broker.deployment import Deployment
from ..broker.jetstream.snapshot import read_after
from ..broker.stores.view_snapshots import BEHIND
from ..events.edits import ENTITIES, MEMORIES
from ..projections.records.cache import refresh_table_snapshot
from ..tools.memory.view import MemoryView
from ..tools.records.schema import Module
from ..tools.research.entities.view import EntityView
from .verbs.records import known_modules

log = structlog.get_logger()

LOOK_SECONDS = 10
_WRITTEN_ONCE = {MEMORIES: MemoryView, ENTITIES: EntityView}


@asynccontextmanager
async def keeping_snapshots(deployment: Deployment) -> AsyncGenerator[None]:
    """Within the block. Every `serve` may do so at once."""
    task = asyncio.create_task(_keep(deployment))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _keep(deployment: Deployment) -> None:
    streams, position, changed = deployment.streams, 0, set[tuple[str, str]]()
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        try:
            if (end := await streams.last_sequence(subjects.RECORDS)) < BEHIND or (end == position and not changed):
                continue
            modules = await known_modules(deployment)
            if not position:
                users = await deployment.keys.users()
                position, changed = end, {(user, name) for user in users for name in (*modules, *_WRITTEN_ONCE)}
            async for message in read_after(streams, subjects.RECORDS, subjects.ALL_RECORDS, position):
                id, position = subjects.record_in(message.subject), message.seq
                changed.add((id.user, id.module))
            while changed:
                await _refresh(deployment, *changed.pop(), modules)
        except RemitError as error:
            log.warning("a snapshot of records was not made", code=error.code)
        except Exception:
            log.exception("a snapshot of records was not made")


async def _refresh(deployment: Deployment, user: str, name: str, modules: dict[str, Module]) -> None:
    # Asking for the key of a user who was erased would make a new one.
    if not await deployment.streams.last(subjects.KEYS, subjects.user_key(user)) or not await deployment.keys.for_user(
        user
    ):
        return
    if view := _WRITTEN_ONCE.get(name):
        await view.refresh_snapshot(deployment, user, name)
    elif module := modules.get(name):
        await refresh_table_snapshot(deployment, user, name, module.defaults, module.timed)
