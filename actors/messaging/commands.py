"""The commands that a task takes, as they are stored in mailboxes. Tags and field names are a stored format.

Each one's `decide` is pure, and adds nothing when its work is already done, so a redelivery is harmless. It raises
RemitError where a person should hear why their command has no effect.
"""

from collections.abc import Sequence
from typing import Literal, cast, dataclass_transform

from msgspec import Struct
from msgspec.structs import replace

from ...base.errors import RemitError, suggestion
from ...events import types as e
from ...events.change import Change
from ...events.content import CallResult, Decision, TaskResult, Text
from ...events.ids import Actor
from ...events.task import Call, Question, Task
from ...events.tool_state import StateChange
from ...events.values import State, TopUp
from ...tools.forms import directions, read_form
from ..decisions.citations import as_sources
from ..decisions.guardrails import record
from ..decisions.outcomes import block_task, end_if_overdue, end_task, finish_call, settle_call
from ..decisions.repeats import require_repeat
from ..decisions.tool_state import with_fitting_state

FILES_NOTE = "[Files: "
"""Begins the last line of a child's result, if it made any."""


@dataclass_transform(frozen_default=True)
class Command(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag_field="type"):
    """A request to change one task. Its `decide` adds the events that follow from it."""

    actor: Actor

    def decide(self, change: Change) -> None:
        raise NotImplementedError


class Start(Command, tag="start/1"):
    """Begins a task. With `rejection` it ends at once, and `inherited` is what it takes over, as a fork does."""

    start: e.TaskStarted
    rejection: e.TaskEnded | None = None
    inherited: tuple[e.TaskForked | e.HistoryRecalled | e.TaskHandedOver, ...] = ()

    def decide(self, change: Change) -> None:
        if change.after is None:
            change.add(self.start, *self.inherited, *filter(None, [self.rejection]))
        else:
            require_repeat(change.after, self.start)


class Stop(Command, tag="stop/1"):
    """Ends a task early, as canceled unless `state` says otherwise."""

    message: str
    state: State = "canceled"
    error: str = "canceled"
    start: e.TaskStarted | None = None
    """For a child that may not exist yet. It is then born ended, so its Start comes too late."""

    def decide(self, change: Change) -> None:
        if change.after is None and self.start:
            change.add(self.start)
        if not _existing(change).end:
            end_task(change, self.state, self.error, self.message)


class ChildEnded(Command, tag="child_ended/1"):
    """Tells a parent how a delegated task ended, and what it used."""

    ended: e.DelegationEnded
    error: str
    result: TaskResult
    untrusted: bool = False
    state: StateChange | None = None

    def decide(self, change: Change) -> None:
        task = _existing(change)
        if (delegation := task.delegations.get(self.ended.child)) is None:
            return
        change.add(self.ended)
        if not task.is_over and (call := task.call(delegation.call)):
            outcome = "ok" if self.ended.state == "completed" else "error"
            result = CallResult(
                self._text(delegation.agent),
                files=self.result.artifacts,
                sources=tuple(as_sources(self.result.citations)),
                state=self.state,
            )
            finish_call(change, call, *with_fitting_state(task, call, outcome, result), untrusted=self.untrusted)
            if self.ended.child == task.successor and not task.end:
                answer = replace(self.result, artifacts=tuple(change.task.artifacts.values()))
                change.add(e.TaskEnded(self.ended.state, self.error, answer))

    def _text(self, agent: str) -> str:
        result, lines = self.result, []
        if self.ended.state != "completed":
            lines.append(f"The task given to {agent} ended as {self.ended.state} ({self.error}): {result.error}")
        if result.text:
            lines.append(f"Its last words: {result.text}" if lines else result.text)
        if result.truncated:
            lines.append("[This answer was cut off at the model's output limit.]")
        if result.artifacts:
            lines.append(f"{FILES_NOTE}{', '.join(file.name for file in result.artifacts)}]")
        return "\n".join(lines)


