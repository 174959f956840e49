"""Restoring a backup, and making its open tasks fit to go on where no lease, work message or consumer has survived."""

import asyncio
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby, islice
from typing import BinaryIO

from msgspec import json

from ...base.errors import RemitError, RemovedError
from ...base.json import Json
from ...broker import subjects
from ...broker.backup.archive import ArchivedMessage, ArchiveHeader, Published, read_archive
from ...broker.backup.restore import make_room, refill
from ...broker.connection.client_patches import Connection
from ...broker.deployment import open_deployment, read_manifest, require_jetstream, stream_configs
from ...broker.home import Home
from ...broker.jetstream.streams import Streams
from ...broker.stores.restore_marker import Restoration, note_restoration
from ...events import types as e
from ...events.change import Change
from ...events.crypto import commit as commits
from ...events.crypto.sealing import Key
from ...events.ids import NOTICES, SYSTEM, TaskId, is_user
from ...events.policy.rights import Roster
from ..decisions.lease import abandon, park
from ..intake.intake import generated_id
from ..messaging.bus import SealedCommand
from ..messaging.commands import Command, Start
from ..messaging.outbox import commands_to_send
from ..roster import apply_users
from ..runtime import Runtime, temporary_runtime

_CAUSE = "restore"
_MISSIONS_AT_ONCE = 32
_DAMAGE = ("damaged", "unsealable")


@dataclass
class Backup:
    """An archive that was read to its end and found whole."""

    file: BinaryIO
    key: Key
    opening: ArchiveHeader = field(init=False)
    messages: int = 0
    largest: int = 0
    unsettled: set[TaskId] = field(default_factory=set[TaskId])
    """Open tasks, and ended ones whose parent has not heard of it."""

    @property
    def began(self) -> str:
        return f"{datetime.fromtimestamp(self.opening.began / 1e6, UTC):%Y-%m-%dT%H:%M:%SZ}"


def check_backup(file: BinaryIO, key: Key) -> Backup:
    backup, streams = Backup(file, key), set[str]()
    for frame in read_archive(file, key):
        if isinstance(frame, ArchiveHeader):
            backup.opening = frame
            continue
        backup.messages += 1
        if isinstance(frame, ArchivedMessage):
            streams.add(frame.stream)
            backup.largest = max(backup.largest, len(frame.data))
            if subjects.is_log(frame.subject) and (id := subjects.task_in(frame.subject)):
                _track(backup.unsettled, id, frame.data)
    if unknown := streams - {config["name"] for config in stream_configs(backup.opening.shards)}:
        raise RemitError("newer_format", f"this backup holds the stream {min(unknown)}, which needs a newer Remit")
    return backup


def _track(unsettled: set[TaskId], id: TaskId, data: bytes) -> None:
    try:
        events = commits.from_bytes(data).envelope.events
    except commits.UnreadableError:
        unsettled.add(id)
        return
    for event in events:
        match event.upgraded():
            case e.TaskStarted() | e.TaskRetried():
                unsettled.add(id)
            case e.TaskDelegated(child=child):
                unsettled.add(id.relative(child))
            case e.DelegationEnded(child=child):
                unsettled.discard(id.relative(child))
            case e.TaskEnded() if not id.parent:
                unsettled.discard(id)
            case _:
                pass


async def restore(connection: Connection, home: Home, backup: Backup, *, replace: bool, moved: bool) -> Json:
    """Restore the backup. With `moved`, nothing has run since it was made, so open tasks may go on unasked."""
    await require_jetstream(connection)
    await connection.open_fast_requests()
    streams, id = Streams(connection), os.urandom(8).hex()
    if backup.largest > streams.max_message:
        needs = f"the backup holds a message of {backup.largest} bytes"
        raise RemitError("too_large", f"{needs}, and this broker takes {streams.max_message}: raise its max_payload")
    rosters = await _present_roster(connection, home) if replace else {}
    replicas = await make_room(streams, backup.opening.shards, Restoration(1, id), replace=replace)
    await refill(
        streams, (each for each in read_archive(backup.file, backup.key) if isinstance(each, ArchivedMessage)), replicas
    )

    deployment = await open_deployment(connection, home, restoring=True)
    await apply_users(deployment, rosters.get(deployment.id) or await deployment.directory.stored_roster() or Roster())
    await deployment.tokens.revoke_departed()
    async with temporary_runtime(deployment) as runtime:
        reviver = _Reviver(runtime, backup, moved)
        await reviver.revive()
    await note_restoration(streams, Restoration(1, id, finished=True))
    tasks = {outcome: reviver.counts[outcome] for outcome in ("parked", "going_on", "damaged")}
    return {"began": backup.began, "messages": backup.messages, "replicas": replicas, "tasks": tasks}


