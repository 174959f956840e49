"""The verbs for schedules, which start missions at set times or on a trigger."""

from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta

from ..base.json import Json
from .common import CommandKey, Name, PageRequest, Request, RequestedLimits
from .verb import Verb, VerbGroup

ScheduleId = Annotated[str, Meta(max_length=64)]
Words = Annotated[str, Meta(max_length=200)]
End = Literal["completed", "failed", "canceled", "rejected"]
Overlap = Literal["skip", "queue", "allow"]
Missed = Literal["skip", "once", "all"]
Signature = Literal["standard", "github", "stripe", "slack"]


class ScheduleRequest(Request, frozen=True):
    """A request about one schedule."""

    id: ScheduleId


class ScheduleRunRequest(ScheduleRequest, frozen=True, kw_only=True):
    """The schedule to run once, out of turn."""

    key: CommandKey | None = None


class ScheduleFieldsRequest(ScheduleRequest, frozen=True, kw_only=True):
    """The fields that adding and editing a schedule share."""

    title: Name | None = None
    inputs: Json | None = None
    limits: RequestedLimits | None = None
    at: Words | None = None
    every: Words | None = None
    daily: Words | None = None
    weekly: Words | None = None
    cron: Words | None = None
    zone: Words | None = None
    subject: Name | None = None
    webhook: bool = False
    signature: Signature | None = None
    secret: Words | None = None
    after_mission: Name | None = None
    after_agent: Name | None = None
    after_schedule: ScheduleId | None = None
    states: Annotated[tuple[End, ...], Meta(min_length=1)] | None = None
    overlap: Overlap | None = None
    key: CommandKey | None = None


class ScheduleAddRequest(ScheduleFieldsRequest, frozen=True, kw_only=True):
    """A mission to start, and exactly one key that says when: a time, `subject`, `webhook` or one of `after_*`."""

    agent: Name
    objective: str
    missed: Missed = "once"


class ScheduleEditRequest(ScheduleFieldsRequest, frozen=True, kw_only=True):
    """What to change. What is left out stays, and an empty `title`, `inputs` or `limits` removes that field."""

    agent: Name | None = None
    objective: str | None = None
    missed: Missed | None = None


class TriggerReply(TypedDict):
    """When a schedule runs. Which other keys it has depends on `type`."""

    type: Literal["once", "every", "cron", "subject", "webhook", "end"]
    at: NotRequired[str]
    seconds: NotRequired[int]
    expression: NotRequired[str]
    subject: NotRequired[str]
    path: NotRequired[str]
    signature: NotRequired[Signature]
    states: NotRequired[list[End]]
    mission: NotRequired[str]
    agent: NotRequired[str]
    schedule: NotRequired[str]


class BriefScheduleReply(TypedDict):
    """A schedule without its objective and history. `next` holds its next times, and `last` the latest outcome."""

    schedule: str
    owner: str
    agent: str
    title: str
    trigger: TriggerReply
    when: str
    """The trigger in English words."""
    zone: str
    state: Literal["active", "paused", "finished"]
    paused_by: Literal["owner", "failures"] | None
    failures: int
    next: list[str]
    last: str | None
    cursor: NotRequired[str]
    """Only in a page."""


class ScheduleRunReply(TypedDict):
    """One run of a schedule, or `count` times in a row that were skipped."""

    slot: str
    at: str
    outcome: str
    reason: str | None
    count: int
    mission: str | None


class ChangedFieldReply(TypedDict):
    """One field before and after an edit, as text. A long one is cut to where the two begin to differ."""

    field: str
    before: str
    after: str


class ScheduleChangeReply(TypedDict):
    """One edit of a schedule by its owner."""

    at: str
    fields: list[ChangedFieldReply]


class ScheduleReply(BriefScheduleReply):
    """A whole schedule, with its latest runs and changes first."""

    objective: str
    inputs: Json | None
    limits: RequestedLimits | None
    overlap: Overlap
    missed: Missed
    runner: str
    history: list[ScheduleRunReply]
    changes: list[ScheduleChangeReply]


class AddedScheduleReply(ScheduleReply):
    """A new or edited schedule. One that has just been given a webhook has its `secret`, which no other reply shows."""

    secret: NotRequired[str]


class StartedScheduleReply(ScheduleReply):
    """A schedule, with the id of the mission that its new run will have."""

    mission: str


class RemovedScheduleReply(TypedDict):
    """All that is left to say of a schedule that was removed."""

    schedule: str
    owner: str
    state: Literal["removed"]


class SchedulePage(TypedDict):
    """Schedules, by id."""

    schedules: list[BriefScheduleReply]
    next: str | None


class ScheduleVerbs(VerbGroup):
    """Schedules. Only its owner changes one; whoever audits them may read it."""

    schedule_add = Verb(
        ScheduleAddRequest, AddedScheduleReply, "Add a schedule.", errors=("not_found", "conflict"), keyed=True
    )
    schedule_edit = Verb(
        ScheduleEditRequest, AddedScheduleReply, "Change a schedule.", errors=("not_found", "conflict"), keyed=True
    )
    schedule_list = Verb(PageRequest, SchedulePage, "List a user's schedules.", paged="schedules")
    schedule_get = Verb(ScheduleRequest, ScheduleReply, "Show a schedule and its runs.", errors=("not_found",))
    schedule_pause = Verb(ScheduleRequest, ScheduleReply, "Pause a schedule.", errors=("not_found", "conflict"))
    schedule_resume = Verb(ScheduleRequest, ScheduleReply, "Resume a schedule.", errors=("not_found", "conflict"))
    schedule_run = Verb(
        ScheduleRunRequest, StartedScheduleReply, "Run a schedule now.", errors=("not_found", "conflict"), keyed=True
    )
    schedule_remove = Verb(ScheduleRequest, RemovedScheduleReply, "Remove a schedule.", errors=("not_found",))
