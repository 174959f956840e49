"""Erasing by destroying keys. A signed mark comes first, and every step is safe to repeat.

Each function returns once no process can show what it erased. With `wait=False`, call `outwait_caches` afterwards.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from msgspec import json

from ...base.errors import DamagedError, RemitError, RemovedError
from ...base.json import Json
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.snapshot import read_after
from ...broker.keys.wrapping import Wrapping
from ...broker.stores.conversations import Conversations
from ...broker.stores.journal import replay
from ...broker.stores.missions import read_mission
from ...broker.stores.schedules import ScheduleStore
from ...broker.stores.tokens import ProviderLogin
from ...broker.stores.uploads import Uploads
from ...events.crypto.commit import UnreadableError, from_bytes
from ...events.crypto.sealing import Key
from ...events.edits import ENTITIES, MEMORIES
from ...events.ids import NOTICES, Actor, RecordId, TaskId
from ...events.policy.members import Membership
from ...events.types import CallStarted, TaskForked
from ...tools.memory.store import made_in
from ..decisions.derived_ids import inverse_mission
from ..messaging.bus import CommandBus
from ..messaging.commands import Stop
from ..messaging.outbox import OutgoingCommand

CACHE_SECONDS = 3.5
"""A process keeps a short task for 3 seconds. Its other caches drop what is announced as erased."""
_STOP_SECONDS = 12


async def erase_mission(
    deployment: Deployment, id: TaskId, actor: Actor, *, wait: bool = True, forks: bool = True
) -> list[str]:
    """Erase a mission, its forks and the missions that undid their calls, which all copy it. Returns the forks.

    A running mission needs a process to stop it.
    """
    if not await _has_had_key(deployment, id):
        raise RemitError("not_found", f"there is no mission {id.mission!r}")
    erased, due = list[TaskId](), [id]
    # Forks are looked for after their origin's key has gone, when no more can be made.
    while due:
        inverses = [inverse for root in due for inverse in await _inverses(deployment, root)]
        await _erase_missions(deployment, [*inverses, *due], actor)
        erased += due
        found = await _forks(deployment, id.user, {root.mission for root in due}) if forks else []
        due = [fork for fork in found if fork not in erased]
    if wait:
        await outwait_caches()
    return [fork.mission for fork in erased[1:]]


async def erase_record(deployment: Deployment, id: RecordId, actor: Actor, *, wait: bool = True) -> None:
    await deployment.erasures.mark_record(id, actor)
    await deployment.records.erase(id)
    await deployment.streams.announce(subjects.KEY_CHANGED, subjects.record(id, "erased").encode())
    if wait:
        await outwait_caches()


async def erase_user(deployment: Deployment, user: str, actor: Actor, *, wait: bool = True) -> Json:
    """Erase all of a user's data.

    Returns how many missions, records and schedules that covers, earlier erasures too.
    """
    streams, store = deployment.streams, ScheduleStore(deployment.streams, deployment.keys)
    schedules, missions, records = set[str](), set[str](), set[RecordId]()
    keys_seen = records_seen = 0
    # Until a round finds nothing, since a mission can write, and a schedule start one, while others are erased.
    while True:
        before = (keys_seen, records_seen)
        for id in await store.ids(user):
            await store.remove(user, id)
            schedules.add(id)
        found = set[str]()
        async for each in read_after(streams, subjects.KEYS, subjects.mission_key(user, "*"), keys_seen):
            keys_seen = each.seq
            found.add(subjects.mission_of_key(each.subject).mission)
        await _erase_missions(deployment, [TaskId(user, id) for id in sorted(found - missions)], actor)
        missions |= found
        written = set[RecordId]()
        async for each in read_after(streams, subjects.RECORDS, _every_record(user), records_seen):
            records_seen = each.seq
            written.add(subjects.record_in(each.subject))
        for record in written - records:
            await erase_record(deployment, record, actor, wait=False)
        records |= written
        if before == (keys_seen, records_seen):
            break
    await deployment.command_keys.forget(user)
    await deployment.keys.destroy_user(user)
    await Uploads(streams, deployment.keys).forget(user)
    for subject in await streams.subjects(subjects.DIRECTORY, subjects.oauth_tokens(user, "*")):
        await deployment.directory.delete(subject)
    await _forget_person(deployment, user)
    if wait:
        await outwait_caches()
    # What arrived since the last round may be under the key that has just gone, and would count as damaged.
    late = [subjects.mission_of_key(key) async for key in _orphans(deployment, user, subjects.mission_key(user, "*"))]
    await _erase_missions(deployment, late, actor)
    missions.update(root.mission for root in late)
    async for subject in _orphans(deployment, user, subjects.schedule_key(user, "*", "*")):
        id, _ = subjects.schedule_of_key(subject)
        await store.remove(user, id)
        schedules.add(id)
    async for key in _orphans(deployment, user, subjects.record(RecordId(user, "*", "*"), "key.*"), subjects.RECORDS):
        await erase_record(deployment, record := subjects.record_in(key), actor, wait=False)
        records.add(record)
    return {"missions": len(missions), "records": len(records), "schedules": len(schedules)}


async def _forget_person(deployment: Deployment, user: str) -> None:
    """Erase what the OpenID provider has said of this user, and its token."""
    directory = deployment.directory
    for key in [
        key async for _, key, each in directory.changes(subjects.membership("*"), Membership, 0) if each.id == user
    ]:
        await directory.delete(subjects.membership(key))
        await directory.put(subjects.membership(key), Membership(1))  # Other processes see only what is written.
    logins = directory.changes(subjects.provider_login("*"), ProviderLogin, 0)
    for key in [key async for _, key, each in logins if each.user == user]:
        await directory.delete(subjects.provider_login(key))


async def outwait_caches() -> None:
    await asyncio.sleep(CACHE_SECONDS)


async def _orphans(deployment: Deployment, user: str, keys: str, stream: str = subjects.KEYS) -> AsyncIterator[str]:
    """The subjects of the data keys that the user's present key did not wrap."""
    async for each in read_after(deployment.streams, stream, keys, 0):
        if sealed := json.decode(each.data, type=Wrapping).sealed:
            above = await deployment.keys.for_user(user)
            if above and above.id != sealed.key:
                yield each.subject


