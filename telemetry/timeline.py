"""Derives the spans that a commit ends. It is pure: ids and times come from the task's recorded state."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from ..base.json import Json
from ..events import types as e
from ..events.change import Change
from ..events.fold import fold
from ..events.ids import Actor
from ..events.task import Call, Task
from ..events.trace import call_span, span_id
from ..events.values import MILLIONTHS, Reply
from .content import fitted

_NAME_CHARS = 200
_PROVIDERS = {"gemini": "gcp.gemini", "vertex": "gcp.vertex_ai", "azure": "azure.ai.openai", "bedrock": "aws.bedrock"}
"""Where the GenAI conventions have another name than the configuration."""

IGNORED_EVENTS = (
    e.TaskForked,
    e.TaskClaimed,
    e.AgentChanged,
    e.TaskReleased,
    e.TaskHandedOver,
    e.GrantLacking,
    e.TaskTakenOver,
    e.TaskQueued,
    e.TaskDequeued,
    e.FollowerNoted,
    e.HistoryRecalled,
    e.PromptWritten,
    e.UsageReported,
    e.PeersListed,
    e.HistoryShortened,
    e.OutputRefused,
    e.CallsPlanned,
    e.TaskDelegated,
    e.DelegationEnded,
    e.DamageFound,
    e.MissionErased,
    e.MissionRemoved,
)
"""Events that end no span. A test checks that every other type has a case below."""

Attributes = dict[str, Any]


class Span(Struct, frozen=True):
    """A finished span, independent of OpenTelemetry's types. Its times are in microseconds."""

    operation: str
    target: str
    id: str
    parent: str
    start: int
    end: int
    attributes: Attributes
    error: str = ""
    content: Attributes = {}
    """What people, models and tools wrote. `spans_of` moves it to `attributes`, or drops it."""
    events: tuple[tuple[str, Attributes], ...] = ()

    @property
    def name(self) -> str:
        return f"{self.operation} {self.target}".strip()


def spans_of(change: Change, actor: Actor, *, content_bytes: int = 0) -> Iterator[Span]:
    """Yield the spans that a commit by this actor ends.

    Only with `content_bytes` do they hold what people, models and tools wrote, at most that much in an attribute.
    """
    task = change.before
    for event in change.events:
        after = fold(change.id, task, [event], change.now)
        for span in (*_ended_by(event, task or after, change.now), *_ended_pauses(task, after, change.now)):
            yield _completed(span, after, actor, content_bytes)
        task = after
    for span in _screenings(change):
        yield _completed(span, change.task, actor, content_bytes)


def _completed(span: Span, task: Task, actor: Actor, content_bytes: int) -> Span:
    attributes = _identity(task) | {"gen_ai.operation.name": span.operation, "error.type": span.error}
    attributes |= span.attributes
    if span.operation in ("decision", "retry") or span.error == "canceled":
        attributes["remit.actor"] = f"{actor.kind}:{actor.id}"
    if content_bytes:
        attributes |= {key: fitted(value, content_bytes) for key, value in span.content.items() if value}
    return replace(span, attributes={k: v for k, v in attributes.items() if v not in ("", None)}, content={})


def _ended_pauses(before: Task | None, after: Task, now: int) -> Iterator[Span]:
    """A span for each wait for a person that is over, whether they decided or the task went on or ended without."""
    if before is None or not before.waits_for_person:
        return
    waits = [
        (each.id, "proposal", each.tool, each.since)
        for each in before.proposals.values()
        if each.state == "pending" and (after.end or after.proposals[each.id].state != "pending")
    ]
    waits += [
        (each.id, each.kind, "", each.since)
        for each in before.questions.values()
        if each.open and (after.end or not after.questions[each.id].open)
    ]
    for item, reason, tool, since in waits:
        id, attributes = (
            span_id(before, f"pause {item} {before.retries}"),
            {"remit.item": item, "gen_ai.tool.name": tool},
        )
        yield Span("pause", reason, id, before.span_id, max(since, before.began_at), now, attributes)


