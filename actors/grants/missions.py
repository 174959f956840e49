"""A grant's missions, as far as they can be dealt with without a key."""

from contextlib import suppress

from msgspec import json

from ...base.errors import DamagedError, RemovedError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.stores.journal import NOTHING, CommitOrigin, replay
from ...broker.sync.grants import Held
from ...broker.sync.sync_state import SyncStore
from ...events import types as e
from ...events.crypto.grants import Grant
from ...events.ids import SYSTEM, TaskId
from ...events.trace import begin_trace
from ...events.values import Limits
from ..schedules.repository import actor_of
from ..schedules.slots import slot_at


async def missions_of(deployment: Deployment, user: str, grant: Grant) -> list[TaskId]:
    names = sorted(await deployment.keys.missions(user, grant.mission or "*"))
    return [TaskId(user, name) for name in names if grant.has_mission(name)]


async def is_spent(deployment: Deployment, id: TaskId) -> bool:
    """Whether the mission is over, or its worker has refused the grant."""
    with suppress(RemovedError, DamagedError):
        task = replay(id, None, await deployment.journal.read(id, None))
        return task is not None and (task.lacks_grant or (task.is_over and not task.delegations))
    return True


async def mark_waiting(deployment: Deployment, id: TaskId, grant: Grant) -> None:
    journal = deployment.journal
    with suppress(RemovedError, DamagedError):
        while task := replay(id, None, chain := await journal.read(id, None)):
            if task.end or task.grant != grant.id or task.lacks_grant:
                return
            origin = CommitOrigin(SYSTEM, f"grant {grant.id}", task.agent, task.hop, task.start.trace)
            key = chain[-1].commit.envelope.sealed.key
            if await journal.append_blank(id, chain[-1].head, key, origin, [e.GrantLacking(grant.id)]):
                return


async def next_run(sync_store: SyncStore, grant: Grant) -> int | None:
    noted = await sync_store.get(f"grant.{grant.id}.due", Held)
    return json.decode(noted.data, type=int | None) if noted else grant.due


async def note_next_run(sync_store: SyncStore, grant: Grant, due: int | None) -> None:
    await sync_store.put(f"grant.{grant.id}.due", Held(1, json.encode(due)))


async def begin_waiting(deployment: Deployment, user: str, grant: Grant, due: int) -> None:
    """Start a due run as a mission without content. Its key is one that the device left, and no worker can open."""
    sync_store, streams = SyncStore(deployment.streams, user), deployment.streams
    if (reserve := await sync_store.get(name := f"grant.{grant.id}.reserve", Held)) is None:
        return
    id = TaskId(user, f"{grant.schedule}-{grant.serial}-{slot_at(due)}")
    if not await deployment.keys.is_destroyed(subjects.schedule_key(user, grant.schedule, grant.serial)) and (
        await streams.store_once(subjects.KEYS, subjects.mission_key(user, id.mission), reserve.data) == reserve.data
    ):
        start = e.TaskStarted(grant.agent, Limits(0, 1, 0, 0), begin_trace("", "")[0])
        origin = CommitOrigin(actor_of(grant.schedule), "schedule", grant.agent, 0, start.trace)
        await deployment.journal.append_blank(id, NOTHING, "reserve", origin, [start, e.GrantLacking(grant.id)])
    await sync_store.erase(name)