async def _present_roster(connection: Connection, home: Home) -> dict[str, Roster]:
    """Return the roster from before the restore, by its deployment's id.

    It outlasts the restore, or an older backup would bring removed users back.
    """
    with suppress(RemitError):  # What is being replaced may be damaged, or under another key.
        if await read_manifest(Streams(connection)):
            deployment = await open_deployment(connection, home)
            if (roster := await deployment.directory.stored_roster()) and roster.users is not None:
                return {deployment.id: roster}
    return {}


@contextmanager
def _mission_may_refuse() -> Iterator[None]:
    """Keep one mission's fault from stopping every try at the restore, and so all other missions from running."""
    try:
        yield
    except RemitError as error:
        if not isinstance(error, RemovedError) and error.code not in ("conflict", "not_found", "bad_request", *_DAMAGE):
            raise


class _Reviver:
    def __init__(self, runtime: Runtime, backup: Backup, moved: bool) -> None:
        self.counts = Counter[str]()
        self._runtime, self._backup, self._moved = runtime, backup, moved
        self._unsettled = set(backup.unsettled)

    async def revive(self) -> None:
        # What is still in a mailbox could start, retry or resume a task, so it is applied before tasks are parked.
        for frame in read_archive(self._backup.file, self._backup.key):
            if isinstance(frame, Published):
                await self._take_in(frame)
            elif isinstance(frame, ArchivedMessage) and frame.stream == subjects.CONTROL:
                await self._deliver(frame.data)
        missions = self._by_mission()
        while some := list(islice(missions, _MISSIONS_AT_ONCE)):
            await asyncio.gather(*map(self._settle_all, some))

    def _by_mission(self) -> Iterator[list[TaskId]]:
        """Parents come before their children, which they may still have to start or stop."""
        ids = self._unsettled | {id.relative(id.parent) for id in self._unsettled if id.parent}
        ordered = sorted((id for id in ids if id.task != NOTICES), key=lambda id: (id.user, id.mission, id.task))
        return (list(tasks) for _, tasks in groupby(ordered, lambda id: (id.user, id.mission)))

    async def _take_in(self, published: Published) -> None:
        agent, user = subjects.agent_and_user_in(published.subject)
        if is_user(user):
            body, headers = published.open(self._backup.key)
            generated = generated_id(published.sequence, published.stored_at)
            with _mission_may_refuse():
                await self._apply(*await self._runtime.intake.prepare(user, agent, body, headers, generated))

    async def _deliver(self, data: bytes) -> None:
        """Apply a stored command. It stays in its mailbox too, where whoever takes it finds its work done."""
        try:
            sealed = json.decode(data, type=SealedCommand)
        except ValueError:
            return
        with _mission_may_refuse():
            if command := await self._runtime.bus.open(sealed):
                await self._apply(sealed.to, command)

    async def _apply(self, to: TaskId, command: Command) -> None:
        self._unsettled.add(to)
        with _mission_may_refuse():
            await self._runtime.handler.apply(to, command, _CAUSE)

    async def _settle_all(self, ids: list[TaskId]) -> None:
        for id in ids:
            try:
                task = (await self._runtime.tasks.transact(id, self._settle, SYSTEM, _CAUSE, again=True)).after
            except RemovedError:
                continue
            except RemitError as error:
                if error.code not in _DAMAGE:
                    raise
                self.counts["damaged"] += 1
                continue
            if task and not task.end:
                self.counts["parked" if task.is_parked else "going_on"] += 1
                for outgoing in commands_to_send(task, None):
                    if isinstance(outgoing.command, Start):
                        await self._apply(outgoing.to, outgoing.command)

    def _settle(self, change: Change) -> None:
        if (task := change.after) is None or task.end:
            return
        abandon(change)
        if not self._moved:
            reason = (
                f"It was restored from a backup of {self._backup.began}. What it did after that is not on record, "
                "and would be done again, writes included."
            )
            park(change, "restored", reason)
        if change.events or task.lease:
            change.add(e.TaskReleased())
