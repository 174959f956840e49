"""The state of one task. It is never stored: `fold.py` derives it from the events."""

from typing import Literal

from msgspec import Struct

from ..base.json import Json
from .content import Arguments, CallResult, Peer, Timing
from .ids import Actor, TaskId, agent_actor
from .policy.rights import OWNER, Approvers, Scope
from .sources import Source
from .types import HistoryRecalled, ModelRequested, Outcome, TaskDelegated, TaskEnded, TaskQueued, TaskStarted
from .values import Effect, FileRef, Limits, Reply, State, ToolCall, TopUp, Usage
from .written import WrittenPrompt

CallStatus = Literal["new", "proposed", "approved", "asked", "running", "unknown", "delegated", "finished"]
QuestionKind = Literal["question", "outcome_unknown", "guardrail", "budget", "parked"]
ProposalState = Literal["pending", "approved", "rejected", "expired", "voided"]


class Lease(Struct, frozen=True):
    """A worker's right to run a task. It is one delivery of the task's work message."""

    worker: str
    sequence: int
    delivery: int


class Call(Struct, frozen=True):
    """One call that a step asked for, and how far it has come."""

    id: str
    tool: str
    request: ToolCall
    status: CallStatus = "new"
    arguments: Json | None = None
    """What a person saw or edited. Once set, these run and the model's own do not."""
    approval: Approvers | None = None
    """Once approved: who could have given that approval."""
    note: str = ""
    """What the approver changed or said, for the model."""
    effect: Effect = "read"
    attempt: int = 0
    started_at: int = 0
    outcome: Outcome = "ok"
    result: CallResult = CallResult()
    timing: Timing = Timing()
    took_effect_in_origin: bool = False
    needs_approval: bool = False
    is_inline: bool = False


class Step(Struct, frozen=True):
    """One reply of a model or plan of a planner, and what came of it."""

    number: int
    reply: Reply
    finish: str
    calls: tuple[Call, ...]
    tokens: int
    """An estimate of its share of a prompt."""
    correction: str | None = None
    """Why its answer was refused."""
    untrusted: bool = False
    """Whether the model had seen untrusted content when it wrote this reply."""
    prompt: WrittenPrompt | None = None
    """Where an agent's code wrote it. Only then is `usage` kept."""
    usage: Usage | None = None


class Proposal(Struct, frozen=True):
    """A call that needs a person's approval, and what was decided."""

    id: str
    call: str
    tool: str
    content: Arguments
    expires: int | None
    approvers: Approvers
    state: ProposalState = "pending"
    """While its task is ended, a pending one counts as voided."""
    edited: bool = False
    """Whether it was approved with other arguments than those proposed."""
    since: int = 0


class Question(Struct, frozen=True):
    """Something that a task asks of a person, and the answer."""

    id: str
    call: str
    kind: QuestionKind
    text: str
    approvers: Approvers = OWNER
    open: bool = True
    answer: str | None = None
    choices: tuple[str, ...] = ()
    form: Json | None = None
    since: int = 0


