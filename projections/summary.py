"""What the views keep about a mission. It comes from clear envelopes alone, and points to anything sealed."""

from msgspec import Struct

from ..events import types as e
from ..events.crypto.commit import Envelope
from ..events.ids import NOTICES, ROOT
from ..events.policy.rights import OWNER, Approvers
from ..events.reading import ATTACHMENT_REFUSED
from ..events.task import ProposalState, QuestionKind
from ..events.values import State

MissionKey = tuple[str, str]
"""Its user and its id."""
Pointer = tuple[int, int]
"""A commit's number in the views, and an event's index in that commit."""

TURNING_POINTS = (
    e.TaskEnded,
    e.TaskRetried,
    e.TaskParked,
    e.GrantLacking,
    e.TaskTakenOver,
    e.BudgetExhausted,
    e.BudgetRaised,
    e.CallProposed,
    e.ProposalDecided,
    e.QuestionAsked,
    e.QuestionAnswered,
    e.OutcomeUnknown,
    e.OutcomeSettled,
    e.ResultArrivedLate,
    e.DamageFound,
    e.MissionErased,
)
"""Events that someone may be waiting for, and so are shown at once."""
ASKING = b'"verdict":"ask"'
"""In the stored bytes of the one `guardrail_ruled` that is a turning point too. Most only say "pass"."""
IGNORED_EVENTS = (
    e.AgentChanged,
    e.TaskReleased,
    e.TaskHandedOver,
    e.TaskQueued,
    e.FollowerNoted,
    e.PeersListed,
    e.PromptWritten,
    e.OutputRefused,
    e.TaskDelegated,
    e.DelegationEnded,
    e.MissionRemoved,
)
"""Events that change no summary. A test checks that every other type has a case below."""

_MOST_UNREAD = 200
_COMMON_AND_QUIET = frozenset({e.ModelRequested, e.CallStarted})
"""Half of all events. They change nothing in a task that has no open question."""

_BUILT_IN_TOOLS: dict[type[e.Event], str] = {
    e.TaskDelegated: "delegate",
    e.DelegationEnded: "delegate",
    e.QuestionAsked: "ask",
    e.QuestionAnswered: "ask",
}


class SummaryPart(Struct, omit_defaults=True, gc=False):
    """Base of the structs that a summary is stored as, in JSON. A change to any needs a new `store.VERSION`."""


class Fault(SummaryPart):
    """Why a task cannot be read further: it is damaged, or in a newer format."""

    code: str
    message: str


class Chain(SummaryPart):
    """How far a task's commits are linked, and how far a signature vouches for them."""

    position: int = 0
    hash: str = ""
    shown_hash: str = ""
    unsigned: list[int] = []
    """The numbers of the commits after `shown_hash`: linked, but with no signature checked yet."""
    fault: Fault | None = None
    """Nothing after it is read."""


class ProposalSummary(SummaryPart):
    """A proposal's state, and where its events are."""

    tool: str
    at: Pointer
    expires: int | None
    approvers: Approvers = OWNER
    state: ProposalState = "pending"
    decided_at: Pointer | None = None


class QuestionSummary(SummaryPart):
    """An open question: who may answer it, and where its event is."""

    kind: QuestionKind
    call: str
    """The call whose result closes it, if any."""
    at: Pointer
    approvers: Approvers = OWNER


class TaskSummary(SummaryPart):
    """What lists and `get` show of one task, without its content."""

    agent: str
    above: tuple[str, ...]
    started_at: Pointer
    claimed: bool = False
    lacks_grant: bool = False
    steps: int = 0
    retries: int = 0
    end: State | None = None
    error: str = ""
    ended_at: Pointer | None = None
    proposals: dict[str, ProposalSummary] = {}
    questions: dict[str, QuestionSummary] = {}
    """The open ones."""
    shortened: tuple[str, ...] = ()
    """The earlier missions of which its prompts hold only a part."""
    left_out: str = ""
    """The latest earlier mission that they do not hold."""
    withheld: bool = False
    first_step: int = 1
    """The first of its own steps that they hold."""
    results_cut: bool = False
    attachments_cut: bool = False
    unread: tuple[Pointer, ...] = ()
    """The failed reads of files, and the requests whose attachments were refused."""
    asks_model: bool = False
    double_writes: tuple[Pointer, ...] = ()
    late: tuple[tuple[str, str], ...] = ()
    """The tool and outcome of each call of its last step that reported back after its end."""
    outage: Pointer | None = None
    """The failed model request after which it waits for its next try."""

    @property
    def state(self) -> State:
        if self.end:
            return self.end
        if self.lacks_grant:
            return "auth_required"
        if self.questions or any(proposal.state == "pending" for proposal in self.proposals.values()):
            return "input_required"
        return "working" if self.claimed else "submitted"


