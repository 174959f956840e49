"""The verbs for going back in a mission."""

import hashlib
import secrets
from typing import cast

from ...actors.time_travel.forking import ForkOptions, check_options, fork_mission
from ...actors.time_travel.record import read_record
from ...actors.time_travel.states import comparison, state_at
from ...api.mission_replies import Mission
from ...api.time_travel import CompareRequest, ComparisonReply, ForkRequest, StateReply, StateRequest, TimeTravelVerbs
from ...base.errors import RemitError
from ...events.ids import TaskId, checked_id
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
