"""The verbs for schedules. Only its owner changes one; whoever audits them may read it."""

import asyncio
import secrets
import time
from datetime import datetime
from itertools import islice
from urllib.parse import quote
from zoneinfo import ZoneInfo

from msgspec import to_builtins
from msgspec.structs import asdict, replace

from ...actors.schedules import decisions, edits
from ...actors.schedules import records as r
from ...actors.schedules.repository import Schedule, ScheduleRepository, no_schedule
from ...actors.schedules.slots import times_from
from ...actors.schedules.triggers import slot_for
from ...api.common import PageRequest
from ...api.schedules import (
    AddedScheduleReply,
    BriefScheduleReply,
    RemovedScheduleReply,
    ScheduleAddRequest,
    ScheduleEditRequest,
    SchedulePage,
    ScheduleReply,
    ScheduleRequest,
    ScheduleRunReply,
    ScheduleRunRequest,
    ScheduleVerbs,
    StartedScheduleReply,
    TriggerReply,
)
from ...base.errors import DamagedError, RemitError, RemovedError
from ...base.text import quoted
from ...broker import subjects
from ...events.ids import TaskId, checked_id, is_user
from .binding import handles
from .caller import Caller
from .schedule_definition import definition_of, digest_of, edited_definition


@handles(ScheduleVerbs.schedule_add)
async def add(caller: Caller, request: ScheduleAddRequest) -> AddedScheduleReply:
    repository, id = ScheduleRepository(caller.deployment), _own(caller, request)
    serial = slot_for(f"add {request.key}")[:12] if request.key else ""
    if serial and (earlier := await _added_before(repository, caller.id, request, serial)):
        return _with_secret(earlier)
    definition = await definition_of(caller, request)
    await _check_awaited(repository, caller.id, definition.trigger)
    try:
        added = await repository.add(caller.id, id, definition, serial)
    except RemitError as error:
        if serial and error.code == "conflict":
            raise RemitError("conflict", f"schedule {id} was removed; to add it again, choose a new key") from None
        raise
    if schedule := await _added_before(repository, caller.id, request, serial) if serial else added:
        return _with_secret(schedule)
    if (first := await repository.load(caller.id, id)) and _as_written(first.definition) == _as_written(definition):
        return {**_whole(first)}
    raise RemitError("conflict", f"there is another schedule {id}; edit it, or choose another id")


@handles(ScheduleVerbs.schedule_edit)
async def edit(caller: Caller, request: ScheduleEditRequest) -> AddedScheduleReply:
    repository, id, keyed = ScheduleRepository(caller.deployment), _own(caller, request), None
    if request.after_schedule == id:
        raise RemitError("bad_request", "after_schedule: a schedule cannot follow itself")
    if request.key:
        keyed = await caller.deployment.command_keys.command(caller.id, request.key, asdict(request) | {"owner": None})
    change = keyed.id if keyed else secrets.token_hex(8)

    async def decide(schedule: Schedule) -> r.ScheduleState:
        if any(each.id == change for each in schedule.state.changes) or (keyed and await keyed.is_done()):
            return schedule.state
        old = schedule.definition
        new = await edited_definition(caller, request, old)
        if new.trigger != old.trigger:
            await _check_awaited(repository, caller.id, new.trigger)
            await repository.route(caller.id, id, new.trigger)
        if keyed:
            await keyed.bind()
        return edits.edit(old, new, schedule.state, change, time.time())

    schedule = await repository.command(caller.id, id, decide)
    if keyed:  # An edit that changed nothing is not among the changes, and an old one drops out of them.
        await keyed.mark_done()
    changed = {field.field for each in schedule.state.changes if each.id == change for field in each.fields}
    return (
        _with_secret(schedule) if (request.webhook or request.signature) and "when" in changed else {**_whole(schedule)}
    )


async def _check_awaited(repository: ScheduleRepository, user: str, on: r.Trigger) -> None:
    if isinstance(on, r.OnEnd) and on.schedule and not await repository.load(user, on.schedule):
        raise no_schedule(on.schedule)


