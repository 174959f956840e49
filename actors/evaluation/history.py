"""What a mission's journal tells an evaluation: its calls, what people said, and what it spent."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from ...base.errors import RemitError
from ...base.json import Json
from ...events import types as e
from ...events.ids import ROOT
from ...events.task import Call, Task
from ...events.values import INSTRUCTIONS, MILLIONTHS, NODE
from ..decisions.calls import arguments_of
from ..time_travel.record import MissionHistory
from .cases import Case, KnownCall
from .trial import Trial, TrialCall


class Spent(NamedTuple):
    """Tokens, and their cost in millionths."""

    tokens: int = 0
    cost: int = 0


def events_of(history: MissionHistory) -> Iterator[tuple[e.Event, Task]]:
    return (each for task in history.tasks for each in history.history(task))


def given_to(task: Task, call: Call) -> Json:
    """All that a call's result depends on. For a workflow's function node, that includes the state."""
    try:
        arguments = arguments_of(call)
    except RemitError:
        arguments = {}
    arguments = arguments if isinstance(arguments, dict) else {}
    return arguments | {"state": task.values} if call.tool.startswith(NODE) else arguments


def known_calls(history: MissionHistory) -> Iterator[KnownCall]:
    """The calls that ran, with their results as the tool gave them."""
    for event, task in events_of(history):
        if not (isinstance(event, e.CallFinished) and (event.attempt or event.outcome == "settled")):
            continue
        if call := task.call(event.call):
            result = replace(event.content, text=event.content.text.removeprefix(call.note))
            yield KnownCall(call.tool, given_to(task, call), result, event.outcome, event.untrusted, task.agent)


def spent_in(history: MissionHistory) -> Spent:
    tokens = cost = 0
    for event in (event for task in history.tasks for entry in history.chains[task] for event in entry.events):
        if isinstance(event, e.ModelReplied | e.ModelFailed):
            tokens += event.usage.tokens if isinstance(event, e.ModelReplied) else event.charged
            cost += event.cost
    return Spent(tokens, cost)


def ran_short(history: MissionHistory) -> bool:
    """Whether any task lacked tokens or money, for a model call or for a delegation."""
    return any(
        (isinstance(event, e.TaskEnded) and event.error == "budget_exhausted")
        or (isinstance(event, e.CallFinished) and event.outcome == "refused" and "to pass on" in event.content.text)
        for event, _ in events_of(history)
    )


def trial_of(case: Case, history: MissionHistory, before: Trial | None = None) -> Trial:
    calls: dict[tuple[str, str], TrialCall] = {}
    for event, task in events_of(history):
        if isinstance(event, e.ModelReplied | e.CallsPlanned):
            changed = task.calls
        elif isinstance(event, e.CallStarted | e.CallFinished):
            changed = filter(None, [task.call(event.call)])
        else:
            continue
        for call in changed:
            if call.tool != INSTRUCTIONS:
                outcome = call.outcome if call.status == "finished" else None
                is_write = bool(call.attempt) and call.effect != "read"
                made = (call.tool or call.request.name, given_to(task, call), outcome, call.result.text, is_write)
                calls[task.id.task, call.id] = TrialCall(task.agent, *made)
    end, spent = history.latest(ROOT).end, spent_in(history)
    assert end is not None
    return Trial(
        id=case.id,
        objective=case.objective,
        inputs=case.inputs,
        expected=case.expected,
        state=end.state,
        error=end.error and f"{end.error}: {end.content.error}",
        text=end.content.text,
        data=end.content.data,
        calls=tuple(calls.values()),
        artifacts=tuple(file.name for file in end.content.artifacts),
        tokens=spent.tokens,
        cost=spent.cost / MILLIONTHS,
        steps=sum(history.latest(task).steps for task in history.tasks),
        extra=case.extra,
        before=before,
    )
