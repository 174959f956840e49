"""A remote agent's task as pure decisions: send, wait, ask the user, pass the answer on, and end as it ends."""

import contextlib
from pathlib import Path
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from ...base.errors import RemitError
from ...base.json import Json, parse_json
from ...base.json_schema import violation
from ...base.text import quoted
from ...broker.deployment import Deployment
from ...config.remote import RemoteSettings
from ...events import types as e
from ...events.change import Change
from ...events.content import Plan, TaskResult, Text
from ...events.definition import Card
from ...events.task import Call, Task
from ..decisions.budget import run_out
from ..decisions.context import DecisionContext, Planner
from ..decisions.outcomes import end_task, next_question, remark_on
from ..decisions.planning import plan_calls
from ..worker.hooks import CallsOff
from ..worker.tool_question import MAX_QUESTION_CHARS
from .calls import RemoteCalls
from .charging import charge_called_off, uncharged
from .client import RemoteClient
from .records import ANSWER, SEND, WAIT, RemoteNotes, RemoteReport, context_of, notes_of, report_of
from .trust import fingerprint

_AUTHORIZED = "The user says that the authorization has been given. Please go on."
_REFUSALS = {"denied": "forbidden", "rejected": "not_approved", "expired": "not_approved"}


class RemotePlanner(Planner, CallsOff):
    """Plans the calls that stand for a remote agent's task in this deployment."""

    tools_that_send_files = (SEND,)

    def __init__(self, name: str, settings: RemoteSettings, folder: Path) -> None:
        self._name, self._client = name, RemoteClient(name, settings, folder)
        self._calls = RemoteCalls(self._client)
        self.tools = self._calls.tools
        keys = [fingerprint(key) for key in self._client.keys]
        self.identity = {"card": str(self._client.address), "version": settings.protocol, "keys": keys}

    def describe(self, card: Card) -> Card:
        return replace(card, protocol="a2a", remote=self.identity)

    async def check(self) -> str:
        """Fetches and verifies the card. Raises RemitError."""
        card = await self._client.card()
        interface, trust = card.supported_interfaces[0], "signed with the trusted key" if self._client.keys else ""
        name = quoted(self._client.secrets.scrub(card.name))
        return f"{name}, A2A {self.identity['version']} over {interface.protocol_binding}, {trust or 'not verified'}"

    async def call_off(self, deployment: Deployment, task: Task) -> bool:
        if is_done := await self._calls.call_off(task):
            await charge_called_off(deployment, self._client, task)
        return is_done

    async def close(self) -> None:
        await self._calls.close()
        await self._client.close()

    def go_on(self, change: Change, context: DecisionContext) -> None:
        task = change.task
        if not task.calls:
            _send_anew(change)
            return
        notes, (call,) = notes_of(task), task.calls
        report, words = report_of(call)
        if report:
            notes = replace(notes, task=report.task or notes.task)
            self._take_report(change, context, notes, report, words)
        elif call.tool == "ask" and call.outcome == "ok":
            _plan(change, notes, ANSWER, {"text": _AUTHORIZED if notes.is_auth else words})
        elif call.outcome == "settled":
            _take_verdict(change, notes, call)
        elif notes.planned == task.retries:
            self._fail(change, call, words)
        elif notes.task:
            _plan(change, replace(notes, question=""), WAIT, {})
        else:
            _send(change, replace(notes, may_be_sent=notes.may_be_sent or call.attempt > 0))

    def _take_report(
        self, change: Change, context: DecisionContext, notes: RemoteNotes, report: RemoteReport, words: str
    ) -> None:
        task = change.task
        if (tokens := uncharged(task, report.tokens)) and notes.planned == task.retries:
            change.add(e.UsageReported(tokens))
        if report.state == "working":
            _plan(change, notes, WAIT, {})
        elif report.state == "unknown":
            self._doubt(change, notes, words)
        elif report.state in ("input_required", "auth_required"):
            self._ask(change, replace(notes, question=report.question, is_auth=report.state == "auth_required"), words)
        elif report.state != "completed" and notes.begun < task.retries:
            _send_anew(change)
        elif report.state == "completed":
            _complete(change, context, notes, report, words)
        else:
            reason = words.strip() or "it gave no reason"
            end_task(change, report.state, f"remote_{report.state}", f"{self._name} reported {report.state}: {reason}")

    def _ask(self, change: Change, notes: RemoteNotes, words: str) -> None:
        if change.task.steps >= (steps := change.task.limits.steps):
            run_out(change, "step_limit", f"{self._name} reached the limit of {steps} steps")
            return
        question = words.strip()[:MAX_QUESTION_CHARS] or f"{self._name} needs input, and does not say which."
        if notes.is_auth:
            question = (
                f"{self._name} needs an authorization. Give it there, then answer 'done'. Your answer is not passed "
                f"on, so enter no secret here. It says: {words.strip()[:MAX_QUESTION_CHARS] or 'nothing more'}"
            )
        _plan(change, notes, "ask", {"question": question})

    def _doubt(self, change: Change, notes: RemoteNotes, reason: str) -> None:
        """The repeat is planned, and starts only on a person's word."""
        _send(change, replace(notes, may_be_sent=False))
        task = change.task
        text = (
            f"The message to {self._name} (id and context {context_of(task)}) was interrupted, and {reason}. "
            "Did it arrive? Answer 'done: ID' with the id of its task there, 'not done' or 'run again'."
        )
        change.add(e.OutcomeUnknown(task.calls[0].id, SEND, next_question(task), "interrupted", Text(text)))

    def _fail(self, change: Change, call: Call, words: str) -> None:
        message = f"{self._name}: {words.removeprefix(f'{call.tool} failed: ')}"
        if call.tool == SEND and call.outcome in _REFUSALS:
            end_task(change, "rejected", _REFUSALS[call.outcome], message)
        else:
            end_task(change, "failed", "blocked" if call.outcome == "blocked" else "remote_error", message)


