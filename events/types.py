"""The events of a task.

Tags and field names are the stored format. `content` is sealed and every other field is clear, so a
clear field holds only ids, numbers, fixed words and names from the configuration.

A field with a default may be added. Any other change is a new version: keep the old class under its old
tag, and override its `upgraded`.
"""

from typing import Literal, dataclass_transform

from msgspec import Struct

from .content import (
    Arguments,
    Asked,
    Assignment,
    CallResult,
    Decision,
    Outcome,
    Past,
    Peers,
    Plan,
    Replacements,
    Ruling,
    TaskResult,
    Text,
)
from .policy.rights import OWNER, Approvers
from .values import Action, Effect, Limits, Phase, Recalled, Reply, State, TopUp, Usage, Value
from .written import WrittenPrompt

Verdict = Literal["done", "not_done", "run_again"]


@dataclass_transform(frozen_default=True)
class Event(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag_field="type", gc=False):
    """Base of all event types: one fact about a task, which never changes once it is stored."""

    def upgraded(self) -> "Event":
        """Return this event in today's version. It is called on reading; what is stored never changes."""
        return self


def name_of(event: Event) -> str:
    """The stored tag without its version."""
    return _NAMES[type(event)]


# A task's life


class TaskStarted(Event, tag="task_started/1"):
    """The first event of every task: its agent, its limits and its assignment."""

    agent: str
    limits: Limits
    trace: str
    """The W3C traceparent of this task's own span."""
    parent_span: str = ""
    trace_state: str = ""
    chain: tuple[str, ...] = ()
    """The agents above this one, from the root down, each as name@version."""
    conversation: str = ""
    content: Assignment = Assignment()
    untrusted: bool = False
    via: tuple[str, ...] = ()
    """What led to this mission from outside it, each as place/agent."""
    part: str = ""
    """The node of its agent's workflow that this task stands for, or the part that runs tools' inverses."""
    takes_over: bool = False
    """Its parent handed the conversation to it."""


class TaskForked(Event, tag="task_forked/1"):
    """The task goes on after a step of another mission's task. It is in a root's first commit."""

    origin: str
    origin_task: str
    step: int
    content: Past = Past()


class TaskClaimed(Event, tag="task_claimed/1"):
    """A worker took the task's lease, and runs it under this version of its agent."""

    worker: str
    sequence: int
    """With `delivery`, the work message that is the lease."""
    delivery: int
    version: str


class AgentChanged(Event, tag="agent_changed/1"):
    """The task goes on under another definition of its agent."""

    before: str
    after: str


class TaskReleased(Event, tag="task_released/1"):
    """The worker gave up the lease, so the task needs a new work message to go on."""


class TaskEnded(Event, tag="task_ended/1"):
    """The task reached a final state. Only a retry of a failed root undoes that."""

    state: State
    error: str = ""
    """A code; its message is in the content."""
    content: TaskResult = TaskResult()


class TaskRetried(Event, tag="task_retried/1"):
    """A mission's root goes on after it had failed."""

    retry: int


class TaskParked(Event, tag="task_parked/1"):
    """The task starts nothing until a person answers "resume"."""

    question: str
    cause: Literal["crashes", "restored"]
    content: Text = Text()


# Grants


class TaskHandedOver(Event, tag="task_handed_over/1"):
    """From here on, the task's mission runs on a named worker, under a grant."""

    grant: str
    worker: str


class GrantLacking(Event, tag="grant_lacking/1"):
    """The mission waits for its owner's device. Its writer has no key, so the commit has no content."""

    grant: str


class TaskTakenOver(Event, tag="task_taken_over/1"):
    """A device runs the task from here on. With `limits`, it began without content, and this is its assignment."""

    limits: Limits | None = None
    untrusted: bool = False
    content: Assignment = Assignment()


# Conversations


class TaskQueued(Event, tag="task_queued/1"):
    """The task waits for an earlier mission of its conversation to end."""

    behind: str
    until: int
    """When it looks again in any case."""


class TaskDequeued(Event, tag="task_dequeued/1"):
    """The task no longer waits for an earlier mission of its conversation, or for its next try in an outage."""


class FollowerNoted(Event, tag="follower_noted/1"):
    """A later mission waits for this one's end."""

    follower: str


