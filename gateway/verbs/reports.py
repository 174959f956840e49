"""The verbs for auditors: who did what, what it cost, and what led to a result."""

from datetime import datetime
from typing import cast

from ...api.mission_replies import EventPage
from ...api.reports import (
    AuditRequest,
    ProvenanceReply,
    ProvenanceRequest,
    ReportRequest,
    ReportVerbs,
    UsagePage,
    UsageRequest,
    usage_groups,
)
from ...base.errors import RemitError, suggestion
from ...base.text import quoted
from ...base.times import written
from ...events.ids import checked_id
from ...events.types import EVENT_TYPES
from ...projections.replies import clock_of
from ...projections.spending import SpendingFilter
from .binding import handles
from .caller import Caller
from .parse_time import read_past

_EVENT_NAMES = {str(kind.__struct_config__.tag).partition("/")[0] for kind in EVENT_TYPES}


@handles(ReportVerbs.audit)
async def audit(caller: Caller, request: AuditRequest) -> EventPage:
    since, until = _span(caller, request)
    if request.type and request.type not in _EVENT_NAMES:
        hint = suggestion(request.type, _EVENT_NAMES)
        raise RemitError("bad_request", f"type: {quoted(request.type)} is no event type; {hint}")
    events, next = await caller.views.audit(
        caller.audited(request.owner, request.user),
        actor=request.actor,
        agent=request.agent,
        tool=request.tool,
        mission=request.mission and checked_id(request.mission, "mission"),
        type=request.type,
        since=since,
        until=until,
        limit=request.limit,
        after=request.after,
    )
    return {"events": events, "next": next}


@handles(ReportVerbs.usage)
async def usage(caller: Caller, request: UsageRequest) -> UsagePage:
    users, by = caller.audited(request.owner, request.user), usage_groups(request.by)
    wanted = SpendingFilter(
        by, users, request.agent, request.model, *map(clock_of, _span(caller, request)), zone=caller.zone
    )
    rows, next = await caller.views.usage(wanted, limit=request.limit, after=request.after)
    return cast(UsagePage, {"usage": rows, "next": next})


@handles(ReportVerbs.provenance)
async def provenance(caller: Caller, request: ProvenanceRequest) -> ProvenanceReply:
    id = caller.readable(request, request.task)
    tasks = {task["id"]: task for task in (await caller.mission(id))["tasks"]}
    if (task := tasks.get(id.task)) is None:
        hint = suggestion(id.task, tasks)
        raise RemitError("not_found", f"mission {quoted(id.mission)} has no task {quoted(id.task)}; {hint}")
    about = {"mission": id.mission, "user": id.user, "task": id.task, "agent": task["agent"], "state": task["state"]}
    return cast(ProvenanceReply, about | await caller.views.provenance(id, cost=request.cost))


def _span(caller: Caller, request: ReportRequest) -> tuple[datetime | None, datetime | None]:
    now = datetime.now(caller.zone)
    since = None if request.since is None else read_past(request.since, "since", now)
    until = None if request.until is None else read_past(request.until, "until", now)
    if since and until and since > until:
        first, last = (written(each, caller.zone) for each in (since, until))
        raise RemitError("bad_request", f"since ({first}) is later than until ({last})")
    return since, until
