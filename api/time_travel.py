"""The verbs for going back in a mission: its earlier states, forks, and undoing what it wrote."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta

from ..base.json import Json
from .common import ROOT_TASK, CommandKey, LimitsReply, MissionRequest, MissionState, Name, Offset
from .mission_replies import Mission
from .verb import Verb, VerbGroup

StepNumber = Annotated[int, Meta(ge=0)]


class StateRequest(MissionRequest, frozen=True, kw_only=True):
    """A task after the step `at`."""

    at: StepNumber
    task: Name = ROOT_TASK
    offset: Offset = 0


class ForkRequest(MissionRequest, frozen=True, kw_only=True):
    """The step to go on after, and what the fork does differently. `results` replaces results, by call."""

    at: StepNumber
    task: Name = ROOT_TASK
    new_id: Name | None = None
    model: Name = ""
    instructions: str | None = None
    results: Annotated[dict[str, str], Meta(max_length=1024)] = {}
    key: CommandKey | None = None


class CompareRequest(MissionRequest, frozen=True, kw_only=True):
    """`id` is the fork's."""

    offset: Offset = 0


class ForksRequest(MissionRequest, frozen=True, kw_only=True):
    """`id` is the origin's."""

    offset: Offset = 0


class UndoRequest(MissionRequest, frozen=True, kw_only=True):
    """What to undo. `apply` holds tokens from a preview; without any, the request is a preview."""

    task: Name = ROOT_TASK
    step: StepNumber | None = None
    force: bool = False
    apply: tuple[Name, ...] = ()
    offset: Offset | None = None


class PastCallReply(TypedDict):
    """A tool call of an earlier step. `outcome` and `result` are null until it has finished."""

    id: str
    tool: str
    node: str | None
    arguments: Any
    status: str
    outcome: str | None
    result: str | None


class PastStepReply(TypedDict):
    """What a task said and called in an earlier step."""

    step: int
    text: str
    calls: list[PastCallReply]


class PastProposalReply(TypedDict):
    """A proposal that was pending after a step."""

    id: str
    call: str
    tool: str
    arguments: Json | None


class PastQuestionReply(TypedDict):
    """A question that was open after a step."""

    id: str
    kind: str
    text: str


class SpentReply(TypedDict):
    """What a task and the tasks below it used."""

    tokens: int
    cost: float


class BudgetReply(SpentReply):
    """A task's limits, and what it had used of them."""

    limits: LimitsReply
    tasks: int


class TaskAnswerReply(TypedDict):
    """How a task ended."""

    text: str
    data: Any
    error: str | None


class WorkflowStateReply(TypedDict):
    """A workflow's state, and the nodes of its current step."""

    state: Json
    nodes: list[str]


class StateReply(TypedDict):
    """A task as it was after one of its steps."""

    mission: str
    task: str
    agent: str
    step: int
    state: MissionState
    steps: list[PastStepReply]
    budget: BudgetReply
    proposals: list[PastProposalReply]
    questions: list[PastQuestionReply]
    files: list[str]
    workflow: WorkflowStateReply | None
    answer: TaskAnswerReply | None


class ComparedTaskReply(TypedDict):
    """One side of a comparison. `usage` counts from the step that both share."""

    id: str
    task: str
    state: MissionState
    steps: int
    usage: SpentReply
    answer: TaskAnswerReply | None


class ComparedStepReply(TypedDict):
    """One step on both sides. A side that has no such step is null."""

    step: int
    same: bool
    origin: PastStepReply | None
    fork: PastStepReply | None


class ComparisonReply(TypedDict):
    """A fork beside its origin, from the last step that both share."""

    at: int
    origin: ComparedTaskReply
    fork: ComparedTaskReply
    first_difference: int | None
    steps: list[ComparedStepReply]


class ForkReply(TypedDict):
    """A fork that was made of a mission, after this step of this task."""

    id: str
    task: str
    step: int
    state: MissionState
    created: str


class ForkPointReply(TypedDict):
    """The steps of a task after which the caller can fork it, and the models that its running workers know."""

    task: str
    agent: str
    steps: list[int]
    models: list[str]


class ForksReply(TypedDict):
    """A mission's newest 100 forks, and where another can begin."""

    forks: list[ForkReply]
    points: list[ForkPointReply]


class UndoActionReply(TypedDict):
    """Undoing one edit of a `record`, or one call of a `tool`. Send its `token` in `apply` to have it done."""

    task: str
    call: str
    state: Literal["planned", "running", "undone", "already_undone", "kept", "cannot", "failed"]
    token: NotRequired[str]
    reason: NotRequired[str]
    record: NotRequired[str]
    title: NotRequired[Any]
    """The record's first field."""
    taken_back: NotRequired[bool]
    """An earlier undo reversed this. Without it, `already_undone` means that someone deleted the record."""
    changes: NotRequired[list[Json]]
    kept: NotRequired[list[Json]]
    tool: NotRequired[str]
    inverse: NotRequired[str]


class UndoReply(TypedDict):
    """What would be undone, or was, newest first."""

    mission: str
    actions: list[UndoActionReply]


class TimeTravelVerbs(VerbGroup):
    """Earlier states, forks and undo."""

    state = Verb(
        StateRequest,
        StateReply,
        "Show a task as it was after a step.",
        errors=("not_found", "conflict"),
        in_chunks=True,
    )
    fork = Verb(
        ForkRequest,
        Mission,
        "Start a new mission that goes on after a step of another.",
        errors=("not_found", "conflict", "unknown_agent"),
        keyed=True,
    )
    forks = Verb(
        ForksRequest,
        ForksReply,
        "List a mission's forks, and the steps after which it can be forked.",
        errors=("not_found", "conflict"),
        in_chunks=True,
    )
    compare = Verb(
        CompareRequest,
        ComparisonReply,
        "Show a fork beside its origin.",
        errors=("not_found", "conflict"),
        in_chunks=True,
    )
    undo = Verb(UndoRequest, UndoReply, "Preview or undo what a mission wrote.", errors=("not_found", "conflict"))
