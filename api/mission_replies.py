"""A mission as the API shows it, with its tasks, proposals, questions and events."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from ..base.json import Json
from .common import ActorReply, ErrorReply, MissionState


class ApproversReply(TypedDict):
    """Who may decide a proposal or answer a question."""

    who: list[str]
    owner: bool


class FieldChangeReply(TypedDict):
    """One field of a record that a proposal would set. Only the record's owner is shown `before`."""

    before: NotRequired[Any]
    after: Any


class RecordChangeReply(TypedDict):
    """What a proposal would change in a record, as the record is now."""

    record: str
    action: str
    fields: dict[str, FieldChangeReply]
    title: NotRequired[Any]
    note: NotRequired[str]
    overtaken: NotRequired[list[str]]


class ProposalDecisionReply(TypedDict):
    """Who approved or rejected a proposal, and when. If they edited it, `proposed` has the agent's arguments."""

    by: ActorReply
    at: str
    proposed: NotRequired[Json | None]


class ProposalReply(TypedDict):
    """A tool call that needs a person's approval. `yours` says whether the caller may decide it."""

    id: str
    task: str
    agent: str
    chain: list[str]
    tool: str
    arguments: Json | None
    rationale: str
    reason: str
    approvers: ApproversReply
    state: Literal["pending", "approved", "rejected", "expired", "voided"]
    expires: str | None
    later: bool
    yours: bool
    asked: str
    sealed: NotRequired[Literal[True]]
    decision: NotRequired[ProposalDecisionReply]
    change: NotRequired[RecordChangeReply]


class QuestionReply(TypedDict):
    """An open question to a person. One of kind `guardrail` also has `phase` and `call`, and may have `held`."""

    id: str
    task: str
    agent: str
    chain: list[str]
    kind: str
    text: str
    choices: list[str]
    later: bool
    approvers: ApproversReply | None
    yours: bool
    asked: str
    sealed: NotRequired[Literal[True]]
    phase: NotRequired[str]
    call: NotRequired[str | None]
    held: NotRequired[str | None]


class TaskReply(TypedDict):
    """One agent's part of a mission."""

    id: str
    agent: str
    parent: str | None
    hop: int
    state: MissionState
    objective: str
    steps: int
    error: ErrorReply | None


class ArtifactReply(TypedDict):
    """A file that a mission made. The verb `file` gives its content."""

    name: str
    media_type: str
    size: int


class CitationReply(TypedDict):
    """A source that an answer cites, and whether its quotations were found in it."""

    url: str
    retrieved: bool
    title: str
    quotations: list[str]
    unverified: list[str]
    seen_by: str
    snippet: bool
    unreadable: bool
    verified: bool


class ResultReply(TypedDict):
    """A mission's answer. A `partial` one is what it had when it failed or was canceled."""

    text: str
    data: Any
    artifacts: list[ArtifactReply]
    truncated: bool
    partial: bool
    citations: list[CitationReply]


class MissionUsageReply(TypedDict):
    """What all tasks of a mission have used."""

    tokens: int
    input_tokens: int
    output_tokens: int
    cost: float


class LeftOutReply(TypedDict):
    """Something that a task's model was not sent."""

    task: str
    kind: str
    message: str


class OutageReply(TypedDict):
    """Why a task waits for its model, and when it asks again."""

    task: str
    code: str
    message: str
    next_try: str


class DoubleWriteReply(TypedDict):
    """A call that took effect although a person had answered `run_again` or `not_done`."""

    time: str
    task: str
    call: str
    tool: str
    despite: str
    message: str


class ForkOriginReply(TypedDict):
    """The mission, task and step that a fork goes on from."""

    id: str
    task: str
    step: int


class ErasedReply(TypedDict):
    """Who erased a mission's content, and when."""

    by: str
    at: str


class Mission(TypedDict):
    """A mission, as its owner and their auditors see it. Anyone else gets a `RestrictedMission`."""

    id: str
    agent: str
    user: str
    state: MissionState
    title: str
    objective: str
    conversation: str | None
    forked_from: NotRequired[ForkOriginReply]
    erased: NotRequired[ErasedReply]
    trace_id: str
    created: str
    updated: str
    usage: MissionUsageReply
    retries: int
    result: ResultReply | None
    error: ErrorReply | None
    left_out: list[LeftOutReply]
    outages: NotRequired[list[OutageReply]]
    tasks: list[TaskReply]
    proposals: list[ProposalReply]
    questions: list[QuestionReply]
    double_writes: list[DoubleWriteReply]
    cursor: NotRequired[str]
    """Only in a page."""


class RestrictedMission(TypedDict):
    """Another user's mission, for a caller who may decide something in it but may not read it."""

    id: str
    agent: str
    user: str
    state: MissionState
    proposals: list[ProposalReply]
    questions: list[QuestionReply]
    restricted: Literal[True]


class EventReply(TypedDict, extra_items=Any):
    """One event of the journal. It also has the fields of its `type`. `content` is null where it cannot be opened."""

    time: str
    user: str
    mission: str
    task: str
    position: int
    type: str
    actor: ActorReply
    agent: str
    hop: int
    trace_id: str
    content: Json | None
    cursor: str


class EventPage(TypedDict):
    """Events, in the order that was asked for."""

    events: list[EventReply]
    next: str | None