class Task(Struct, frozen=True):
    """One agent's work on one objective, as its events so far leave it."""

    id: TaskId
    start: TaskStarted
    started_at: int
    """Like every time here: microseconds since 1970."""
    limits: Limits
    """With all top-ups."""
    began_at: int
    """Its start, or its last retry."""
    end: TaskEnded | None = None
    retries: int = 0
    untrusted: bool = False

    lease: Lease | None = None
    round: int = 0
    """How often it was released. A work message counts only in the round it was sent for."""
    takeovers: int = 0
    """How often it was taken from a worker since a model or a tool last gave it a result."""
    version: str = ""
    """Of the agent's definition at the last claim; empty until the first."""

    grant: str = ""
    """Of a root, while its mission is with a named worker."""
    lacks_grant: bool = False

    queued: TaskQueued | None = None
    followers: frozenset[str] = frozenset()
    recalled: HistoryRecalled | None = None
    successor: str = ""
    """The child that it handed the conversation to."""

    peers: tuple[Peer, ...] = ()
    successors: tuple[Peer, ...] = ()
    rights: tuple[Scope, ...] = ()
    """As of its last claim. They choose the tools to offer; each call is checked against today's."""
    request: ModelRequested | None = None
    """The model call in flight."""
    requested_at: int = 0
    retry_at: int = 0
    """While it waits out an outage, when it asks the model again."""
    outage_since: int = 0
    current_step: Step | None = None
    history: tuple[Step, ...] = ()
    """The steps before `current_step` that prompts still include."""
    opened: Step | None = None
    """Step 0, once it is no longer `current_step`. It is never left out of a prompt."""
    notes: Json | None = None
    """A planner's, from its last step."""
    engages: bool = False
    by_code: bool = False
    """Its agent's own code asks the model and makes the calls. It then keeps all its steps."""
    prompt: WrittenPrompt | None = None
    """The last one that the code wrote, with its system text and tools filled in."""
    prompted: int = 0
    """The step that this prompt is for."""
    values: Json = {}
    """A workflow's state."""
    tool_state: Json = {}
    """What tools have as `context.state`."""
    given: frozenset[str] = frozenset()
    """The addresses that a planner's earlier steps gave, since it keeps no history."""
    window: int | None = None
    corrections: int = 0
    citations_refused: bool = False
    sources: dict[str, Source] = {}
    """By address."""
    screened: int = 0
    """The last step whose prompt the guardrails have seen."""
    opening: str | None = None
    """The first message, where a guardrail has redacted it."""
    files: dict[str, FileRef] = {}
    artifacts: dict[str, FileRef] = {}
    cut: dict[str, FileRef | str] = {}
    """By name, the whole of each result that was cut, and in which the model may read on."""

    proposals: dict[str, Proposal] = {}
    questions: dict[str, Question] = {}
    holds: frozenset[str] = frozenset()
    """The open questions that stop the whole task, not just one call."""
    unreported: frozenset[tuple[str, int]] = frozenset()
    """Attempts at writes, as (call, attempt), whose tool has not reported back."""

    children: int = 0
    delegations: dict[str, TaskDelegated] = {}
    """By child, those that have not ended."""
    own_tokens: int = 0
    descendant_tokens: int = 0
    descendants: int = 0
    cost: int = 0
    """Its own, and that of its ended descendants."""
    raised: TopUp = TopUp()

    @property
    def agent(self) -> str:
        return self.start.agent

    @property
    def actor(self) -> Actor:
        """Its agent, in the version that last worked on it."""
        return agent_actor(self.agent, self.version)

    @property
    def hop(self) -> int:
        return len(self.start.chain)

    @property
    def trace_id(self) -> str:
        return self.start.trace[3:35]

    @property
    def span_id(self) -> str:
        return self.start.trace[36:52]

    @property
    def steps(self) -> int:
        """How many steps it has made."""
        return self.current_step.number if self.current_step else 0

    @property
    def calls(self) -> tuple[Call, ...]:
        return self.current_step.calls if self.current_step else ()

    def call(self, id: str) -> Call | None:
        """A call of the current step."""
        step, _, number = id.partition(".")
        return self.calls[int(number) - 1] if self.current_step and int(step) == self.steps else None

    def took_effect(self, call: Call) -> bool:
        """Whether it succeeded, or a person settled it as done."""
        verdicts = (
            q.answer for q in reversed(self.questions.values()) if (q.call, q.kind) == (call.id, "outcome_unknown")
        )
        is_vouched = call.outcome == "settled" and (call.took_effect_in_origin or next(verdicts, None) == "done")
        return call.outcome == "ok" or is_vouched

    @property
    def deadline(self) -> int | None:
        return None if self.limits.seconds is None else self.began_at + int(self.limits.seconds * 1e6)

    @property
    def is_over(self) -> bool:
        """Whether it has ended for good. A mission's root that failed can be retried, so it goes on taking results."""
        return self.end is not None and (self.hop > 0 or self.end.state != "failed")

    @property
    def waits_for_person(self) -> bool:
        if self.end or not (self.questions or self.proposals):
            return False
        return any(q.open for q in self.questions.values()) or any(call.status == "proposed" for call in self.calls)

    @property
    def is_parked(self) -> bool:
        return any(self.questions[question].kind == "parked" for question in self.holds)

    @property
    def is_held_by_guardrail(self) -> bool:
        return any(self.questions[question].kind == "guardrail" for question in self.holds)

    @property
    def must_recall(self) -> bool:
        """Whether it has yet to load the earlier tasks of its conversation."""
        follows = self.start.takes_over or bool(self.start.conversation and not self.start.chain)
        return follows and self.recalled is None

    @property
    def needs_worker(self) -> bool:
        """Whether a worker could do anything now, were none holding it."""
        if self.end or self.holds or self.queued or self.retry_at:
            return False
        statuses = {call.status for call in self.calls}
        return statuses <= {"finished"} or bool(statuses & {"new", "approved", "running"})

    @property
    def state(self) -> State:
        if self.end:
            return self.end.state
        if self.lacks_grant:
            return "auth_required"
        if self.waits_for_person:
            return "input_required"
        return "working" if self.version else "submitted"

    @property
    def tokens_used(self) -> int:
        """Spent, reserved or in escrow."""
        escrow = sum(delegation.limits.tokens for delegation in self.delegations.values())
        return self.own_tokens + self.descendant_tokens + escrow + (self.request.reserved if self.request else 0)

    @property
    def cost_used(self) -> int:
        escrow = sum(delegation.limits.cost or 0 for delegation in self.delegations.values())
        return self.cost + escrow + (self.request.cost if self.request else 0)

    @property
    def tasks_used(self) -> int:
        """This task, its ended descendants, and what is in escrow."""
        return 1 + self.descendants + sum(delegation.limits.tasks for delegation in self.delegations.values())

    def affords(self, tokens: int, cost: int) -> bool:
        limits = self.limits
        return self.tokens_used + tokens <= limits.tokens and (
            limits.cost is None or self.cost_used + cost <= limits.cost
        )