def _screenings(change: Change) -> Iterator[Span]:
    """A span for each text that was screened, and an event on it for each verdict. A reason may quote content."""
    rulings: dict[tuple[str, int, str], list[e.GuardrailRuled]] = {}
    for event in change.events:
        if isinstance(event, e.GuardrailRuled):
            rulings.setdefault((event.phase, event.step, event.call), []).append(event)
    for (phase, step, call), ruled in rulings.items():
        key, attributes = f"{phase} {step} {call} {change.now}", {"remit.step": step, "gen_ai.tool.call.id": call}
        events = tuple(("verdict", {"remit.guardrail": r.guardrail, "remit.verdict": r.verdict}) for r in ruled)
        error = "blocked" if any(each.verdict == "block" for each in ruled) else ""
        yield replace(
            _moment(change.task, change.now, "guardrails", phase, key, attributes), events=events, error=error
        )


def _ended_by(event: e.Event, task: Task, now: int) -> Iterator[Span]:
    """Yield the spans that one event ends. `task` is the state just before it."""
    match event:
        case e.TaskStarted() if task.hop == 0:
            yield _moment(task, now, "accept", task.agent, "", {})
        case e.TaskRetried():
            yield _moment(task, now, "retry", task.agent, str(event.retry), {"remit.retry": event.retry})
        case e.TaskEnded():
            if task.request:
                yield _model(task, now, error="interrupted")
            for call in task.calls:
                yield from _attempt(task, call.id, now, "interrupted")
            yield _task(task, event, now)
        case e.ModelRequested() if task.request:
            yield _model(task, now, error="interrupted")
        case e.ModelReplied():
            yield _replied(task, event, now)
        case e.ModelFailed():
            yield _model(task, now, event.model, event.provider, error=event.error, cost=event.cost)
        case e.CallStarted():
            yield from _attempt(task, event.call, now, "interrupted")
        case e.CallFinished():
            yield from _finished(task, event, now)
        case e.ResultArrivedLate():
            yield _late(task, event, now)
        case _:
            yield from _around_a_pause(event, task, now)


def _around_a_pause(event: e.Event, task: Task, now: int) -> Iterator[Span]:
    match event:
        case e.CallProposed():
            yield _asking(task, now, "proposal", event.proposal, event.tool)
        case e.QuestionAsked():
            yield _asking(task, now, "question", event.question, "")
        case e.OutcomeUnknown():
            yield from _attempt(task, event.call, now, event.cause)
            yield _asking(task, now, "outcome_unknown", event.question, event.tool)
        case e.GuardrailRuled() if event.question:
            yield _asking(task, now, "guardrail", event.question, "")
        case e.BudgetExhausted():
            yield _asking(task, now, "budget", event.question, "")
        case e.TaskParked():
            yield _asking(task, now, "parked", event.question, "")
        case e.BudgetRaised():
            by = event.by
            added = {
                "remit.added.tokens": by.tokens,
                "remit.added.steps": by.steps,
                "remit.added.cost": _money(by.cost),
            }
            yield _moment(task, now, "decision", "topped_up", f"top-up {now}", added | {"remit.item": event.question})
        case e.ProposalDecided():
            yield _decision(task, now, event.state, event.proposal, event.tool)
        case e.QuestionAnswered():
            yield _decision(task, now, "answered", event.question, "")
        case e.OutcomeSettled():
            yield _decision(task, now, event.verdict, event.question, event.tool)
        case _:
            pass


def _identity(task: Task) -> Attributes:
    return {
        "remit.mission.id": task.id.mission,
        "remit.user": task.id.user,
        "remit.task.id": task.id.task,
        "remit.hop": task.hop,
        "gen_ai.agent.name": task.agent,
        "gen_ai.agent.version": task.version,
        "gen_ai.conversation.id": task.start.conversation,
    }


def _task(task: Task, end: e.TaskEnded, now: int) -> Span:
    used = {"remit.steps": task.steps, "remit.tokens": task.own_tokens + task.descendant_tokens}
    used |= {"remit.cost": _money(task.cost), "remit.retry": task.retries or None}
    used |= {"gen_ai.provider.name": "a2a" if task.engages else None}
    id, parent = task.span_id, task.start.parent_span
    if task.retries:  # The task's own span was sent when it first failed.
        id, parent = span_id(task, f"run {task.retries}"), task.span_id
    return Span(
        "invoke_agent",
        task.agent,
        id,
        parent,
        task.began_at,
        now,
        {"remit.state": end.state} | used,
        "" if end.state == "completed" else end.error or end.state,
        {
            "gen_ai.input.messages": [{"role": "user", "parts": _text_part(task.start.content.objective)}],
            "gen_ai.output.messages": _said(Reply(end.content.text), "stop" if end.state == "completed" else "error"),
        },
    )