class Summary(SummaryPart):
    """One mission as the views store it: its tasks, its totals, and how far its commits are checked."""

    user: str
    id: str
    chains: dict[str, Chain] = {}
    tasks: dict[str, TaskSummary] = {}
    agent: str = ""
    conversation: str = ""
    trace_id: str = ""
    origin: tuple[str, str, int] | None = None
    """Of a fork: the mission, task and step that it goes on from."""
    created: int = 0
    """The clock of its first commit, or where that is damaged, the broker's time of its first message."""
    updated: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    charged: int = 0
    cost: int = 0
    notices: dict[str, Fault] = {}
    """By task, the damage that a worker reported."""
    first_closed: dict[str, int] = {}
    """For "proposal" and "question", the clock at which the first of them ceased to wait."""
    inboxes: tuple[str, ...] = ()
    """Where it is filed, so that the index is touched only when this changes."""
    erased: tuple[str, int] | None = None
    """By whom, and at what clock."""
    removal: str = ""
    """Once it has a tombstone, "begun" or "done". Nothing else is kept of it then."""

    @property
    def is_settled(self) -> bool:
        return not any(chain.unsigned for chain in self.chains.values())

    @property
    def faults(self) -> dict[str, Fault]:
        found = self.notices | {task: chain.fault for task, chain in self.chains.items() if chain.fault}
        return dict(sorted(found.items()))

    @property
    def damage(self) -> Fault | None:
        return next((fault for fault in self.faults.values() if fault.code == "damaged"), None)

    @property
    def state(self) -> State | None:
        """The mission's state, or None while there is nothing to show."""
        if self.damage:
            return "failed"
        if (root := self.tasks.get(ROOT)) is None:
            return "submitted" if self.faults else None
        if not (root.end or root.lacks_grant) and any(task.state == "input_required" for task in self.tasks.values()):
            return "input_required"
        return root.state

    def show(self, number: int, envelope: Envelope, events: tuple[e.Event, ...]) -> None:
        """Apply a commit that a signature vouches for."""
        self.updated = max(self.updated, envelope.clock)
        if envelope.task == NOTICES:
            self.agent = self.agent or envelope.agent
        for index, event in enumerate(events):
            if type(event) in _COMMON_AND_QUIET and (task := self.tasks.get(envelope.task)) and not task.questions:
                continue
            if isinstance(event, e.TaskStarted):
                self.tasks[envelope.task] = TaskSummary(event.agent, event.chain, (number, index))
                if envelope.task == ROOT:
                    self.created = envelope.clock
                    self.agent, self.conversation, self.trace_id = event.agent, event.conversation, event.trace[3:35]
            elif isinstance(event, e.DamageFound):
                self.notices.setdefault(event.task, Fault("damaged", _worded(event)))
            elif isinstance(event, e.MissionErased):
                self.erased = (envelope.actor.id, envelope.clock)
            elif task := self.tasks.get(envelope.task):
                was_open = task.questions and [id for id, each in task.questions.items() if each.kind != "budget"]
                self._evolve(task, event, (number, index))
                if isinstance(event, e.ProposalDecided):
                    self._closed("proposal", envelope.clock)
                elif was_open and (task.end or not all(id in task.questions for id in was_open)):
                    self._closed("question", envelope.clock)

    def _closed(self, kind: str, clock: int) -> None:
        self.first_closed[kind] = min(clock, self.first_closed.get(kind, clock))

    def _evolve(self, task: TaskSummary, event: e.Event, at: Pointer) -> None:
        if task.end or task.questions:
            _note_call(task, event)
        match event:
            case e.ModelRequested() | e.CallStarted():  # The commonest skip all cases.
                pass
            case e.CallFinished():
                task.results_cut |= event.excerpt and task.asks_model
                task.unread += (at,) * (event.unread and len(task.unread) < _MOST_UNREAD)
            case e.ModelReplied():
                task.steps, task.asks_model = event.step, True
                self.input_tokens += event.usage.input_tokens
                self.output_tokens += event.usage.output_tokens
                self.cost += event.cost
            case e.CallsPlanned():
                task.steps = event.step
            case e.TaskForked():  # Its copied steps may have failed to read a file.
                task.steps, task.unread = event.step, (at,)
                self.origin = (event.origin, event.origin_task, event.step)
            case e.TaskClaimed():
                task.claimed = True
            case e.TaskEnded():
                task.end, task.error, task.ended_at = event.state, event.error, at
                task.late = ()
                task.outage = None
            case e.ModelFailed():
                task.outage = at if event.retry_at else None
                task.unread += (at,) * (event.error == ATTACHMENT_REFUSED and len(task.unread) < _MOST_UNREAD)
                self.charged += event.charged
                self.cost += event.cost
            case e.UsageReported():
                self.charged += event.tokens
            case e.ResultArrivedLate() if event.despite:
                task.double_writes += (at,)
            case e.TaskRetried():
                task.end, task.error, task.ended_at, task.retries = None, "", None, event.retry
            case e.HistoryRecalled():
                task.shortened = tuple(dict.fromkeys(each.mission for each in event.tasks if each.cut or each.brief))
                task.left_out, task.withheld = event.left_out, event.withheld
            case e.HistoryShortened():
                task.first_step = event.first_step
                task.results_cut |= event.result_chars is not None
                task.attachments_cut |= event.text_only
            case _:
                self._evolve_waiting(task, event, at)

    def _evolve_waiting(self, task: TaskSummary, event: e.Event, at: Pointer) -> None:
        match event:
            case e.TaskDequeued():
                task.outage = None
            case e.GrantLacking():
                task.lacks_grant = True
            case e.TaskTakenOver():
                task.lacks_grant, task.started_at = False, at if event.limits else task.started_at
            case e.GuardrailRuled() if event.question:
                task.questions[event.question] = QuestionSummary("guardrail", "", at, event.approvers)
            case e.BudgetExhausted() | e.TaskParked():
                kind = "parked" if isinstance(event, e.TaskParked) else "budget"
                task.questions[event.question] = QuestionSummary(kind, "", at)
            case e.CallProposed():
                task.proposals[event.proposal] = ProposalSummary(event.tool, at, event.expires, event.approvers)
            case e.ProposalDecided() if proposal := task.proposals.get(event.proposal):
                proposal.state, proposal.decided_at = event.state, at
            case e.QuestionAsked():
                task.questions[event.question] = QuestionSummary("question", event.call, at)
            case e.OutcomeUnknown():
                task.questions[event.question] = QuestionSummary("outcome_unknown", event.call, at)
            case e.QuestionAnswered() | e.OutcomeSettled() | e.BudgetRaised():
                task.questions.pop(event.question, None)
            case _:
                pass


def _worded(found: e.DamageFound) -> str:
    place = f"task {found.task} is damaged at position {found.position}: "
    return place + found.message.removeprefix(place)


def tool_of(event: e.Event) -> str:
    """Return the tool that an event is about, or ""."""
    return _BUILT_IN_TOOLS.get(type(event)) or getattr(event, "tool", "")


def _note_call(task: TaskSummary, event: e.Event) -> None:
    """Keep the outcome of a write that outlasted its task, and close the questions about a call that has moved on."""
    if task.end and isinstance(event, e.CallFinished | e.ResultArrivedLate) and event.attempt:
        task.late += ((event.tool, event.outcome),) * event.call.startswith(f"{task.steps}.")
    if isinstance(event, e.CallStarted | e.CallFinished | e.CallProposed | e.OutcomeUnknown):
        task.questions = {id: open for id, open in task.questions.items() if open.call != event.call}