def _plan(change: Change, notes: RemoteNotes, tool: str, arguments: Json) -> None:
    plan = Plan(notes=to_builtins(replace(notes, planned=change.task.retries)))
    plan_calls(change, [(tool, arguments)], plan, engages=True)


def _send_anew(change: Change) -> None:
    _send(change, RemoteNotes(1, change.task.retries, spent=change.task.own_tokens))


def _send(change: Change, notes: RemoteNotes) -> None:
    """All that leaves is in the arguments, where guardrails and approvers see it."""
    given = change.task.start.content
    more = {"context": given.context or None, "inputs": given.inputs, "files": [f.name for f in given.files] or None}
    _plan(change, notes, SEND, {"objective": given.objective} | {k: v for k, v in more.items() if v is not None})


def _take_verdict(change: Change, notes: RemoteNotes, call: Call) -> None:
    task = change.task
    if id := remark_on(call):
        _plan(change, replace(notes, task=id), WAIT, {})
    elif notes.planned < task.retries:
        _send_anew(change)
    else:
        end_task(change, "failed", "remote_error", f"{task.agent}: no remote task is known. {call.result.text}")


def _complete(change: Change, context: DecisionContext, notes: RemoteNotes, report: RemoteReport, words: str) -> None:
    task = change.task
    whole, schema = task.calls[0].result.whole, context.agent.definition.schema_for(task.start.content.skill)
    try:
        data = _data(report, words, schema, is_cut=whole is not None)
    except RemitError as error:
        if notes.begun < task.retries:
            _send_anew(change)
        else:
            end_task(change, "failed", "invalid_output", error.message)
        return
    artifacts = (*task.artifacts.values(), *filter(None, [whole]))
    change.add(e.TaskEnded("completed", content=TaskResult(words, data, artifacts)))


def _data(report: RemoteReport, words: str, schema: Json | None, *, is_cut: bool) -> Any:
    given = words.rpartition("\n")[2] if report.has_data else words
    if schema is None:
        with contextlib.suppress(RemitError):  # A redaction may have left no JSON. The text still holds it all.
            return parse_json(given, "the answer") if report.has_data and not is_cut else None
        return None
    if is_cut:
        raise RemitError("invalid_output", "the answer is longer than result_chars, so its schema cannot be checked")
    data = parse_json(given, "the answer")
    if problem := violation(schema, data):
        raise RemitError("invalid_output", f"the answer does not fit the output schema: {problem}")
    return data
