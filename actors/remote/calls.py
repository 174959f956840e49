"""The calls of a remote agent's task. Each is safe to repeat, because it looks before it sends."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog
from a2a import types as a2a

from ...base.errors import RemitError
from ...base.json import Json
from ...broker.jetstream.reader import stop
from ...broker.stores.journal import replay
from ...config.agents import YEAR_SECONDS
from ...events.task import Task
from ...events.values import Effect, ToolSpec
from ...tools.base import Recorded, Tool, ToolFailedError, ToolInvocation
from ...tools.output import ToolOutput
from .client import BROKE_OFF, DECLINED, GONE, Headers, RemoteClient
from .parts import first_message, output_of, state_of, still_asks, working
from .records import ANSWER, ENDS, SEND, WAIT, RemoteReport, context_of, notes_of, report_of

log = structlog.get_logger()

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2
_RECENT_MESSAGES = 10
_TEXT = {"type": "string"}


@dataclass(eq=False, kw_only=True)
class _RemoteTool(Tool):
    act: Callable[[Json, ToolInvocation, Recorded], Awaitable[ToolOutput]]

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        if run.recorded is None:
            raise ToolFailedError("it runs only as part of a mission")
        try:
            return await self.act(arguments, run, run.recorded)
        except RemitError as error:
            raise ToolFailedError(error.message) from None


class RemoteCalls:
    """Provides the tools that send to a remote agent, wait for it and answer it, and cancels its tasks."""

    def __init__(self, client: RemoteClient) -> None:
        self._client = client
        self._following: set[asyncio.Task[None]] = set()
        assignment = {"objective": _TEXT, "context": _TEXT, "inputs": {}, "files": {"type": "array", "items": _TEXT}}
        self.tools = (
            _tool(SEND, "Gives the remote agent its task.", "idempotent", self._send, assignment),
            _tool(WAIT, "Waits until the remote task ends or asks.", "read", self._wait, {}),
            _tool(ANSWER, "Passes the user's answer on.", "idempotent", self._answer, {"text": _TEXT}),
        )

    async def close(self) -> None:
        for following in list(self._following):
            await stop(following)

    async def _send(self, arguments: Json, run: ToolInvocation, recorded: Recorded) -> ToolOutput:
        task, client, given = recorded.task, self._client, run.context.files
        files = [given[name] for name in arguments.get("files", ()) if name in given]
        message, headers = first_message(task, recorded.deployment.id, arguments, files), _headers(task, run)
        if recorded.call.attempt == 1 and not notes_of(task).may_be_sent:
            try:
                return await self._deliver_first(message, headers, recorded)
            except RemitError as error:
                if error.code != BROKE_OFF:
                    raise
        try:
            found = await client.find(message.context_id, headers)
        except RemitError as error:
            return ToolOutput(RemoteReport("unknown").before(error.message))
        try:
            return working(found) if found else await self._deliver(message, headers, recorded)
        except RemitError as error:
            if error.code not in (DECLINED, GONE):
                raise
            # The earlier message may then have gone without a context, so that its task could not be found.
            return ToolOutput(RemoteReport("unknown").before(error.message))

    async def _deliver_first(self, message: a2a.Message, headers: Headers, recorded: Recorded) -> ToolOutput:
        """An agent may refuse a context that it did not make, and the protocol does not say with which error."""
        try:
            return await self._deliver(message, headers, recorded)
        except RemitError as error:
            if error.code not in (DECLINED, GONE):
                raise
        bare = a2a.Message()
        bare.CopyFrom(message)
        bare.ClearField("context_id")
        return await self._deliver(bare, headers, recorded)

    async def _deliver(self, message: a2a.Message, headers: Headers, recorded: Recorded) -> ToolOutput:
        is_wanted = asyncio.Event()
        is_wanted.set()
        sending = asyncio.create_task(self._client.send(message, headers, is_wanted.is_set))
        try:
            reply = await asyncio.shield(sending)
        except asyncio.CancelledError:
            is_wanted.clear()
            self._following.add(following := asyncio.create_task(self._follow(sending, headers, recorded)))
            following.add_done_callback(self._following.discard)
            raise
        return working(reply) if isinstance(reply, a2a.Task) else await output_of(reply, self._client)

    async def _follow(self, sending: Awaitable[a2a.Task | a2a.Message], headers: Headers, recorded: Recorded) -> None:
        """If a cancel has overtaken the first message, only its reply names the task for certain."""
        deployment, id = recorded.deployment, recorded.task.id
        with contextlib.suppress(RemitError):
            reply = await sending
            if isinstance(reply, a2a.Task) and (key := await deployment.keys.for_mission(id.user, id.mission)):
                task = replay(id, None, await deployment.journal.read(id, key))
                if task and task.end:
                    await self._client.cancel(reply.id, headers)

    async def _wait(self, _: Json, run: ToolInvocation, recorded: Recorded) -> ToolOutput:
        client, notes, headers = self._client, notes_of(recorded.task), _headers(recorded.task, run)
        # A server may go on showing a question for a moment after it has taken the answer.
        pause, stale_until = _FIRST_PAUSE, time.monotonic() + client.settings.timeout_seconds
        while True:
            remote = await client.get(notes.task, headers)
            is_stale = notes.question and time.monotonic() < stale_until and still_asks(remote, notes.question)
            if state_of(remote) != "working" and not is_stale:
                return await output_of(remote, client)
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, _LONGEST_PAUSE)

    async def _answer(self, arguments: Json, run: ToolInvocation, recorded: Recorded) -> ToolOutput:
        try:
            return await self._answer_unless_heard(arguments["text"], run, recorded.task)
        except RemitError as error:
            if error.code != BROKE_OFF:
                raise
        return await self._answer_unless_heard(arguments["text"], run, recorded.task)

    async def _answer_unless_heard(self, text: str, run: ToolInvocation, task: Task) -> ToolOutput:
        client, notes, headers, id = self._client, notes_of(task), _headers(task, run), run.context.idempotency_key
        remote = await client.get(notes.task, headers, history=_RECENT_MESSAGES)
        if still_asks(remote, notes.question) and all(message.message_id != id for message in remote.history):
            message = a2a.Message(message_id=id, task_id=remote.id, context_id=remote.context_id)
            message.role = a2a.Role.ROLE_USER
            message.parts.append(a2a.Part(text=text))
            if isinstance(reply := await client.send(message, headers), a2a.Message):
                remote = await client.get(notes.task, headers)
                if still_asks(remote, notes.question):  # It replied beside the task, and nothing more will come.
                    return await output_of(reply, client)
        return working(remote)

    async def call_off(self, task: Task) -> bool:
        notes, call, headers = notes_of(task), task.calls[0], _headers(task, None)
        report, _ = report_of(call)
        if report and report.state in ENDS:
            return True
        id, settings = notes.task or (report and report.task), self._client.settings
        was_in_doubt = any(question.kind == "outcome_unknown" for question in task.questions.values())
        if not (id or call.attempt or notes.may_be_sent or was_in_doubt):
            return True
        if not id and settings.protocol == "0.3":
            log.warning("a remote task may have been started whose id is not on record")
            return True
        try:
            if not id and (found := await self._client.find(context_of(task), headers, patient=False)):
                id = found.id
            if id:
                await self._client.cancel(id, headers)
        except RemitError as error:
            log.warning("a remote task could not be canceled", code=error.code)
            return error.code in ("refused", DECLINED, "bad_card", "nonsense", "too_large")
        # The first message may still be on its way.
        on_its_way = call.status == "running" and time.time() < call.started_at / 1e6 + 2 * settings.timeout_seconds
        return bool(id) or not on_its_way


def _tool(
    name: str,
    description: str,
    effect: Effect,
    act: Callable[[Json, ToolInvocation, Recorded], Awaitable[ToolOutput]],
    takes: Json,
) -> Tool:
    parameters = {"type": "object", "properties": takes, "required": list(takes)[:1], "additionalProperties": False}
    return _RemoteTool(
        spec=ToolSpec(name, description, parameters),
        effect=effect,
        act=act,
        timeout_seconds=YEAR_SECONDS,  # Each request has its own limit, and the task has its deadline.
        untrusted=True,
        wants_files=name == SEND,
        is_part_of_agent=True,
    )


def _headers(task: Task, run: ToolInvocation | None) -> Headers:
    state = {"tracestate": task.start.trace_state} if task.start.trace_state else {}
    return {"traceparent": run.context.traceparent if run else task.start.trace, **state}
