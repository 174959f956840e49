"""The verbs that show missions and their parts."""

from contextlib import suppress
from typing import cast

from ...actors.step_reader import StoredFile
from ...api.common import PageRequest
from ...api.decisions import DecisionVerbs, InboxPage, InboxProposal, InboxQuestion
from ...api.mission_replies import EventPage, Mission
from ...api.missions import (
    ExportRequest,
    FileRequest,
    GetRequest,
    ListRequest,
    LogRequest,
    MissionPage,
    MissionVerbs,
    StepReply,
    StepRequest,
)
from ...base.errors import RemovedError
from ...base.json import Json
from ...base.text import is_blank
from ...events.values import FINAL_STATES
from ...projections.audit.export import prepare_export
from ...projections.inboxes import inboxes_of
from ...projections.queries import MissionFilter
from .binding import handles
from .caller import Caller, found, no_mission
from .decisions import about
from .guardrail_text import with_held
from .paging import LongDocument
from .record_changes import with_change

_InboxItem = InboxProposal | InboxQuestion

_ENDED_OR_WAITING = FINAL_STATES | {"input_required", "auth_required"}


@handles(MissionVerbs.get)
async def get(caller: Caller, request: GetRequest) -> Mission:
    mission = await _mission(caller, request)
    caller = await caller.renewed() if request.wait else caller
    return {
        **mission,
        "proposals": [
            await with_change(caller, mission["user"], mission["id"], each) if each["state"] == "pending" else each
            for each in mission["proposals"]
        ],
        "questions": [await with_held(caller, mission["user"], mission["id"], each) for each in mission["questions"]],
    }


async def _mission(caller: Caller, request: GetRequest) -> Mission:
    id = caller.target(request)
    if not request.wait:
        return await caller.mission(id)

    def is_ended_or_waiting(mission: Mission | None) -> bool:
        """A hidden mission is waited for like one that is yet to come, so not even the time taken gives it away."""
        return (seen := caller.visible(mission)) is not None and seen["state"] in _ENDED_OR_WAITING

    mission = await caller.views.wait(id.user, id.mission, is_ended_or_waiting, request.wait)
    return found(id, (await caller.renewed()).visible(mission))


@handles(MissionVerbs.list)
async def missions(caller: Caller, request: ListRequest) -> MissionPage:
    if not caller.may_read(owner := request.owner or caller.id):
        return {"missions": [], "next": None}
    if request.query and not is_blank(request.query):
        wanted = MissionFilter(owner, request.conversation, request.state, request.agent)
        page, next, left = await caller.views.words.find(
            wanted, request.query, limit=request.limit, after=request.after
        )
        reply: MissionPage = {"missions": [caller.view(mission) for mission in page], "next": next}
        return {**reply, "unsearched": left} if left else reply
    page, next = await caller.views.missions(
        owner,
        state=request.state,
        agent=request.agent,
        conversation=request.conversation,
        limit=request.limit,
        after=request.after,
    )
    return {"missions": [caller.view(mission) for mission in page], "next": next}


@handles(DecisionVerbs.inbox)
async def inbox(caller: Caller, request: PageRequest) -> InboxPage:
    def items_of(mission: Mission) -> list[Json]:
        seen = caller.view(mission)
        items: list[Json] = [{**item, "type": "proposal"} for item in seen["proposals"] if item["state"] == "pending"]
        items += [{**item, "type": "question"} for item in seen["questions"]]
        return [item | about(seen) for item in items if item["yours"] or mission["user"] == caller.id]

    inboxes = inboxes_of(caller.id, caller.roster.names_of(caller.id), caller.covered_by(caller.user.funds))
    items, next = await caller.views.waiting(
        inboxes, items_of, owner=request.owner, limit=request.limit, after=request.after
    )
    return {"items": [await _with_details(caller, cast(_InboxItem, item)) for item in items], "next": next}


async def _with_details(caller: Caller, item: _InboxItem) -> _InboxItem:
    if item["type"] == "proposal":
        return await with_change(caller, item["owner"], item["mission"], item)
    return await with_held(caller, item["owner"], item["mission"], item)


@handles(MissionVerbs.log)
async def log(caller: Caller, request: LogRequest) -> EventPage:
    id = caller.readable(request)
    events, next = await caller.views.log(id.user, id.mission, limit=request.limit, after=request.after)
    if not events:
        await caller.mission(id)
    return {"events": events, "next": next}


@handles(MissionVerbs.step)
async def step(caller: Caller, request: StepRequest) -> StepReply:
    return cast(StepReply, await caller.mission_service.step(caller.readable(request, request.task), request.step))


@handles(MissionVerbs.file)
async def file(caller: Caller, request: FileRequest) -> StoredFile:
    id = caller.readable(request)
    return await caller.mission_service.file(id.user, id.mission, request.name)


@handles(MissionVerbs.export)
async def export(caller: Caller, request: ExportRequest) -> LongDocument:
    id = caller.readable(request)
    with suppress(RemovedError):
        if found := await prepare_export(caller.deployment, id, content=request.content):
            return LongDocument(*found)
    raise no_mission(id)
