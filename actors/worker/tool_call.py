"""One attempt at a tool call whose intent is on record."""

import asyncio
import copy
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import partial

import structlog
from msgspec import json
from msgspec.structs import replace

from ...base.file_size import MAX_FILE_BYTES, file_too_large
from ...base.json import Json
from ...broker.deployment import Deployment
from ...events.content import CallResult
from ...events.crypto.sealing import Key
from ...events.task import Call, Task
from ...events.tool_state import change_between
from ...events.trace import call_span, traceparent
from ...events.types import GuardrailRuled, Outcome
from ...events.values import INSTRUCTIONS
from ...tools.base import CrashedError, OverdueError, Recorded, ToolFailedError, ToolInvocation, UnknownOutcomeError
from ...tools.context import File, ToolContext, valid_unicode
from ...tools.guardrail import Guard, Screening, screen
from ...tools.guards.schema import output_schema
from ...tools.output import ToolOutput
from ...tools.processes.stand_ins import is_isolated
from ...tools.state import left_in
from ..decisions.calls import arguments_of
from ..decisions.context import Agent, DecisionContext
from ..decisions.guardrails import check_of, rulings_of
from ..decisions.inputs import MAX_FILES
from ..decisions.tool_state import without_state
from ..messaging.commands import ToolReported
from .call_files import CallFiles
from .file_screening import screen_files, sends_files
from .hooks import BeforeCall, GivenResult
from .reading.results import with_reading
from .time_limit import TimeLimit

log = structlog.get_logger()

MAX_RESULT_BYTES = 64 << 20
"""Of its text."""
MAX_RESULT_FILE_BYTES = 1 << 30
"""Of its files together."""


class LeaseLostError(Exception):
    """The task was taken over before the call began. What becomes of the call is for its new worker to say."""