class ToolReported(Command, tag="tool_reported/1"):
    """Records the result of one attempt at a tool call, even if the task has gone on without it."""

    call: str
    tool: str
    attempt: int
    outcome: e.Outcome
    result: CallResult
    untrusted: bool = False
    rulings: tuple[e.GuardrailRuled, ...] = ()

    def decide(self, change: Change) -> None:
        task = _existing(change)
        call = None if task.is_over else task.call(self.call)
        # "proposed" and "approved" here mean "run again", which the result has overtaken.
        if call and call.attempt == self.attempt and call.status in ("running", "unknown", "proposed", "approved"):
            for proposal in task.proposals.values():
                if proposal.call == call.id and proposal.state == "pending":
                    change.add(e.ProposalDecided(proposal.id, proposal.tool, "voided"))
            outcome, result = with_fitting_state(task, call, self.outcome, self.result)
            finish_call(change, call, outcome, result, self.attempt, untrusted=self.untrusted)
            record(change, self.rulings)
        elif (self.call, self.attempt) in task.unreported:
            despite = self._despite(task)
            change.add(e.ResultArrivedLate(self.call, self.tool, self.outcome, self.attempt, self.result, despite))

    def _despite(self, task: Task) -> Literal["", "not_done", "run_again"]:
        """Return the verdict of a person on this attempt that its result proves wrong.

        Each attempt gets at most one.
        """
        asked = (q for q in task.questions.values() if (q.call, q.kind) == (self.call, "outcome_unknown"))
        verdicts = dict(enumerate((q.answer for q in asked if q.answer), 1))
        if self.outcome not in ("ok", "blocked"):  # A blocked result is that of a call that ran.
            return ""
        if verdicts.get(self.attempt) == "not_done":
            return "not_done"
        calls = (call for step in (task.current_step, *task.history) if step for call in step.calls)
        never_ran_again = any((call.id, call.attempt) == (self.call, self.attempt) for call in calls)
        return "run_again" if verdicts.get(self.attempt) == "run_again" and not never_ran_again else ""


class Decide(Command, tag="decide/1"):
    """Approves or rejects a proposal."""

    proposal: str
    approve: bool
    decision: Decision = Decision()

    def decide(self, change: Change) -> None:
        task = _existing(change)
        if (proposal := task.proposals.get(self.proposal)) is None:
            hint = suggestion(self.proposal, task.proposals)
            raise RemitError("not_found", f"there is no proposal {self.proposal!r}; {hint}")
        state = "approved" if self.approve else "rejected"
        # An approval without arguments is for those that were proposed, so it does not repeat an edited one.
        given = self.decision.arguments
        if proposal.state == state and (not proposal.edited if given is None else given == proposal.content.arguments):
            return
        if proposal.state != "pending":
            other = " with other arguments" if proposal.state == state else ""
            raise RemitError("conflict", f"proposal {proposal.id} is already {proposal.state}{other}")
        if task.end:
            raise RemitError("conflict", f"proposal {proposal.id} is already voided")
        if proposal.expires is not None and proposal.expires <= change.now:
            raise RemitError("conflict", f"proposal {proposal.id} is already expired")
        change.add(e.ProposalDecided(proposal.id, proposal.tool, state, self.decision))
        if not self.approve and (call := task.call(proposal.call)):
            feedback = f" Their feedback: {self.decision.feedback}" if self.decision.feedback else ""
            finish_call(change, call, "rejected", f"The user rejected this call, so {_not_run(call)}.{feedback}")


class Answer(Command, tag="answer/1"):
    """Answers a question of an agent or a tool, or one about a guardrail, a parked task or an unknown outcome."""

    question: str
    text: str

    def decide(self, change: Change) -> None:
        task = _existing(change)
        question = _question(task, self.question)
        if question.kind == "budget":
            raise RemitError("bad_request", f"question {question.id} waits for a top-up, not for an answer")
        choice, remark = _choice(question, self.text)
        if question.answer == choice:
            return
        _require_open(task, question)
        call = task.call(question.call) if question.call else None
        if call is None:
            change.add(e.QuestionAnswered(question.id, Text(choice)))
            if choice == "block":
                block_task(change, f"{self.actor.id} blocked what a guardrail had held. {remark}".strip())
            elif choice == "give_up":
                end_task(change, "failed", "parked", f"it was parked, and {self.actor.id} gave it up. {remark}".strip())
        elif question.kind == "question":
            change.add(e.QuestionAnswered(question.id, Text(choice)))
            if call.status == "asked":  # Otherwise a running tool asked, and goes on with the answer.
                finish_call(change, call, "ok", choice)
        else:
            change.add(e.OutcomeSettled(question.id, call.tool, cast(e.Verdict, choice), Text(remark)))
            if choice != "run_again":
                settle_call(change, call, remark, took_effect=choice == "done")


class Fund(Command, tag="fund/1"):
    """Raises the budget of a task that waits for a top-up."""

    question: str
    by: TopUp

    def decide(self, change: Change) -> None:
        task = _existing(change)
        if (question := _question(task, self.question)).answer is None:
            _require_open(task, question)
            change.add(e.BudgetRaised(self.by, question.id))