async def _added_before(
    repository: ScheduleRepository, user: str, request: ScheduleAddRequest, serial: str
) -> Schedule | None:
    """The schedule that the request's key has made. The key decides its serial, so any `serve` finds it."""
    found = await repository.load(user, request.id)
    if found and found.handle.serial == serial:
        if found.definition.request == digest_of(request):
            await repository.store.set_alarm(user, request.id)  # The first try may have stopped short of this.
            return found
    elif not set(await repository.store.ids_with(user, serial)) - {request.id}:
        return None
    raise RemitError("conflict", f"the key {quoted(request.key)} was used for another request; choose a new one")


def _with_secret(schedule: Schedule) -> AddedScheduleReply:
    reply: AddedScheduleReply = {**_whole(schedule)}
    if isinstance(on := schedule.definition.trigger, r.OnWebhook) and not on.secret:
        reply["secret"] = schedule.handle.webhook_secret
    return reply


@handles(ScheduleVerbs.schedule_list)
async def listing(caller: Caller, request: PageRequest) -> SchedulePage:
    if not caller.may_read(owner := request.owner or caller.id):
        return {"schedules": [], "next": None}
    await caller.require_key(_checked_owner(owner))
    repository = ScheduleRepository(caller.deployment)
    ids = [id for id in await repository.store.ids(owner) if id > (request.after or "")]
    found = await asyncio.gather(*(repository.load(owner, id) for id in ids[: request.limit]))
    items: list[BriefScheduleReply] = [{**_brief(each), "cursor": each.handle.id} for each in found if each]
    return {"schedules": items, "next": ids[request.limit - 1] if len(ids) > request.limit else None}


@handles(ScheduleVerbs.schedule_get)
async def get(caller: Caller, request: ScheduleRequest) -> ScheduleReply:
    owner, id = _checked_owner(request.owner or caller.id), checked_id(request.id)
    if caller.may_read(owner) and (schedule := await ScheduleRepository(caller.deployment).load(owner, id)):
        reply = _whole(schedule)
        for run in reply["history"]:
            if run["outcome"] == "running" and (mission := await caller.views.mission(owner, run["mission"] or "")):
                run["outcome"] = mission["state"] if mission["state"].endswith("_required") else "running"
        return reply
    if caller.may_read(owner):
        await caller.require_key(owner)
    raise no_schedule(id)


@handles(ScheduleVerbs.schedule_pause)
async def pause(caller: Caller, request: ScheduleRequest) -> ScheduleReply:
    async def decide(schedule: Schedule) -> r.ScheduleState:
        return decisions.pause(schedule.state)

    return _whole(await ScheduleRepository(caller.deployment).command(caller.id, _own(caller, request), decide))


@handles(ScheduleVerbs.schedule_resume)
async def resume(caller: Caller, request: ScheduleRequest) -> ScheduleReply:
    async def decide(schedule: Schedule) -> r.ScheduleState:
        return decisions.resume(schedule.state, time.time())

    return _whole(await ScheduleRepository(caller.deployment).command(caller.id, _own(caller, request), decide))


@handles(ScheduleVerbs.schedule_run)
async def run_now(caller: Caller, request: ScheduleRunRequest) -> StartedScheduleReply:
    run = r.ScheduledRun(slot_for(f"now {request.key or secrets.token_hex(8)}"), time.time())

    async def decide(schedule: Schedule) -> r.ScheduleState:
        # An old run drops out of the history, but its mission stays.
        if request.key and await _has_started(caller, schedule.mission(run.slot)):
            return schedule.state
        return decisions.enqueue(schedule.state, run)

    schedule = await ScheduleRepository(caller.deployment).command(caller.id, _own(caller, request), decide)
    return {**_whole(schedule), "mission": schedule.mission(run.slot).mission}


