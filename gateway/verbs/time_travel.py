"""The verbs for going back in a mission."""

import hashlib
import secrets
from typing import cast

from ...actors.time_travel.forking import ForkOptions, check_options, fork_mission, fork_points
from ...actors.time_travel.record import read_record
from ...actors.time_travel.states import comparison, state_at
from ...api.mission_replies import Mission
from ...api.time_travel import (
    CompareRequest,
    ComparisonReply,
    ForkPointReply,
    ForkRequest,
    ForksReply,
    ForksRequest,
    StateReply,
    StateRequest,
    TimeTravelVerbs,
)
from ...base.errors import RemitError
from ...broker.presence import call_roll
from ...events.ids import TaskId, checked_id
from ...events.policy.rights import Rights
from .binding import handles
from .caller import Caller


@handles(TimeTravelVerbs.state)
async def state(caller: Caller, request: StateRequest) -> StateReply:
    record = await read_record(caller.deployment, caller.readable(request))
    return cast(StateReply, state_at(record, request.task, request.at))


@handles(TimeTravelVerbs.fork)
async def fork(caller: Caller, request: ForkRequest) -> Mission:
    origin = caller.readable(request, request.task)
    generated = hashlib.sha256(f"{origin.mission} {request.key or secrets.token_hex(16)}".encode()).hexdigest()[:16]
    mission = checked_id(request.new_id or generated, "new_id")
    options = ForkOptions(request.at, request.model, request.instructions, request.results)
    await fork_mission(caller.mission_service, caller.id, origin, options, mission, request.key)
    check_options(await read_record(caller.deployment, id := TaskId(caller.id, mission)), options)
    return await caller.acted_on(id)


@handles(TimeTravelVerbs.forks)
async def forks(caller: Caller, request: ForksRequest) -> ForksReply:
    mission = await caller.mission(id := caller.readable(request))
    is_theirs = id.user == caller.id and await caller.deployment.keys.for_mission(id.user, id.mission)
    points = await _points(caller, id, mission) if is_theirs and "erased" not in mission else []
    return {"forks": await caller.views.forks(id.user, id.mission), "points": points}


async def _points(caller: Caller, id: TaskId, mission: Mission) -> list[ForkPointReply]:
    if (mission["error"] or {}).get("code") in ("damaged", "newer_format"):
        return []
    record, rights = await read_record(caller.deployment, id), Rights(caller.id, caller.user, ())
    found, most_steps = fork_points(record), record.latest(id.task).limits.steps
    present = await call_roll(caller.deployment.streams.connection) if found else []
    points: list[ForkPointReply] = []
    for task in (each for each in mission["tasks"] if each["id"] in found and rights.has_agent(each["agent"])):
        if (card := await caller.deployment.directory.card(task["agent"])) and not card.remote:
            known = [set(each.models) for each in present if card.name in each.versions]
            models = sorted(known[0].intersection(*known)) if known else []
            if steps := [step for step in found[task["id"]] if step < min(most_steps, card.limits.steps)]:
                points.append({"task": task["id"], "agent": card.name, "steps": steps, "models": models})
    return points


@handles(TimeTravelVerbs.compare)
async def compare(caller: Caller, request: CompareRequest) -> ComparisonReply:
    record = await read_record(caller.deployment, id := caller.readable(request))
    if (forked := record.forked) is None:
        raise RemitError("bad_request", f"mission {id.mission} is not a fork")
    try:
        origin = await read_record(caller.deployment, TaskId(id.user, forked.origin))
    except RemitError as error:
        if error.code != "not_found":
            raise
        raise RemitError("not_found", f"the origin of {id.mission}, mission {forked.origin}, was removed") from None
    return cast(ComparisonReply, comparison(origin, record, forked))