def _model(task: Task, now: int, model: str = "", provider: str = "", *, error: str = "", cost: int = 0) -> Span:
    """Where no model has replied, it names the first that was asked."""
    request = task.request
    step, start = (request.step, task.requested_at) if request else (task.steps + 1, now)
    if request and not provider:
        model, provider = request.model, request.provider
    # Attempts that broke off can share a commit, and each was charged.
    id = span_id(task, f"model {step} {start} {task.own_tokens}")
    attributes = {"remit.step": step, "remit.cost": _money(cost), "gen_ai.request.model": model}
    attributes["gen_ai.provider.name"] = _PROVIDERS.get(provider, provider)
    return Span("chat", model, id, task.span_id, start, now, attributes, error)


def _replied(task: Task, event: e.ModelReplied, now: int) -> Span:
    span, usage, reply = _model(task, now, event.model, event.provider, cost=event.cost), event.usage, event.content
    attributes = span.attributes | {
        "gen_ai.response.model": reply.response_model[:_NAME_CHARS],
        "gen_ai.response.id": reply.response_id[:_NAME_CHARS],
        "gen_ai.response.finish_reasons": (event.finish,),
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens or None,
        "remit.usage.estimated": usage.estimated or None,
    }
    content = {"gen_ai.output.messages": _said(reply, event.finish)}
    return replace(span, attributes=attributes, content=content)


def _finished(task: Task, event: e.CallFinished, now: int) -> Iterator[Span]:
    call, error = task.call(event.call), "" if event.outcome == "ok" else event.outcome
    if call is None or call.status in ("asked", "delegated"):
        return  # The pause and its decision, or the child's own span, stand for these.
    if _is_open(task, call):
        yield from _attempt(task, call.id, now, error, event.content.text)
    elif event.attempt:
        yield _late(task, event, now)
    elif not call.attempt:
        yield _tool(task, call, span_id(task, f"refused {call.id}"), now, now, error, event.content.text)


def _attempt(task: Task, id: str, now: int, error: str, result: str = "") -> Iterator[Span]:
    """Yield the span of a call's running attempt, if any. Its tool has it as its parent, so it must be sent."""
    if (call := task.call(id)) and _is_open(task, call):
        yield _tool(task, call, call_span(task, id, call.attempt), call.started_at, now, error, result)


def _is_open(task: Task, call: Call) -> bool:
    """Say whether a call's span is still unsent. A task's end sends those, and a retry must not send them again."""
    return call.status == "running" and not task.end and call.started_at >= task.began_at


def _tool(task: Task, call: Call, id: str, start: int, end: int, error: str, result: str) -> Span:
    attributes = {"gen_ai.tool.name": call.tool, "gen_ai.tool.call.id": call.id, "gen_ai.tool.type": "function"}
    ran = {"remit.attempt": call.attempt, "remit.effect": call.effect} if call.attempt else {}
    arguments = call.request.arguments if call.arguments is None else json.encode(call.arguments).decode()
    content = {"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": result}
    return Span("execute_tool", call.tool, id, task.span_id, start, end, attributes | ran, error, content)


def _late(task: Task, event: e.CallFinished | e.ResultArrivedLate, now: int) -> Span:
    attributes = {"gen_ai.tool.name": event.tool, "gen_ai.tool.call.id": event.call, "remit.outcome": event.outcome}
    return _moment(task, now, "late_result", event.tool, f"{event.call} {event.attempt}", attributes)


def _asking(task: Task, now: int, reason: str, item: str, tool: str) -> Span:
    return _moment(task, now, "ask", reason, item, {"remit.item": item, "gen_ai.tool.name": tool})


def _decision(task: Task, now: int, decision: str, item: str, tool: str) -> Span:
    return _moment(task, now, "decision", decision, item, {"remit.item": item, "gen_ai.tool.name": tool})


def _moment(task: Task, now: int, operation: str, target: str, key: str, attributes: Attributes) -> Span:
    return Span(operation, target, span_id(task, f"{operation} {key}"), task.span_id, now, now + 1, attributes)


def _money(millionths: int) -> float | None:
    return millionths / MILLIONTHS or None


def _said(reply: Reply, finish: str) -> list[Json]:
    calls = [{"type": "tool_call", "name": call.name, "arguments": call.arguments} for call in reply.calls]
    return [{"role": "assistant", "parts": [*_text_part(reply.text), *calls], "finish_reason": finish}]


def _text_part(text: str) -> list[Json]:
    return [{"type": "text", "content": text}] if text else []