class ToolRun:
    """Runs a tool within its time limit, screens its result, and stores what is too large for the journal."""

    def __init__(
        self,
        deployment: Deployment,
        key: Key,
        agent: Agent,
        task: Task,
        call: Call,
        ask: Callable[[Call, str, Json | None], Awaitable[str]],
        still_holds: Callable[[], Awaitable[bool]],
    ) -> None:
        self._still_holds = still_holds
        self.call, self.tool = call, agent.tools[call.tool]
        self._deployment, self._key, self._agent, self._task, self._ask_user = deployment, key, agent, task, ask
        self._files = CallFiles(deployment, key, task)
        self._seconds = call.timing.limit or self.tool.timeout_seconds
        self._limit: TimeLimit | None = None
        self._rulings: list[GuardrailRuled] = []
        self._untrusted = False
        self._blocked = ""
        self._given: GivenResult | None = None

    async def prepare(self, context: DecisionContext, before_call: BeforeCall) -> None:
        """Do all that takes time before the call, so that the lease can be checked afterwards."""
        task, call, inputs, files = self._task, self.call, None, {}
        self.tool = self.tool.for_user(context.user)
        self._given = await before_call(self._deployment, task, call, self.tool)
        if self._given:
            return
        if self.tool.wants_files:
            inputs = copy.deepcopy(task.start.content.inputs)
            named = self._own_arguments().get("files", ()) if sends_files(self._agent, call.tool) else None
            files = await self._files.get(named, fetch=not (self.tool.fetches_files or is_isolated(self.tool)))
        if sends_files(self._agent, call.tool) and "before_tool" in self._agent.phases:
            # Their verdicts are on record, and their redactions are not.
            check = check_of(task, "before_tool", task.steps, "", call, arguments=(given := self._own_arguments()))
            sent = [file for name, file in files.items() if name in given.get("files", ())]
            screening, sent = await screen_files(self._agent.guards, check, Screening("", ()), sent)
            self._blocked, files = screening.blocked, {file.name: file for file in sent}
        tool_context = partial(self._context, context, inputs, files)
        self._run = ToolInvocation(
            tool_context, self._ask, Recorded(self._deployment, task, call), self._seconds, self._delay
        )

    def close(self) -> None:
        """Take back the clear bytes of the task's files."""
        self._files.close()

    def _context(self, context: DecisionContext, inputs: object, files: dict[str, File]) -> ToolContext:
        task, call = self._task, self.call
        return ToolContext(
            user=task.id.user,
            mission=task.id.mission,
            task=task.id.task,
            actor=self._agent.actor.id,
            idempotency_key=hashlib.sha256(f"{task.id} {task.started_at} {call.id}".encode()).hexdigest()[:32],
            inputs=inputs,
            files=files,
            traceparent=traceparent(task, call_span(task, call.id, call.attempt)),
            scopes=context.rights(task).data_scopes(self._agent.definition.scopes),
            private=copy.deepcopy(task.start.content.private or {}),
            state=copy.deepcopy(task.tool_state),
        )

    async def write(self, overdue: Callable[[], None]) -> ToolReported | None:
        """Run a write. Returns None if nobody knows its outcome.

        A write is never cut off: its time limit only calls `overdue`, which brings a person in.
        """
        if self._given:
            return await self._pass_on(self._given)
        self._limit = TimeLimit(self._seconds, overdue)
        try:
            return await self._finish(*await self._call())
        except UnknownOutcomeError:
            return None
        finally:
            self._limit.cancel()

    async def read(self) -> ToolReported:
        """Run a call that is safe to repeat, and cut it off at its time limit."""
        if self._given:
            return await self._pass_on(self._given)
        tool, overdue = self.tool, asyncio.get_running_loop().create_future()
        self._limit = TimeLimit(self._seconds, lambda: overdue.done() or overdue.set_result(None))
        # Not awaited once canceled, since a tool may swallow that.
        running = asyncio.create_task(self._call())
        try:
            await asyncio.wait([running, overdue], return_when=asyncio.FIRST_COMPLETED)
            if not running.done():
                return self.report("timeout", f"{tool.name} gave no result within {self._seconds:g} seconds")
        finally:
            self._limit.cancel()
            running.cancel()
        return await self._finish(*running.result())

    async def _pass_on(self, given: GivenResult) -> ToolReported:
        """Report a result that is already stored and cut, once the agent's guardrails have seen its text."""
        agent, call, task, (outcome, result, untrusted) = self._agent, self.call, self._task, given
        if "after_tool" in agent.phases:
            check = check_of(task, "after_tool", task.steps, result.text, call, arguments=self._own_arguments())
            screening = await screen(agent.guards, check)
            self._rulings = rulings_of(screening, check, call.id, agent.definition.approvers)
            if screening.blocked:
                outcome, result = "blocked", CallResult(f"The result of {call.tool} is withheld: {screening.blocked}")
            elif screening.text != result.text:
                result = replace(result, text=screening.text, whole=None, reads_on=False)
        untrusted = untrusted or call.tool in agent.untrusted_tools
        rulings = tuple(self._rulings)
        return ToolReported(agent.actor, call.id, call.tool, call.attempt, outcome, result, untrusted, rulings)

    async def _finish(self, outcome: Outcome, output: ToolOutput) -> ToolReported:
        report = await self._store(*await self._screen(outcome, output))
        return await with_reading(self._agent, Recorded(self._deployment, self._task, self.call), output, report)

    async def _ask(self, text: str, form: Json | None = None) -> str:
        with self._limit.paused() if self._limit else nullcontext():
            return await self._ask_user(self.call, valid_unicode(text), form)

    @asynccontextmanager
    async def _delay(self) -> AsyncIterator[None]:
        """Around a wait for a tool process: the time limit stops, and the lease is checked again."""
        assert self._limit is not None
        if self._limit.has_expired:
            raise ToolFailedError("it did not run, since another call blocked its process")
        with self._limit.paused():
            yield
            if not await self._still_holds():
                raise LeaseLostError

    async def _call(self) -> tuple[Outcome, ToolOutput]:
        tool = self.tool
        if self._blocked:
            return "blocked", ToolOutput(f"{tool.name} did not run: {self._blocked}")
        try:
            return "ok", await tool.run(tool.validate(self._own_arguments()), self._run)
        except LeaseLostError:
            raise
        except OverdueError:
            return "timeout", ToolOutput(f"{tool.name} gave no result within {self._seconds:g} seconds")
        except ToolFailedError as error:
            if isinstance(error, UnknownOutcomeError) and self.call.effect == "write":
                raise
            return "error", ToolOutput(f"{tool.name} failed: {valid_unicode(str(error))}")
        except CrashedError as error:
            raise CrashedError(f"{tool.name} (call {self.call.id})") from error
        except Exception as error:
            log.warning("a tool raised", tool=tool.name, exc_info=error)
            return "error", ToolOutput(f"{tool.name} failed: {tool.describe(error)}")

    def _own_arguments(self) -> Json:
        """Return a copy of the arguments, or a tool that changes them would change the task's state too."""
        return arguments_of(self.call) if self.call.arguments is None else copy.deepcopy(self.call.arguments)

    async def _screen(self, outcome: Outcome, output: ToolOutput) -> tuple[Outcome, ToolOutput]:
        """Apply the guardrails before the result is stored, so that what they remove never reaches the journal."""
        agent, tool, task = self._agent, self.tool, self._task
        self._untrusted = output.untrusted or tool.name in agent.untrusted_tools
        has_schema = outcome == "ok" and tool.output_schema is not None
        if tool.name == INSTRUCTIONS or (not has_schema and "after_tool" not in agent.phases):
            return outcome, output
        check = check_of(task, "after_tool", task.steps, output.text, self.call, arguments=self._own_arguments())
        guards = [Guard(output_schema, {"schema": tool.output_schema})] if has_schema else []
        screening = await screen([*guards, *agent.guards], check)
        screening, files = await screen_files(agent.guards, check, screening, output.files)
        if screening.crashed and self.call.effect != "write":  # A write has happened, so it is recorded as withheld.
            raise CrashedError(f"the guardrail {screening.crashed}")
        self._rulings = rulings_of(screening, check, self.call.id, agent.definition.approvers)
        if screening.blocked:
            return "blocked", ToolOutput(f"{tool.name} ran, but its result is withheld: {screening.blocked}")
        return outcome, ToolOutput(screening.text, files)

    def report(self, outcome: Outcome, result: CallResult | str) -> ToolReported:
        result = CallResult(result) if isinstance(result, str) else result
        result = replace(result, cites=True) if self.tool.cites and outcome == "ok" else result
        if outcome == "ok" and self.tool.wants_files:
            outcome, result = self._with_state(result)
        if self._memo:
            result = replace(result, memo=self._memo)
        call, rulings = self.call, tuple(self._rulings)
        return ToolReported(
            self._agent.actor, call.id, call.tool, call.attempt, outcome, result, self._untrusted, rulings
        )

    @property
    def _memo(self) -> Json | None:
        return self._run.memo if hasattr(self, "_run") else None  # It has none if it failed to prepare.

    def _with_state(self, result: CallResult) -> tuple[Outcome, CallResult]:
        left = self._run.left or left_in(self._run.context.state)
        if left.problem:
            return without_state(self.call, "ok", result, left.problem)
        return "ok", replace(result, state=change_between(self._task.tool_state, json.decode(left.data)))

    async def _store(self, outcome: Outcome, output: ToolOutput) -> ToolReported:
        text, chars = output.text, self._agent.definition.result_chars
        if self.tool.name == INSTRUCTIONS or (len(text) <= chars and not output.files):
            return self.report(outcome, text)
        whole = text.encode()
        if excess := _excess(len(whole), output.files):
            return self.report("error", f"{self.tool.name} ran, but its result was dropped: {excess}")
        files = tuple([await self._files.put(file) for file in output.files])
        if len(text) <= chars:
            return self.report(outcome, CallResult(text, files=files))
        stored = await self._files.put(File(f"{self._task.id.task}.{self.call.id}.txt", whole, "text/plain"))
        chars = max(text.rfind("\n", 0, chars), 0) if self.tool.cites else chars  # Half an address is another one.
        mark = f"\n[Excerpt: the first {chars} of {len(text)} characters. The whole result is stored.]"
        return self.report(outcome, CallResult(text[:chars] + mark, replace(stored, excerpt=""), files))


def _excess(text_bytes: int, files: tuple[File, ...]) -> str:
    """Which limit a result is past, if any."""
    if large := [file for file in files if file.size > MAX_FILE_BYTES]:
        return file_too_large(large[0].name).message
    for found, most, what in (
        (text_bytes, MAX_RESULT_BYTES, "bytes of text"),
        (len(files), MAX_FILES, "files"),
        (sum(file.size for file in files), MAX_RESULT_FILE_BYTES, "bytes in files"),
    ):
        if found > most:
            return f"it has {found} {what}, past the limit of {most}"
    return ""
