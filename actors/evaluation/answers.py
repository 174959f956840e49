"""Answers the calls, proposals and questions of one run from its case's record, and notes where there is none."""

from contextlib import suppress
from typing import TypedDict

from ...base.errors import RemitError
from ...base.json import Json
from ...events import types as e
from ...events.content import CallResult, Decision
from ...events.task import Call, Proposal, Question, Task
from ...tools.base import Tool
from .cases import Case, KnownCall
from .history import events_of, given_to, known_calls


class Unrecorded(TypedDict):
    """A call or a question that the record does not have."""

    agent: str
    tool: str
    arguments: Json
    answered: bool
    """Whether it got what the record has for other arguments, or other words."""


class RecordedAnswers:
    """Gives out each recorded result, decision and answer once, except that a read may be repeated."""

    def __init__(self, case: Case, *, loose: bool) -> None:
        self.unrecorded: list[Unrecorded] = []
        self._loose, self._answers = loose, list(case.answers)
        self._calls, self._used = list(case.calls), set[int]()
        self._decisions: list[tuple[str, Json | None, bool, Decision]] = []
        self._questions: list[Question] = []
        if case.recording:
            self._calls += known_calls(history := case.recording.history)
            proposed: dict[str, Json | None] = {}
            for event, task in events_of(history):
                if isinstance(event, e.CallProposed):
                    proposed[event.proposal] = event.content.arguments
                elif isinstance(event, e.ProposalDecided) and event.state != "voided":
                    asked = proposed[event.proposal]
                    self._decisions.append((event.tool, asked, event.state == "approved", event.content))
                elif isinstance(event, e.QuestionAnswered):
                    self._questions.append(task.questions[event.question])

    def result_for(self, task: Task, call: Call, tool: Tool) -> KnownCall:
        arguments = given_to(task, call)
        wanted = _canonical(tool, arguments)
        # Another agent's call comes second, so that work which has moved between agents still has its results.
        of_tool = sorted(
            (n for n, known in enumerate(self._calls) if known.tool == call.tool),
            key=lambda n: (self._calls[n].arguments is None, self._calls[n].agent not in ("", task.agent)),
        )
        same = [n for n in of_tool if (had := self._calls[n].arguments) is None or _canonical(tool, had) == wanted]
        repeatable = [n for n in same if call.effect != "write" or self._calls[n].arguments is None]
        exact = [n for n in repeatable if self._calls[n].arguments is not None]
        unused = [n for n in same if n not in self._used and self._calls[n].arguments is not None]
        if not (found := unused or exact[-1:] or repeatable):
            found = [n for n in of_tool if n not in self._used] if self._loose else []
            self.note(task.agent, call.tool, arguments, answered=bool(found))
        if not found:
            text = f"{call.tool} did not run: this is an evaluation, and no result is recorded for these arguments"
            return KnownCall(call.tool, arguments, CallResult(text), "error")
        self._used.add(found[0])
        return self._calls[found[0]]

    def decision_for(self, proposal: Proposal) -> tuple[bool, Decision]:
        """Decide as the person did. What nobody saw is approved, which runs nothing, and shows as a call."""
        of_tool = [each for each in self._decisions if each[0] == proposal.tool]
        same = [each for each in of_tool if each[1] == proposal.content.arguments]
        if not (found := same or (of_tool if self._loose else [])):
            return True, Decision()
        self._decisions.remove(found[0])
        return found[0][2:]

    def answer_for(self, task: Task, question: Question) -> str | None:
        """Answer as the person did. A model seldom asks in the same words twice, so the next answer will do."""
        if question.kind == "question" and self._answers:
            return self._answers.pop(0)
        of_kind = [each for each in self._questions if each.kind == question.kind]
        same = [each for each in of_kind if each.text == question.text]
        found = same or (of_kind if question.kind == "question" else [])
        if not same:
            self.note(task.agent, "ask", {"question": question.text}, answered=bool(found))
        if not found:
            return None
        self._questions.remove(found[0])
        return found[0].answer

    def note(self, agent: str, tool: str, arguments: Json, *, answered: bool = False) -> None:
        self.unrecorded.append({"agent": agent, "tool": tool, "arguments": arguments, "answered": answered})


def _canonical(tool: Tool, arguments: Json) -> Json:
    """The arguments as the tool would get them, so that a spelling or a stated default makes no difference."""
    with suppress(RemitError):
        return tool.with_defaults(tool.validate(arguments))
    return arguments