async def _has_started(caller: Caller, mission: TaskId) -> bool:
    try:
        return await caller.tasks.load(mission) is not None
    except (DamagedError, RemovedError):
        return True


@handles(ScheduleVerbs.schedule_remove)
async def remove(caller: Caller, request: ScheduleRequest) -> RemovedScheduleReply:
    if not await ScheduleRepository(caller.deployment).store.remove(caller.id, id := _own(caller, request)):
        raise no_schedule(id)
    return {"schedule": id, "owner": caller.id, "state": "removed"}


def _checked_owner(owner: str) -> str:
    if not is_user(owner):
        raise RemitError("bad_request", "'owner' cannot be a user's name")
    return owner


def _own(caller: Caller, request: ScheduleRequest) -> str:
    if request.owner not in (None, caller.id):
        raise RemitError("forbidden", "only its owner may add or change a schedule")
    return checked_id(request.id)


def _as_written(definition: r.ScheduleDefinition) -> r.ScheduleDefinition:
    trigger = replace(definition.trigger, first=0) if isinstance(definition.trigger, r.Every) else definition.trigger
    return replace(definition, trigger=trigger, created=0, clock=0, device="", runner="", request="")


def _brief(schedule: Schedule) -> BriefScheduleReply:
    definition, state = schedule.definition, schedule.state
    is_over = isinstance(definition.trigger, r.Once) and state.due is None and not (state.queue or state.active)
    ahead = () if state.paused or state.due is None else times_from(definition, max(state.due, int(state.resumed)))
    return {
        "schedule": schedule.handle.id,
        "owner": schedule.handle.user,
        "agent": definition.agent,
        "title": definition.title,
        "trigger": _trigger(schedule),
        "when": edits.when_in_words(definition),
        "zone": definition.zone,
        "state": "paused" if state.paused else "finished" if is_over else "active",
        "paused_by": state.paused or None,
        "failures": state.failures,
        "next": [_local(schedule, each) for each in islice(ahead, 3)],
        "last": next((each.outcome for each in state.history if each.slot == state.previous), None),
    }


def _whole(schedule: Schedule) -> ScheduleReply:
    definition, state = schedule.definition, schedule.state
    entries = [*state.history, *(r.PastRun(run.slot, run.at, "running") for run in state.active if run.started)]
    entries += [r.PastRun(run.slot, run.at, "queued") for run in (*state.active, *state.queue) if not run.started]
    history: list[ScheduleRunReply] = [
        {
            "slot": each.slot,
            "at": _local(schedule, each.at),
            "outcome": each.outcome,
            "reason": each.reason or None,
            "count": each.count,
            "mission": None if each.outcome == "skipped" else schedule.mission(each.slot).mission,
        }
        for each in sorted(entries, key=lambda each: -each.at)
    ]
    return {
        **_brief(schedule),
        "objective": definition.objective,
        "inputs": definition.inputs,
        "limits": to_builtins(definition.limits),
        "overlap": definition.overlap,
        "missed": definition.missed,
        "runner": definition.runner,
        "history": history,
        "changes": [
            {"at": _local(schedule, each.at), "fields": to_builtins(list(each.fields))} for each in state.changes[::-1]
        ],
    }


def _trigger(schedule: Schedule) -> TriggerReply:
    user, id = schedule.handle.user, schedule.handle.id
    match schedule.definition.trigger:
        case r.Once(at):
            return {"type": "once", "at": _local(schedule, at)}
        case r.Every(seconds):
            return {"type": "every", "seconds": seconds}
        case r.OnSubject(name):
            return {"type": "subject", "subject": subjects.trigger(user, name)}
        case r.OnWebhook(signature):
            return {"type": "webhook", "path": f"/hooks/{quote(user, safe='')}/{id}", "signature": signature}
        case other:
            return to_builtins(other)


def _local(schedule: Schedule, moment: float) -> str:
    return datetime.fromtimestamp(int(moment), ZoneInfo(schedule.definition.zone)).isoformat()
