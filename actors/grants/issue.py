"""Making and revoking grants on a device. The next sync carries them out."""

import math
import secrets
import time
from collections.abc import Sequence

from msgspec import convert, json
from msgspec.structs import replace

from ...base.errors import RemitError, suggestion
from ...base.json import Json
from ...base.text import quoted
from ...broker.sync.grants import Held
from ...events import types as e
from ...events.change import Change
from ...events.crypto.grants import Grant, GrantItem, NamedWorker, hash_of, key_of_grant
from ...events.ids import Actor, RecordId, TaskId, checked_id
from ..runtime import Runtime
from ..schedules.records import Cron, Every, Once
from ..schedules.repository import ScheduleRepository, no_schedule
from .device import GrantingDevice
from .receiving import take_order

DAYS, MOST_DAYS = 7, 365
MOST_NAMES = 500


class GrantIssuer:
    """Drafts and signs the grant of one mission or schedule."""

    def __init__(self, device: GrantingDevice, runtime: Runtime) -> None:
        self._device, self._runtime = device, runtime
        self._deployment, self._person, self._user = device.deployment, device.person, device.person.user

    async def draft(self, name: str, fingerprint: str | None, records: Sequence[str], days: float = DAYS) -> Grant:
        """Return a grant without its mission or schedule, and not yet signed."""
        if not (math.isfinite(days) and 0 < days <= MOST_DAYS):
            raise RemitError("bad_request", f"a grant lasts more than 0 and at most {MOST_DAYS} days")
        names, id = await self._checked(records), secrets.token_hex(8)
        worker, key_hash = await self._pinned(name, fingerprint), hash_of(key_of_grant(self._person.key, id))
        return Grant(id, worker, self._deployment.id, names, time.time() + days * 86_400, key_hash)

    async def for_mission(self, draft: Grant, mission: str, body: Json | None = None) -> Grant:
        """Grant a mission. With `body` it is a new one. Otherwise it must be idle on this device."""
        runtime, id, start = self._runtime, TaskId(self._user, checked_id(mission)), None
        grant = replace(draft, mission=id.mission)
        if body is not None:
            _, start = await runtime.intake.prepare(id.user, None, json.encode(body), {}, id.mission)
            if start.rejection:
                raise RemitError(start.rejection.error, start.rejection.content.error)

        def hand_over(change: Change) -> None:
            if start and change.after:
                raise RemitError("conflict", f"there is already a mission {quoted(mission)}")
            if start:
                start.decide(change)
            if (task := change.after) is None:
                raise RemitError("not_found", f"there is no mission {quoted(mission)}")
            if task.end or task.lease or task.delegations or task.queued or task.retry_at:
                raise RemitError("conflict", f"mission {id.mission} has ended or is at work, so it cannot move now")
            change.add(e.TaskHandedOver(grant.id, grant.worker.name))

        hand_over(Change(id, await runtime.tasks.require_runner(id), time.time_ns() // 1000))
        # The grant is first: a mission that named none would never be taken back.
        await self._sign(grant)
        try:
            await runtime.tasks.transact(id, hand_over, Actor("user", self._user), f"grant {grant.id}")
        except RemitError:
            await self._device.end_grant(grant.id)
            raise
        return await self._ready(grant)

    async def for_schedule(self, draft: Grant, id: str) -> Grant:
        repository = ScheduleRepository(self._deployment)
        if (schedule := await repository.load(self._user, checked_id(id))) is None:
            raise no_schedule(id)
        definition, state = schedule.definition, schedule.state
        if not repository.runs(definition):
            raise RemitError("conflict", f"schedule {id} runs on {definition.runner}, so this device cannot grant it")
        if not isinstance(definition.trigger, Once | Every | Cron):
            raise RemitError("bad_request", "only a schedule that runs by the clock can be granted")
        if state.active or state.paused or state.due is None:
            raise RemitError("conflict", f"schedule {id} is paused, is running or has no run ahead")
        serial = schedule.handle.serial
        grant = replace(draft, schedule=schedule.handle.id, serial=serial, agent=definition.agent, due=state.due)
        await self._sign(grant)
        return await self._ready(grant)

    async def _sign(self, grant: Grant) -> None:
        await take_order(self._deployment, self._person.identity, GrantItem(self._person.state(grant)))

    async def _ready(self, grant: Grant) -> Grant:
        await (await self._deployment.keys.grants(self._user)).sync_store.put(f"grant.{grant.id}.unsent", Held(1))
        return grant

    async def _checked(self, records: Sequence[str]) -> tuple[str, ...]:
        names = tuple(dict.fromkeys(filter(None, (name.strip() for each in records for name in each.split(",")))))
        if len(names) > MOST_NAMES:
            raise RemitError("too_large", f"a grant names at most {MOST_NAMES} records and modules")
        checked: list[str] = []
        for name in names:
            module, slash, record = name.partition("/")
            module = checked_id(module.lower(), "a module")
            id = RecordId(self._user, module, checked_id(record, "a record's id")) if slash else None
            if id and not (await self._deployment.records.load(id)).entries:
                raise RemitError("not_found", f"there is no record {id}")
            checked.append(f"{module}/{id.record}" if id else module)
        return tuple(checked)

    async def _pinned(self, name: str, fingerprint: str | None) -> NamedWorker:
        """Look a worker up and check its key.

        The server could offer its own, so a first grant needs the fingerprint.
        """
        listed = convert((await self._device.server.request("worker_list"))["workers"], list[NamedWorker])
        workers = {worker.name: worker for worker in listed}
        if (worker := workers.get(name := name.strip().lower())) is None:
            raise RemitError("not_found", f"there is no worker {quoted(name)}; {suggestion(name, workers)}")
        grants = (await self._deployment.keys.grants(self._user)).by_id.values()
        pins = [grant.worker.fingerprint for grant in grants if grant.worker.name == name]
        if fingerprint is None and not pins:
            advice = "give --fingerprint, as the worker logs it at its start"
            raise RemitError("bad_request", f"this is your first grant to {name}: {advice}")
        wanted = pins[-1] if fingerprint is None else "".join(filter(str.isalnum, fingerprint)).lower()
        if worker.fingerprint != wanted:
            advice = "if it has a new key, ask its operator for the fingerprint"
            raise RemitError("forbidden", f"the key that the server has for {name} has another fingerprint; {advice}")
        return worker