class Inherited(Value):
    """Stands for the last tasks that another task had recalled. They are whole, and not listed again."""

    count: int
    tokens: int
    """Of them all."""
    depth: int
    """Through how many tasks this leads until one lists all of its own."""


class HistoryRecalled(Event, tag="history_recalled/1"):
    """The earlier tasks that prompts begin with, from here on."""

    tasks: tuple[Recalled, ...] = ()
    handed_to: tuple[str, ...] = ()
    """The agents that a follow-up is passed along: each whose own handoff is checked, and the current one."""
    untrusted: bool = False
    content: Replacements = Replacements()
    left_out: str = ""
    """The latest mission for which there was no room. All before it are left out too."""
    withheld: bool = False
    """A guardrail keeps some of it from the model."""
    inherited: Inherited | None = None
    """Only as stored: what comes before the first of `tasks`, as that one had recalled it. Opening puts it in."""
    way: tuple[str, ...] = ()
    """All the agents that lead from this one to the current one, without those that handed back."""
    unshown: Literal["", "pdfs", "all"] = ""
    """Which of their attachments the prompts leave out."""


# Budgets


class BudgetExhausted(Event, tag="budget_exhausted/1"):
    """The task waits for a top-up."""

    question: str
    content: Text = Text()


class BudgetRaised(Event, tag="budget_raised/1"):
    """A person topped up the task's limits. That closes `question`, if one asked for it."""

    by: TopUp
    question: str = ""


class UsageReported(Event, tag="usage_reported/1"):
    """What an outside agent says it used for this task."""

    tokens: int


# Guardrails


class GuardrailRuled(Event, tag="guardrail_ruled/1"):
    """A guardrail gave its verdict on one text or call."""

    guardrail: str
    phase: Phase
    verdict: Action
    step: int
    call: str = ""
    question: str = ""
    """Set where the task now waits for a person. Before a tool, that is a proposal instead."""
    approvers: Approvers = OWNER
    content: Ruling = Ruling()


# The model


class PeersListed(Event, tag="peers_listed/1"):
    """The task looked up the agents that it may delegate or hand off to, so that its prompts can be rebuilt."""

    content: Peers = Peers()


class HistoryShortened(Event, tag="history_shortened/1"):
    """From here on, prompts leave out the steps before `first_step` and cut results at `result_chars`."""

    first_step: int
    window: int
    """The estimated tokens that a prompt had to fit."""
    result_chars: int | None = None
    """Applies to the results recorded so far."""
    text_only: bool = False
    """The images and PDFs of those results are left out."""
    reader: str = ""
    readable: tuple[str, ...] = ()
    """The tool with which the model can read on in a result that this cuts, and the calls for which it may."""


class PromptWritten(Event, tag="prompt_written/1"):
    """An agent's own code wrote the prompt of the next step. The calls in its reply run only if the code makes them."""

    step: int
    content: WrittenPrompt = WrittenPrompt()


class ModelRequested(Event, tag="model_requested/1"):
    """A model is about to be asked. Its tokens and cost are reserved until it replies or fails."""

    step: int
    reserved: int
    model: str = ""
    """The first that will be asked."""
    cost: int = 0
    provider: str = ""


class ModelReplied(Event, tag="model_replied/1"):
    """A model answered one step, with text, calls or both."""

    step: int
    model: str
    provider: str
    finish: str
    usage: Usage
    tools: tuple[str, ...] = ()
    """For each call, the registered name, or "" where the model made one up."""
    content: Reply = Reply()
    cost: int = 0


class ModelFailed(Event, tag="model_failed/1"):
    """A model request ended without a reply."""

    step: int
    error: str
    charged: int
    """A request whose cost is not known, such as one lost in a crash, is charged its reservation."""
    content: Text = Text()
    model: str = ""
    cost: int = 0
    retry_at: int = 0
    """Set where the task waits out an outage, and asks again at this time."""
    provider: str = ""
    """Set where a model replied, and its reply could not be used."""


class OutputRefused(Event, tag="output_refused/1"):
    """The answer broke the output schema, or its citations failed. The content tells the model how."""

    content: Text = Text()
    citations: bool = False


# Calls. `call` is "<step>.<n>", n counted from 1.


