"""The verbs that show missions and their parts."""

from contextlib import suppress

from msgspec import json

from ...base.errors import RemovedError
from ...base.json import Json
from ...events.values import FINAL_STATES
from ...projections.audit.export import export_mission
from ...projections.inboxes import inboxes_of
from . import requests
from .caller import Caller, found, no_mission
from .guardrail_text import with_held
from .paging import Document, Listing
from .record_changes import with_change

_AT_REST = FINAL_STATES | {"input_required", "auth_required"}


async def get(caller: Caller, request: requests.Get) -> Json:
    mission = await _mission(caller, request)
    caller = await caller.renewed() if request.wait else caller
    return mission | {
        "proposals": [await with_change(caller, mission["user"], mission["id"], each) for each in mission["proposals"]],
        "questions": [await with_held(caller, mission["user"], mission["id"], each) for each in mission["questions"]],
    }


async def _mission(caller: Caller, request: requests.Get) -> Json:
    id = caller.target(request)
    if not request.wait:
        return await caller.mission(id)

    def is_at_rest(mission: Json | None) -> bool:
        """A hidden mission is waited for like one that is yet to come, so not even the time taken gives it away."""
        return (seen := caller.visible(mission)) is not None and seen["state"] in _AT_REST

    mission = await caller.views.wait(id.user, id.mission, is_at_rest, request.wait)
    return found(id, (await caller.renewed()).visible(mission))


async def missions(caller: Caller, request: requests.List) -> Listing:
    if not caller.may_read(owner := request.owner or caller.id):
        return Listing("missions")
    page, next = await caller.views.missions(
        owner, state=request.state, agent=request.agent, limit=request.limit, after=request.after
    )
    return Listing("missions", [caller.view(mission) for mission in page], next)


async def inbox(caller: Caller, request: requests.Paged) -> Listing:
    def items_of(mission: Json) -> list[Json]:
        seen = caller.view(mission)
        items = [item | {"type": "proposal"} for item in seen["proposals"] if item["state"] == "pending"]
        items += [item | {"type": "question"} for item in seen["questions"]]
        return [item for item in items if item["yours"] or mission["user"] == caller.id]

    inboxes = inboxes_of(caller.id, caller.roster.names_of(caller.id), caller.covered_by(caller.user.funds))
    items, next = await caller.views.waiting(
        inboxes, items_of, owner=request.owner, limit=request.limit, after=request.after
    )
    items = [await with_change(caller, item["owner"], item["mission"], item) for item in items]
    return Listing("items", [await with_held(caller, item["owner"], item["mission"], item) for item in items], next)


async def log(caller: Caller, request: requests.Log) -> Listing:
    id = caller.readable(request)
    events, next = await caller.views.log(id.user, id.mission, limit=request.limit, after=request.after)
    if not events:
        await caller.mission(id)
    return Listing("events", events, next)


async def step(caller: Caller, request: requests.Step) -> Document:
    return Document.of(
        json.encode(await caller.mission_service.step(caller.readable(request, request.task), request.step))
    )


async def file(caller: Caller, request: requests.File) -> Document:
    id = caller.readable(request)
    file, content = await caller.mission_service.artifact(id.user, id.mission, request.name)
    return Document.of(content, name=file.name, media_type=file.media_type)


async def export(caller: Caller, request: requests.Export) -> Document:
    id = caller.readable(request)
    with suppress(RemovedError):
        if file := await export_mission(caller.deployment, id, content=request.content):
            return Document.of(file)
    raise no_mission(id)
