"""A task's state after a step, and a fork beside its origin, as the API shows them."""

from itertools import zip_longest

from ...base.errors import RemitError
from ...base.json import Json
from ...events import types as e
from ...events.ids import ROOT
from ...events.task import Call, Task
from ...events.values import MILLIONTHS
from ...projections.replies import plain
from ..decisions.calls import arguments_of
from .record import MissionHistory, nodes_of


def state_at(record: MissionHistory, name: str, step: int) -> Json:
    task = record.after_step(name, step)
    pending = [] if task.end else [each for each in task.proposals.values() if each.state == "pending"]
    questions = [] if task.end else [each for each in task.questions.values() if each.open]
    return {
        "mission": task.id.mission,
        "task": name,
        "agent": task.agent,
        "step": step,
        "state": task.state,
        "steps": [each for number, each in _steps(record, name).items() if number < step]
        + ([_step(task)] if task.current_step else []),
        "budget": {"limits": plain(task.limits), "tasks": task.tasks_used} | _usage(task),
        "proposals": [{"id": p.id, "call": p.call, "tool": p.tool, "arguments": p.content.arguments} for p in pending],
        "questions": [{"id": q.id, "kind": q.kind, "text": q.text} for q in questions],
        "files": sorted(task.files),
        "workflow": {"state": task.values, "nodes": [*dict.fromkeys(nodes)]} if (nodes := nodes_of(task)) else None,
        "answer": _answer(task),
    }


def comparison(origin: MissionHistory, fork: MissionHistory, forked: e.TaskForked) -> Json:
    """Compare a fork with its origin, from the last step that they share, whose results the fork may have replaced."""
    old, new = _steps(origin, forked.origin_task), _steps(fork, ROOT)
    numbers = sorted(number for number in old | new if number >= forked.step)
    steps = [{"step": n, "same": old.get(n) == new.get(n), "origin": old.get(n), "fork": new.get(n)} for n in numbers]
    shared = origin.after_step(forked.origin_task, forked.step)
    return {
        "at": forked.step,
        "origin": _side(origin.latest(forked.origin_task), shared),
        "fork": _side(fork.latest(ROOT), None),
        "first_difference": next((each["step"] for each in steps if not each["same"]), None),
        "steps": steps,
    }


def _side(task: Task, since: Task | None) -> Json:
    about = {"id": task.id.mission, "task": task.id.task, "state": task.state, "steps": task.steps}
    return about | {"usage": _usage(task, since), "answer": _answer(task)}


def _usage(task: Task, since: Task | None = None) -> Json:
    tokens, cost = (since.own_tokens + since.descendant_tokens, since.cost) if since else (0, 0)
    return {"tokens": task.own_tokens + task.descendant_tokens - tokens, "cost": (task.cost - cost) / MILLIONTHS}


def _answer(task: Task) -> Json | None:
    result = task.end.content if task.end else None
    return result and {"text": result.text, "data": result.data, "error": result.error or None}


def _steps(record: MissionHistory, name: str) -> dict[int, Json]:
    """Each as it was last seen, since a task forgets the steps that its prompts leave out."""
    last: dict[int, Task] = {}
    inherited: dict[int, Json] = {}
    for event, task in record.history(name):
        if isinstance(event, e.TaskForked):
            earlier = filter(None, (task.opened, *task.history))
            inherited = {step.number: _shape(step.number, step.reply.text, step.calls, []) for step in earlier}
        if task.current_step:
            last[task.steps] = task
    return inherited | {number: _step(task) for number, task in last.items()}


def _step(task: Task) -> Json:
    return _shape(task.steps, task.current_step.reply.text if task.current_step else "", task.calls, nodes_of(task))


def _shape(step: int, text: str, calls: tuple[Call, ...], nodes: list[str]) -> Json:
    return {"step": step, "text": text, "calls": [_call(call, node) for call, node in zip_longest(calls, nodes)]}


def _call(call: Call, node: str | None) -> Json:
    try:
        arguments = arguments_of(call)
    except RemitError:
        arguments = call.request.arguments
    outcome, result = (call.outcome, call.result.text) if call.status == "finished" else (None, None)
    about = {"id": call.id, "tool": call.request.name, "node": node, "arguments": arguments}
    return about | {"status": call.status, "outcome": outcome, "result": result}