def _every_record(user: str) -> str:
    return subjects.record(RecordId(user, "*", "*"), ">")


async def _has_had_key(deployment: Deployment, root: TaskId) -> bool:
    return await deployment.streams.last(subjects.KEYS, subjects.mission_key(root.user, root.mission)) is not None


async def _forks(deployment: Deployment, user: str, origins: set[str]) -> list[TaskId]:
    forks: list[TaskId] = []
    for shard in range(deployment.manifest.shards):
        roots = subjects.log(shard, TaskId(user, "*"))
        async for stored in read_after(deployment.streams, subjects.log_stream(shard), roots, 0):
            with suppress(UnreadableError):
                events = from_bytes(stored.data).envelope.events if b'"task_forked/' in stored.data else ()
                if any(isinstance(event, TaskForked) and event.origin in origins for event in events):
                    forks += filter(None, [subjects.task_in(stored.subject)])
    return forks


async def _inverses(deployment: Deployment, root: TaskId) -> list[TaskId]:
    with suppress(DamagedError, RemovedError):
        possible = {
            inverse_mission(root.relative(task), event.call)
            for task, entries in (await read_mission(deployment.journal, root, None)).items()
            for entry in entries
            for event in entry.events
            if isinstance(event, CallStarted) and event.effect != "read"
        }
        return [id for id in possible if await _has_had_key(deployment, id)]
    return []


async def _erase_missions(deployment: Deployment, roots: Sequence[TaskId], actor: Actor) -> None:
    """Erase missions of one user, with the memories that they made and the entities that they read of."""
    for root in roots:
        key = await _key_of(deployment, root)
        # Damage must not keep anyone from erasing, and a removed mission has its tombstone for a mark.
        with suppress(DamagedError, RemovedError):
            if key:
                await _stop(deployment, root, actor)
        with suppress(DamagedError, RemovedError):
            await deployment.journal.refuse_if_removed(root)
            await deployment.erasures.mark_mission(root, key, actor)
        await deployment.keys.destroy(root.user, root.mission)
        await deployment.metadata.remove_all(root)
        await Conversations(deployment.streams).remove(root)
    if roots:
        for module in (MEMORIES, ENTITIES):
            for record in await made_in(deployment, roots[0].user, module, [root.mission for root in roots]):
                await erase_record(deployment, record, actor, wait=False)
        await deployment.blobs.remove({(root.user, root.mission) for root in roots})


async def _key_of(deployment: Deployment, root: TaskId) -> Key | None:
    try:
        return (
            None
            if await deployment.erasures.is_key_gone(root)
            else await deployment.keys.for_mission(root.user, root.mission)
        )
    except RemitError as error:
        if error.code != "damaged":
            raise
        return None


async def _stop(deployment: Deployment, root: TaskId, actor: Actor) -> None:
    """Stop a mission and wait for all its tasks, because the commands that end them are sealed with its key."""
    deadline, is_told = time.monotonic() + _STOP_SECONDS, False
    while task := replay(root, None, entries := await deployment.journal.read(root, None)):
        writer = await deployment.keys.certificate_of(entries[-1].commit.envelope.writer)
        if writer and not deployment.keys.is_own(writer):
            return  # A copy. Its runner stops it, once the erasure has reached it.
        if task.end and not task.delegations and await _has_ended(deployment, root):
            return
        if not (task.end or is_told):
            stop, is_told = Stop(actor, f"canceled by {actor.id}, to be erased"), True
            await CommandBus(deployment).send(OutgoingCommand(f"erase {secrets.token_hex(8)}", root, task.agent, stop))
        if time.monotonic() > deadline:
            raise RemitError(
                "unavailable", f"mission {root.mission} has not stopped yet, and is not erased; repeat this"
            )
        await asyncio.sleep(0.05)


async def _has_ended(deployment: Deployment, root: TaskId) -> bool:
    chains = await read_mission(deployment.journal, root, None)
    tasks = (replay(root.relative(name), None, entries) for name, entries in chains.items() if name != NOTICES)
    return all(task and task.end and not task.delegations for task in tasks)
