"""The verbs for auditors: who did what, what it cost, and what led to a result."""

from typing import cast

from ...api.mission_replies import EventPage
from ...api.reports import (
    AuditRequest,
    ProvenanceReply,
    ProvenanceRequest,
    ReportVerbs,
    UsagePage,
    UsageRequest,
    usage_groups,
)
from ...base.errors import RemitError, suggestion
from ...base.text import quoted
from ...events.ids import checked_id
from ...events.types import EVENT_TYPES
from ...projections.replies import clock_of
from ...projections.spending import SpendingFilter
from .binding import handles
from .caller import Caller
from .report_filters import actor_filter, owners, span

_EVENT_NAMES = {str(kind.__struct_config__.tag).partition("/")[0] for kind in EVENT_TYPES}


@handles(ReportVerbs.audit)
async def audit(caller: Caller, request: AuditRequest) -> EventPage:
    since, until = span(caller, request)
    if request.type and request.type not in _EVENT_NAMES:
        hint = suggestion(request.type, _EVENT_NAMES)
        raise RemitError("bad_request", f"type: {quoted(request.type)} is no event type; {hint}")
    actor, actor_users = actor_filter(caller, request.actor)
    events, next = await caller.views.audit(
        owners(caller, request),
        actor=actor,
        actor_users=actor_users,
        agent=request.agent,
        tool=request.tool,
        mission=request.mission and checked_id(request.mission, "mission"),
        type=request.type,
        since=since,
        until=until,
        order=request.order,
        limit=request.limit,
        after=request.after,
    )
    return {"events": events, "next": next}


@handles(ReportVerbs.usage)
async def usage(caller: Caller, request: UsageRequest) -> UsagePage:
    users, by = owners(caller, request), usage_groups(request.by)
    wanted = SpendingFilter(
        by, users, request.agent, request.model, *map(clock_of, span(caller, request)), zone=caller.zone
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
