"""The verbs for going back in a mission."""

import hashlib
import secrets
from typing import Annotated

from msgspec import Meta, json

from ...actors.time_travel.forking import ForkOptions, check_options, fork_mission
from ...actors.time_travel.record import read_record
from ...actors.time_travel.states import comparison, state_at
from ...base.errors import RemitError
from ...base.json import Json
from ...events.ids import ROOT, TaskId, checked_id
from .caller import Caller, Verbs
from .paging import Document
from .requests import CommandKey, Name, Offset, OnMission

Step = Annotated[int, Meta(ge=0)]


class State(OnMission, frozen=True, kw_only=True):
    at: Step
    task: Name = ROOT
    offset: Offset = 0


class Fork(OnMission, frozen=True, kw_only=True):
    at: Step
    task: Name = ROOT
    new_id: Name | None = None
    model: Name = ""
    instructions: str | None = None
    results: Annotated[dict[str, str], Meta(max_length=1024)] = {}
    key: CommandKey | None = None


class Compare(OnMission, frozen=True, kw_only=True):
    offset: Offset = 0


async def state(caller: Caller, request: State) -> Document:
    record = await read_record(caller.deployment, caller.readable(request))
    return Document.of(json.encode(state_at(record, request.task, request.at)))


async def fork(caller: Caller, request: Fork) -> Json:
    origin = caller.readable(request, request.task)
    made_up = hashlib.sha256(f"{origin.mission} {request.key or secrets.token_hex(16)}".encode()).hexdigest()[:16]
    mission = checked_id(request.new_id or made_up, "new_id")
    options = ForkOptions(request.at, request.model, request.instructions, request.results)
    await fork_mission(caller.mission_service, caller.id, origin, options, mission, request.key)
    check_options(await read_record(caller.deployment, id := TaskId(caller.id, mission)), options)
    return await caller.acted_on(id)


async def compare(caller: Caller, request: Compare) -> Document:
    record = await read_record(caller.deployment, id := caller.readable(request))
    if (forked := record.forked) is None:
        raise RemitError("bad_request", f"mission {id.mission} is not a fork")
    try:
        origin = await read_record(caller.deployment, TaskId(id.user, forked.origin))
    except RemitError as error:
        if error.code != "not_found":
            raise
        raise RemitError("not_found", f"the origin of {id.mission}, mission {forked.origin}, was removed") from None
    return Document.of(json.encode(comparison(origin, record, forked)))


VERBS: Verbs = {"state": (State, state), "fork": (Fork, fork), "compare": (Compare, compare)}
