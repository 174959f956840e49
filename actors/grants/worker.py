"""A named worker's work under grants. Each grant has a runtime of its own, which holds that grant's keys alone."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.home import Home, checked_key, new_secret
from ...broker.jetstream.mailbox import Delivery, Mailbox
from ...broker.jetstream.reader import stop
from ...broker.keys.grant_keyring import GrantedKeyring
from ...broker.sync.grants import Held
from ...events.crypto.grants import Grant, NamedWorker, unwrap_as_worker
from ...events.crypto.identity import Person
from ...events.crypto.signing import Roots, Writer
from ...events.ids import checked_id
from ...projections.records.cache import close_views
from ..command_handler import decode_message
from ..messaging.outbox import WorkMessage
from ..runtime import Runtime
from ..schedules.alarms import Alarms
from ..schedules.repository import ScheduleRepository
from ..schedules.runs import Runs
from ..worker.worker import Worker
from . import missions
from .watching import watch

KEY_FILE = "worker.key"
_LOOK_SECONDS = 0.5


@dataclass
class _Lane:
    keys: GrantedKeyring
    runtime: Runtime
    worker: Worker
    due: int | None = -1


@asynccontextmanager
async def granted_work(runtime: Runtime, worker: Worker, home: Home, name: str) -> AsyncIterator[NamedWorker]:
    roots = Roots(checked_key(home.keep(KEY_FILE, new_secret), home.path / KEY_FILE) or "")
    named = _Named(runtime, worker, roots, checked_id(name.lower(), "the worker's name"))
    deployment, identity = runtime.deployment, named.identity
    await deployment.keys.certify(named.writer)
    await deployment.directory.put(subjects.named_worker(identity.name), identity)
    mailbox = Mailbox(
        deployment.streams,
        subjects.GRANTED,
        identity.fingerprint,
        named.handle,
        lease_seconds=runtime.lease_seconds,
        subject=subjects.all_granted(identity.fingerprint),
    )
    await worker.adopt(mailbox, named.writer.id)
    watching = asyncio.create_task(watch(deployment, named.tend, _LOOK_SECONDS))
    try:
        yield identity
    finally:
        await stop(watching)


class _Named:
    def __init__(self, runtime: Runtime, worker: Worker, roots: Roots, name: str) -> None:
        self._runtime, self._worker, self._keys = runtime, worker, runtime.deployment.keys
        person = Person(name, roots.wrapping)
        self._private = person.unwrapping
        self.identity = NamedWorker(1, name, roots.signing.public_key, person.identity.wrapping)
        self.writer = Writer(roots, runtime.deployment.writer.device)
        self._keyless = runtime.deployment.as_writer(self._keys, self.writer)
        self._lanes: dict[tuple[str, str], _Lane] = {}
        self._refused: set[tuple[str, str]] = set()
        self._opening = asyncio.Lock()
        self._running: dict[int, WorkMessage] = {}

    async def handle(self, delivery: Delivery) -> None:
        user, id, kind = subjects.granted_in(delivery.subject)
        grant = (await self._keys.grants(user)).by_id.get(id)
        if (lane := grant and await self._lane(user, grant)) is None:
            await delivery.ack()  # A task's outbox follows from its state, so the device sends it again.
        elif kind == "letter":
            await lane.runtime.handler.handle(delivery)
        else:
            await self._take_in_order(lane, delivery)

    async def _take_in_order(self, lane: _Lane, delivery: Delivery) -> None:
        """Work and commands share one mailbox, so work that finds no free slot goes back and holds nothing up."""
        if (work := await decode_message(delivery, WorkMessage)) is None:
            return
        if work.calls_off or delivery.sequence in self._running:
            await lane.worker.take(delivery)
            return
        user, running = (await self._runtime.deployment.directory.roster()).get(work.to.user), self._running.values()
        slots = (
            (self._worker.concurrency_of(work.agent), sum(each.agent == work.agent for each in running)),
            (user.concurrency if user else None, sum(each.to.user == work.to.user for each in running)),
        )
        if any(most and taken >= most for most, taken in slots):
            await delivery.again_in(_LOOK_SECONDS)
            return
        self._running[delivery.sequence] = work
        try:
            await lane.worker.take(delivery)
        finally:
            self._running.pop(delivery.sequence, None)

    async def tend(self, user: str, grant: Grant) -> bool:
        """True once nothing is left to do for this grant."""
        if grant.worker.root != self.identity.root:
            return True
        if lane := await self._lane(user, grant):
            if grant.schedule:
                await self._run_schedule(user, grant, lane)
            return False
        grants = await self._keys.grants(user)
        if grants.is_live(grant) and (user, grant.id) not in self._refused:
            return False  # Its key has not arrived.
        if await grants.sync_store.get(f"grant.{grant.id}.closed", Held) is None:
            await self._close(user, grant)
        if (
            grant.schedule
            and grant.id not in grants.ended
            and (due := await missions.next_run(grants.sync_store, grant))
        ):
            if time.time() < due:
                return False
            if await grants.sync_store.get(f"grant.{grant.id}.reserve", Held):
                await grants.note(grant.id, f"run schedule {grant.schedule}", "the grant has ended")
            await missions.begin_waiting(self._keyless, user, grant, due)
        self._drop(user, grant)
        return True

    async def _lane(self, user: str, grant: Grant) -> _Lane | None:
        async with self._opening:
            grants, name = await self._keys.grants(user), (user, grant.id)
            if name in self._refused or not grants.is_live(grant):
                self._drop(user, grant)
                return None
            if name in self._lanes or (held := await grants.sync_store.get(f"grant.{grant.id}.key", Held)) is None:
                return self._lanes.get(name)
            try:
                keys = GrantedKeyring(self._keys, user, grant, unwrap_as_worker(held.data, grant, self._private))
            except RemitError as error:
                await grants.note(grant.id, "the grant", error.message)
                self._refused.add(name)
                return None
            await grants.note(
                grant.id, f"open {'mission' if grant.mission else 'schedule'} {grant.mission or grant.schedule}"
            )
            runtime = self._runtime.beside(self._runtime.deployment.as_writer(keys, self.writer))
            self._lanes[name] = _Lane(keys, runtime, self._worker.beside(runtime))
            return self._lanes[name]

    def _drop(self, user: str, grant: Grant) -> None:
        if lane := self._lanes.pop((user, grant.id), None):
            lane.keys.drop()
            lane.worker.abandon(lambda id: id.user == user and grant.has_mission(id.mission))
            close_views(lane.runtime.deployment)

    async def _close(self, user: str, grant: Grant) -> None:
        grants = await self._keys.grants(user)
        await grants.delete_keys(grant)
        for id in await missions.missions_of(self._keyless, user, grant):
            await missions.mark_waiting(self._keyless, id, grant)
        await grants.sync_store.put(f"grant.{grant.id}.closed", Held(1))

    async def _run_schedule(self, user: str, grant: Grant, lane: _Lane) -> None:
        repository = ScheduleRepository(lane.runtime.deployment)
        alarms = Alarms(lane.runtime.deployment.streams, repository, Runs(lane.runtime, None, repository))
        await alarms.advance(user, grant.schedule)
        if schedule := await repository.load(user, grant.schedule):
            due = None if schedule.state.paused else schedule.state.due
            if due != lane.due:
                await missions.note_next_run((await self._keys.grants(user)).sync_store, grant, due)
                lane.due = due