class Retry(Command, tag="retry/1"):
    """Resumes a failed mission."""

    retry: int
    """Counted from 1, so that a redelivery does not retry a later failure."""
    by: TopUp = TopUp()

    def decide(self, change: Change) -> None:
        task = _existing(change)
        if task.retries >= self.retry:
            return
        if task.end is None or task.is_over:
            raise RemitError("conflict", f"only a failed mission can be retried, and this one is {task.state}")
        if task.end.error in ("blocked", "damaged"):
            raise RemitError("conflict", f"a mission that is {task.end.error} cannot be retried; start a new one")
        change.add(e.TaskRetried(self.retry))
        if self.by != TopUp():
            change.add(e.BudgetRaised(self.by))


class Tick(Command, tag="tick/1"):
    """A timer: the task's deadline, a proposal's expiry or the end of a wait for a mission or a model may be due."""

    def decide(self, change: Change) -> None:
        task = _existing(change)
        if task.end or end_if_overdue(change):
            return
        if (task.queued and task.queued.until <= change.now) or 0 < task.retry_at <= change.now:
            change.add(e.TaskDequeued())
        for proposal in task.proposals.values():
            due = proposal.state == "pending" and proposal.expires is not None and proposal.expires <= change.now
            if due and (call := task.call(proposal.call)):
                change.add(e.ProposalDecided(proposal.id, proposal.tool, "expired"))
                finish_call(change, call, "expired", f"Nobody approved this call in time, so {_not_run(call)}.")


class Follow(Command, tag="follow/1"):
    """Asks a mission to tell a later one of its conversation when it has ended."""

    follower: str

    def decide(self, change: Change) -> None:
        if change.after and self.follower not in change.after.followers:
            change.add(e.FollowerNoted(self.follower))


class Proceed(Command, tag="proceed/1"):
    """Tells a queued mission that the one it waited for has ended."""

    ended: str

    def decide(self, change: Change) -> None:
        if (task := change.after) and not task.end and task.queued and task.queued.behind == self.ended:
            change.add(e.TaskDequeued())


AnyCommand = Start | Stop | ChildEnded | ToolReported | Decide | Answer | Fund | Retry | Tick | Follow | Proceed

_CHOICES = {
    "outcome_unknown": ("done", "not done", "run again"),
    "guardrail": ("allow", "block"),
    "parked": ("resume", "give up"),
}


def _existing(change: Change) -> Task:
    if change.after is None:
        raise RemitError("not_found", f"mission {change.id.mission} has no task {change.id.task}")
    return change.after


def _not_run(call: Call) -> str:
    return "it did not run again; an earlier attempt may have taken effect" if call.attempt else "it did not run"


def _question(task: Task, id: str) -> Question:
    if (question := task.questions.get(id)) is None:
        raise RemitError("not_found", f"there is no question {id!r}; {suggestion(id, task.questions)}")
    return question


def _choice(question: Question, text: str) -> tuple[str, str]:
    """Split the text into an answer and a remark. A remark needs a colon, so that "done? no idea" settles nothing."""
    if (choices := _CHOICES.get(question.kind)) is None:
        return _fitting(question, text), ""
    words, _, remark = text.partition(":")
    choice = " ".join(words.casefold().replace("_", " ").replace("-", " ").rstrip(". \r\n").split())
    if choice not in choices:
        raise RemitError("bad_request", f"answer {_listed(choices)}; a remark may follow a colon")
    return choice.replace(" ", "_"), remark.strip()


def _fitting(question: Question, text: str) -> str:
    """Return the answer to an agent's or a tool's question as it is recorded. Raises if it does not fit."""
    if question.choices:
        if (choice := choice_among(question.choices, text)) is None:
            raise RemitError("bad_request", f"answer {_listed(question.choices)}")
        return choice
    if question.form is not None:
        try:
            read_form(question.form, text)
        except ValueError as error:
            how = f"{directions(question.form).strip()} To refuse, answer 'decline'."
            raise RemitError("bad_request", f"that answer does not fit: {error}. {how}") from None
    return text


def choice_among(choices: Sequence[str], text: str) -> str | None:
    """Return the choice that the text names.

    Letter case, spaces, quotes and a full stop count only where they tell two choices apart.
    """

    def plain(words: str) -> str:
        return " ".join(words.casefold().strip("\ufeff \t\r\n.!'\"").split())

    return text if text in choices else next((each for each in choices if plain(each) == plain(text)), None)


def _listed(choices: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(map(repr, choices[:-1])), repr(choices[-1])]))


def _require_open(task: Task, question: Question) -> None:
    if task.end or not question.open:
        state = "already answered" if question.answer is not None else "no longer open"
        raise RemitError("conflict", f"question {question.id} is {state}")
