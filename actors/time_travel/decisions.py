"""Which of a commit's events were decided, and what each decided, in words that leave out ids, budgets and time."""

from collections.abc import Iterable
from typing import Any

from msgspec import json

from ...broker.stores.journal import JournalEntry
from ...events import types as e
from ...events.fold import evolve
from ...events.task import Task

_GIVEN = (
    *(e.TaskClaimed, e.AgentChanged, e.PeersListed, e.TaskQueued, e.TaskParked),
    *(e.ModelReplied, e.ModelFailed, e.OutcomeUnknown, e.ResultArrivedLate, e.ProposalDecided),
)


def first_decided(task: Task, entry: JournalEntry) -> int:
    """Find where a commit's decided events begin.

    A task runner's commit has what it was told first, and then what it made of that. Any other is only told.
    """
    if not entry.commit.envelope.cause.startswith("work "):
        return len(entry.events)
    first, previous = 0, None
    for number, event in enumerate(entry.events, 1):
        if _is_given(task, event, previous):
            first = number
        task, previous = evolve(task, event, entry.head.clock), event
    return first


def _is_given(task: Task, event: e.Event, previous: e.Event | None) -> bool:
    match event, previous:
        case e.GuardrailRuled(phase="after_model" | "after_tool"), _:
            return True
        case e.TaskEnded(), e.GuardrailRuled(phase="after_model", verdict="block"):
            return True
        case e.TaskEnded(error=error), e.ModelFailed(error=cause) if error == cause:
            return True
        case e.HistoryShortened() | e.HistoryRecalled(), e.ModelFailed(error="context_overflow"):
            return True
        case e.BudgetExhausted(), e.ModelFailed(error="budget_exhausted"):
            return True
        case e.CallFinished(attempt=attempt), _ if attempt:
            return True
        case _:
            call = task.call(id) if (id := getattr(event, "call", "")) else None
            return isinstance(event, _GIVEN) or bool(call and call.status == "running")


def worded(events: Iterable[e.Event]) -> list[tuple[e.Event, str]]:
    return [(event, words) for event in events if (words := _words(event))]


def reason_of(event: e.Event | None) -> str:
    """A message explains a decision, and may be reworded without changing it."""
    match event:
        case e.CallFinished() | e.OutputRefused() | e.BudgetExhausted():
            return event.content.text
        case e.CallProposed() | e.GuardrailRuled():
            return event.content.reason
        case e.TaskEnded():
            return event.content.error
        case _:
            return ""


def _words(event: e.Event) -> str:
    match event:
        case e.ModelRequested():
            return "asks the model"
        case e.CallsPlanned():
            return "plans " + ", ".join(f"{call.name}({call.arguments})" for call in event.content.calls)
        case e.CallStarted():
            return f"runs {event.tool} (call {event.call}, {event.effect})"
        case e.CallProposed():
            who = " or ".join([*(["the owner"] if event.approvers.owner else []), *event.approvers.who])
            return f"proposes {event.tool}({_json(event.content.arguments)}) to {who} (call {event.call})"
        case e.CallFinished():
            return f"ends {event.tool or 'an unknown tool'} (call {event.call}) as {event.outcome}"
        case e.QuestionAsked():
            return f"asks {_json(event.content.text)} (call {event.call})"
        case e.TaskDelegated():
            verb = "hands off" if event.hands_off else "delegates"
            return f"{verb} to {event.part or event.agent} (call {event.call})"
        case e.GuardrailRuled() if event.verdict != "pass":
            text = "" if event.content.text is None else f", leaving {_json(event.content.text)}"
            return f"guardrail {event.guardrail} says {event.verdict} {event.phase} {event.call}".strip() + text
        case e.OutputRefused():
            return "refuses the answer"
        case e.BudgetExhausted():
            return "waits for a top-up"
        case e.TaskEnded(state="completed", content=result):
            return f"completes with {_json(result.text if result.data is None else [result.text, result.data])}"
        case e.TaskEnded():
            return f"ends as {event.state} ({event.error})"
        case _:
            return ""


def _json(value: Any) -> str:
    return json.encode(value, order="sorted").decode()