class CallsPlanned(Event, tag="calls_planned/1"):
    """A step whose calls code chose, not a model. Step 0 fetches what a model's first message needs."""

    step: int
    tools: tuple[str, ...]
    content: Plan = Plan()
    engages: bool = False
    """Work goes on elsewhere, which must be called off if the task ends early."""
    by_code: bool = False
    """An agent's own code made these calls. With the number of the step before, they follow that step's reply."""


class CallProposed(Event, tag="call_proposed/1"):
    """A call waits for a person's approval."""

    call: str
    tool: str
    proposal: str
    expires: int | None = None
    content: Arguments = Arguments()
    approvers: Approvers = OWNER


class ProposalDecided(Event, tag="proposal_decided/1"):
    """A proposal was approved or rejected, or it expired or was voided."""

    proposal: str
    tool: str
    state: Literal["approved", "rejected", "expired", "voided"]
    content: Decision = Decision()


class QuestionAsked(Event, tag="question_asked/1"):
    """A call waits for a person to answer a question."""

    call: str
    question: str
    content: Asked = Asked()


class QuestionAnswered(Event, tag="question_answered/1"):
    """An open question got its answer."""

    question: str
    content: Text = Text()


class CallStarted(Event, tag="call_started/1"):
    """A tool is about to run. This record of intent is committed first."""

    call: str
    tool: str
    effect: Effect
    attempt: int


class CallFinished(Event, tag="call_finished/1"):
    """The one result that the model gets for this call."""

    call: str
    tool: str
    outcome: Outcome
    attempt: int = 0
    """Set where the result is the tool's own."""
    content: CallResult = CallResult()
    untrusted: bool = False
    excerpt: bool = False
    """The model gets only a part of the result."""
    unread: bool = False
    """A file could not be given to the model. The content says which, and why."""


class OutcomeUnknown(Event, tag="outcome_unknown/1"):
    """A write may or may not have taken effect, so a person is asked."""

    call: str
    tool: str
    question: str
    cause: Literal["interrupted", "timeout"]
    content: Text = Text()


class OutcomeSettled(Event, tag="outcome_settled/1"):
    """A person said whether a write in doubt took effect, or that it is to run again."""

    question: str
    tool: str
    verdict: Verdict
    content: Text = Text()


class ResultArrivedLate(Event, tag="result_arrived_late/1"):
    """A write reported back after its call was settled or its task had ended."""

    call: str
    tool: str
    outcome: Outcome
    attempt: int
    content: CallResult = CallResult()
    despite: Literal["", "not_done", "run_again"] = ""
    """Set where it took effect after a person had said this: a double write."""


# Delegation


class TaskDelegated(Event, tag="task_delegated/1"):
    """The task gave work, and a share of its limits, to a child task."""

    call: str
    child: str
    agent: str
    by: str
    """The delegating agent, as name@version."""
    limits: Limits
    """Held in escrow until the child ends."""
    content: Assignment = Assignment()
    untrusted: bool = False
    part: str = ""
    hands_off: bool = False


class DelegationEnded(Event, tag="delegation_ended/1"):
    """The task learned that a child ended, and what it used."""

    child: str
    state: State
    tokens: int
    """With `tasks`, what the child and its descendants used. The rest of its share returns."""
    tasks: int
    cost: int = 0
    raised: TopUp = TopUp()
    """What people added to the child and its descendants, beyond that share."""


# The mission's notices, a chain of their own beside its tasks


class DamageFound(Event, tag="damage_found/1"):
    """A task's commits failed a check at this position."""

    task: str
    position: int
    message: str
    """Remit's own words, never a part of the damaged commit."""


class MissionErased(Event, tag="mission_erased/1"):
    """The mission is erased, and its key is destroyed next. The envelope says by whom and when."""


class MissionRemoved(Event, tag="mission_removed/1"):
    """A tombstone: alone in its commit, last on the root's chain, and valid without the commits before it."""

    done: bool = False
    """Set once all else of the mission is gone."""


EVENT_TYPES: tuple[type[Event], ...] = tuple(Event.__subclasses__())
_NAMES = {kind: str(kind.__struct_config__.tag).partition("/")[0] for kind in EVENT_TYPES}
