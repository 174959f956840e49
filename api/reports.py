"""The verbs for auditors: who did what, what it cost, and what led to a result."""

from collections.abc import Iterable
from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta

from ..base.json import Json
from .common import ROOT_TASK, ActorReply, Limit, MissionRequest, MissionState, Name, Offset, PageRequest
from .mission_replies import DoubleWriteReply, EventPage
from .verb import Verb, VerbGroup

UsageGroup = Literal["day", "user", "agent", "model", "mission"]


def usage_groups(by: Iterable[str]) -> tuple[str, ...]:
    """Return what a report is grouped by. Two users can give a mission the same id, so `mission` brings `user`."""
    groups = [*by]
    return tuple(dict.fromkeys(groups + ["user"] * ("mission" in groups)))


class ReportRequest(PageRequest, frozen=True, kw_only=True):
    """What a report covers. Without `owner` or `user`, that is the caller and everyone they audit."""

    user: Name | None = None
    """An id or a name, in any letter case."""
    agent: Name | None = None
    since: str | float | None = None
    until: str | float | None = None
    through: str | float | None = None
    """In place of `until`: the last day, which counts in full."""


class AuditRequest(ReportRequest, frozen=True, kw_only=True):
    """Which events to list. Each key that is given narrows the list."""

    limit: Limit = 100
    actor: Name | None = None
    tool: Name | None = None
    mission: Name | None = None
    type: Name | None = None
    order: Literal["oldest", "newest"] = "oldest"
    """Which events come first."""


class UsageRequest(ReportRequest, frozen=True, kw_only=True):
    """Which spending to sum up, and what to group it `by`."""

    limit: Limit = 1000
    by: Annotated[tuple[UsageGroup, ...], Meta(min_length=1)] = ("day", "user", "agent", "model")
    model: Name | None = None


class ProvenanceRequest(MissionRequest, frozen=True, kw_only=True):
    """The task whose result is to be explained."""

    task: Name = ROOT_TASK
    cost: bool = False
    """Also list what each step cost, as `steps`."""
    offset: Offset | None = None


class UsageReply(TypedDict):
    """What one group spent. Of `day`, `user`, `agent`, `model` and `mission`, it has those that it is grouped by."""

    day: NotRequired[str]
    user: NotRequired[str]
    agent: NotRequired[str]
    model: NotRequired[str]
    mission: NotRequired[str]
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    lost_tokens: int
    tokens: int
    cost: float
    cursor: str


class UsagePage(TypedDict):
    """Groups of spending, in the order of `by`."""

    usage: list[UsageReply]
    next: str | None


class ProvenanceAgent(TypedDict):
    """One version of an agent, and the tasks that it ran."""

    agent: str
    version: str
    tasks: list[str]


class ProvenanceModel(TypedDict):
    """One agent's calls to one model."""

    agent: str
    model: str
    calls: int
    failed: int
    tokens: int
    cost: float


class ProvenanceTool(TypedDict):
    """How many of one agent's calls to one tool had each outcome."""

    agent: str
    tool: str
    outcomes: dict[str, int]


class ProvenanceVerdict(TypedDict):
    """A guardrail's verdict other than `pass`."""

    task: str
    step: int
    verdict: str
    reason: str | None


class ProvenanceGuardrail(TypedDict):
    """How one guardrail ruled in one phase."""

    guardrail: str
    phase: str
    passed: int
    verdicts: list[ProvenanceVerdict]


class ProvenanceDecision(TypedDict):
    """An approval, rejection, expiry, answer, top-up, retry or cancel."""

    time: str
    task: str
    by: ActorReply
    tool: str | None
    decision: str
    item: str | None
    amount: NotRequired[Json]
    feedback: NotRequired[str | None]
    arguments: NotRequired[Json | None]
    text: NotRequired[str | None]


class ResultSizeReply(TypedDict):
    """About how many tokens a call's result added to each later prompt of its task."""

    call: str
    tool: str
    tokens: int


class StepCostReply(TypedDict):
    """What one model request used and cost, and the largest results of the calls that it asked for."""

    task: str
    agent: str
    step: int
    model: str
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    output_tokens: int
    lost_tokens: int
    cached_share: float
    cost: float
    estimated: bool
    error: str | None
    largest_results: list[ResultSizeReply]


class ProvenanceReply(TypedDict):
    """All that could have shaped a task's result."""

    mission: str
    user: str
    task: str
    agent: str
    state: MissionState
    requested_by: ActorReply | None
    agents: list[ProvenanceAgent]
    models: list[ProvenanceModel]
    tools: list[ProvenanceTool]
    guardrails: list[ProvenanceGuardrail]
    decisions: list[ProvenanceDecision]
    double_writes: list[DoubleWriteReply]
    steps: NotRequired[list[StepCostReply]]


class ReportVerbs(VerbGroup):
    """The audit trail, spending and provenance."""

    audit = Verb(AuditRequest, EventPage, "Search the events of all missions that the caller may read.", paged="events")
    usage = Verb(UsageRequest, UsagePage, "Sum up tokens and cost.", paged="usage")
    provenance = Verb(ProvenanceRequest, ProvenanceReply, "Show what led to a task's result.", errors=("not_found",))
