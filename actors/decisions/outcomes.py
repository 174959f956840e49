"""How calls and tasks end, whoever ends them."""

from msgspec import json
from msgspec.structs import replace

from ...events import types as e
from ...events.change import Change
from ...events.content import CallResult, TaskResult, Text
from ...events.task import Call, Task
from ...events.values import State
from ...events.writes_in_doubt import in_doubt

_TOOK_EFFECT = "it took effect."
"""Stored results hold these words, and `remark_on` looks for them."""


def finish_call(
    change: Change,
    call: Call,
    outcome: e.Outcome,
    result: CallResult | str,
    attempt: int = 0,
    *,
    untrusted: bool = False,
) -> None:
    result = CallResult(result) if isinstance(result, str) else result
    if call.note:
        result = replace(result, text=call.note + result.text)
    marks = {"excerpt": bool(result.whole), "unread": bool(result.unread)}
    change.add(e.CallFinished(call.id, call.tool, outcome, attempt, result, untrusted, **marks))


def doubt_call(change: Change, call: Call, *, timed_out: bool) -> None:
    """Record that nobody knows whether this write took effect, so that only a person may move it on."""
    what = "passed its time limit" if timed_out else "was interrupted"
    arguments = call.request.arguments if call.arguments is None else json.encode(call.arguments).decode()
    text = (
        f"{call.tool}({arguments}) {what}. That call may still finish, and running it again would then write twice. "
        "Did it take effect? Answer 'done', 'not done' or 'run again'."
    )
    cause = "timeout" if timed_out else "interrupted"
    change.add(e.OutcomeUnknown(call.id, call.tool, next_question(change.task), cause, Text(text)))


def settle_call(change: Change, call: Call, remark: str, *, took_effect: bool) -> None:
    found = _TOOK_EFFECT if took_effect else "it did not take effect."
    finish_call(change, call, "settled", f"This call gave no result. The user checked: {found} {remark}".strip())


def remark_on(call: Call) -> str:
    """What the person who settled it as done added."""
    return call.result.text.partition(f": {_TOOK_EFFECT}")[2].strip()


def lose_request(change: Change, error: str) -> None:
    """Give up the model call in flight. What the provider will bill is not known, so the reservation stays charged."""
    if request := change.task.request:
        change.add(e.ModelFailed(request.step, error, request.reserved, model=request.model, cost=request.cost))


def end_task(change: Change, state: State, error: str, message: str) -> None:
    """Ends a task without its answer. What it last said, and its artifacts, stay as a partial result."""
    lose_request(change, error)
    task = change.task
    message += in_doubt(
        call.tool for call in task.calls if (call.id, call.attempt) in task.unreported and call.status != "finished"
    )
    # What a guardrail holds may be the last reply, and nobody has allowed that yet.
    steps = task.history if task.is_held_by_guardrail else (*task.history, task.current_step)
    said = (step.reply.text for step in reversed(steps) if step and step.reply.text)
    partial = TaskResult(next(said, ""), artifacts=tuple(task.artifacts.values()), error=message)
    change.add(e.TaskEnded(state, error, partial))


def end_if_overdue(change: Change) -> bool:
    deadline = change.task.deadline
    if overdue := deadline is not None and deadline <= change.now:
        end_task(
            change, "failed", "deadline", f"its deadline passed, {change.task.limits.seconds:g} seconds after its start"
        )
    return overdue


def block_task(change: Change, why: str) -> None:
    """End a task that a guardrail blocked. It has no partial result, since that may be the very text."""
    change.add(e.TaskEnded("failed", "blocked", TaskResult(error=f"the task stopped, because {why}")))


def next_question(task: Task) -> str:
    return f"{task.id.task}.q{len(task.questions) + 1}"
