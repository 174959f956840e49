"""What guardrails are asked in each phase, and what their verdicts do to a task."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from msgspec import json
from msgspec.structs import replace

from ...base.errors import RemitError
from ...base.json import Json, parse_json
from ...events import types as e
from ...events.change import Change
from ...events.content import Ruling
from ...events.policy.rights import Approvers
from ...events.task import Call, Task
from ...events.values import Phase
from ...tools.guardrail import Check, Screening
from .context import DecisionContext
from .outcomes import block_task, next_question
from .prompt import opening_of


def check_of(task: Task, phase: Phase, step: int, text: str, call: Call | None = None, **more: Any) -> Check:
    id = task.id
    more |= {"tool": call.tool, "number": int(call.id.partition(".")[2])} if call else {}
    more |= {"private": deepcopy(private)} if (private := task.start.content.private) else {}
    return Check(
        phase=phase, text=text, user=id.user, mission=id.mission, task=id.task, agent=task.agent, step=step, **more
    )


def rulings_of(screening: Screening, check: Check, call: str, approvers: Approvers) -> list[e.GuardrailRuled]:
    return [
        e.GuardrailRuled(name, check.phase, verdict.action, check.step, call, "", approvers, Ruling(verdict.reason))
        for name, verdict in screening.verdicts
    ]


def record(change: Change, rulings: Iterable[e.GuardrailRuled]) -> None:
    """Add guardrails' rulings. Outside a call that has yet to run, asking a person stops the whole task."""
    for ruling in rulings:
        if ruling.verdict == "ask" and ruling.phase != "before_tool":
            what = {"before_model": "a prompt", "after_model": "a reply", "after_tool": "a result"}[ruling.phase]
            text = f"{ruling.guardrail} holds {what} of step {ruling.step}: {ruling.content.reason}"
            content = replace(ruling.content, reason=f"{text}\nAnswer 'allow' or 'block'.")
            change.add(replace(ruling, question=next_question(change.task), content=content))
        else:
            change.add(ruling)


def screen_prompt(change: Change, context: DecisionContext) -> None:
    """Apply the guardrails to the next prompt. They see each text once, when it is about to enter one."""
    task, step = change.task, change.task.steps + 1
    if task.screened >= step or "before_model" not in context.agent.phases:
        return
    calls = task.calls if task.steps else (None, *task.calls)
    checks = [check_of(task, "before_model", step, c.result.text if c else opening_of(task), c) for c in calls]
    for call, check, screening in zip(calls, checks, context.screened(checks), strict=True):
        _record_with_text(change, context, screening, check, call.id if call else "")
        if screening.blocked:
            block_task(change, screening.blocked)
            return
    if not task.steps and change.task.opening is not None:
        _redact_opening_calls(change, context)


def _redact_opening_calls(change: Change, context: DecisionContext) -> None:
    """The first prompt shows their arguments, which come from the text that was just redacted."""
    task = change.task
    checks = [check_of(task, "before_model", 1, call.request.arguments, call) for call in task.calls]
    for call, check, screening in zip(task.calls, checks, context.screened(checks), strict=True):
        if screening.blocked or screening.text != check.text:
            shown = Ruling(arguments="{}" if screening.blocked else screening.text)
            name = screening.verdicts[-1][0]
            change.add(e.GuardrailRuled(name, check.phase, "redact", 1, call.id, content=shown))


def screen_call(change: Change, context: DecisionContext, call: Call, arguments: Json) -> tuple[Json, str]:
    """Return the arguments to go on with, and why a person must approve them, if a guardrail says so."""
    task = change.task
    if "before_tool" not in context.agent.phases:
        return arguments, ""
    text, repeats = json.encode(arguments).decode(), _repeats(task, call)
    check = check_of(task, "before_tool", task.steps, text, call, arguments=json.decode(text), repeats=repeats)
    (screening,) = context.screened([check])
    _record_with_text(change, context, screening, check, call.id)
    if screening.blocked:
        raise RemitError("blocked", f"{call.tool} did not run: {screening.blocked}")
    return json.decode(screening.text), screening.asked


def _record_with_text(change: Change, context: DecisionContext, screening: Screening, check: Check, call: str) -> None:
    rulings = rulings_of(screening, check, call, context.agent.definition.approvers)
    if screening.text != check.text:
        rulings[-1] = replace(rulings[-1], content=replace(rulings[-1].content, text=screening.text))
    record(change, rulings)


def _repeats(task: Task, call: Call) -> int:
    earlier = [
        other for step in (*task.history, task.current_step) if step for other in step.calls if other.tool == call.tool
    ]
    ids, spelled = [other.id for other in earlier], _canonical(call.request.arguments)
    return sum(_canonical(other.request.arguments) == spelled for other in earlier[: ids.index(call.id)])


def _canonical(arguments: str) -> Any:
    try:
        return parse_json(arguments, "")
    except RemitError:
        return arguments
