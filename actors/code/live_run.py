"""Keeps the code of one task running, and level with its record, while a worker holds the task."""

import asyncio
import copy
import dataclasses
import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import MsgspecError, json
from msgspec.structs import replace

from ...base.errors import RemitError
from ...base.json import Json
from ...events.task import Task
from ...events.trace import traceparent
from ...events.values import Message, ToolSpec
from ...tools.base import CrashedError, ToolFailedError, ToolInvocation
from ...tools.code import exchange as x
from ...tools.context import ToolContext
from ...tools.output import ToolOutput
from ...tools.processes.stand_ins import Isolation
from ..decisions.context import Agent, DecisionContext
from ..decisions.instructions import instructions_of
from ..decisions.prompt import first_message, offered_tools
from ..worker.call_files import CallFiles
from ..worker.holding import HeldTask
from .places import RunLostError, RunPlace, new_place
from .record import BEGINNING, departure, fact_at, facts_after, position_of

_MOST_LOSSES = 3
_decode_progress = json.Decoder(x.Progress).decode


@dataclass(frozen=True)
class AgentCode:
    """Where an agent's code is found, and what runs it."""

    isolation: Isolation
    address: tuple[str, str]
    deps: tuple[str, str] | None
    subagents: tuple[str, ...]
    is_own_tool: Callable[[object], bool]


class LiveRun:
    """The suspended code of one task. It starts from the top when it is first needed, and again if it is lost.

    The code is handed a result while the decision that records it is being made. If that commit is then refused, the
    record may differ from what the code was told, and that too starts it anew.
    """

    def __init__(self, code: AgentCode, held: HeldTask) -> None:
        self._code, self._held = code, held
        self._place: RunPlace | None = None
        self._files: CallFiles | None = None
        self._position, self._last_fact = BEGINNING, None
        self._progress, self._has_ended = x.Progress(), False
        self._awaited: list[tuple[str, str]] = []
        """The name and arguments of each of the operations in `_progress`."""
        self._advancing, self._calls, self._is_closed = asyncio.Lock(), 0, False
        self.latest: tuple[Task, DecisionContext] | None = None
        """As of the last decision that may have started calls."""

    def awaits_calls_of(self, task: Task) -> bool:
        """Whether the code waits for this task's current calls. It may have been run for a state that proved stale."""
        return (
            self._place is not None
            and self._awaited == [(call.request.name, call.request.arguments) for call in task.calls]
            and fact_at(task, self._position) == self._last_fact
            and len(facts_after(task, self._position)) == 1
        )

    def close(self) -> None:
        """Stop the code. A write that is in flight ends first."""
        self._is_closed = True
        if not self._calls:
            self._leave()

    def _leave(self) -> None:
        if self._place:
            self._place.close(has_ended=self._has_ended)
        if self._files:
            self._files.close()
        self._place = self._files = None

    async def advance(self, task: Task, context: DecisionContext) -> str:
        """Hand the code all of the task's steps that it lacks, and return its `Progress`. Raises CrashedError."""
        async with self._advancing:
            return await self._advance_despite_losses(task, context, is_suspect=False)

    async def _advance_despite_losses(self, task: Task, context: DecisionContext, *, is_suspect: bool) -> str:
        for losses in range(_MOST_LOSSES):
            try:
                return await self._advance(task, context, is_suspect=is_suspect or losses > 0)
            except RunLostError:
                self._leave()
            except (ToolFailedError, MsgspecError) as error:
                self._leave()
                return json.encode(x.Progress(failure=("code_failed", f"the agent's code failed: {error}"))).decode()
        raise CrashedError("the agent's code")

    async def _advance(self, task: Task, context: DecisionContext, *, is_suspect: bool) -> str:
        if self._has_ended or fact_at(task, self._position) != self._last_fact:
            self._leave()
        start, tool_context, self._awaited = None, None, []
        if self._place is None:
            self._position, self._last_fact, self._has_ended = BEGINNING, None, False
            start, tool_context = await self._start_of(task, context.agent), await self._context_of(task, context)
            self._place = await new_place(self._code.isolation, task.id.user, is_suspect=is_suspect)
        facts = facts_after(task, self._position)
        unfinished = facts.pop() if any(call.status != "finished" for call in task.calls) else None
        assert not isinstance(unfinished, x.Replied)
        text = await self._place.advance(x.Advance(facts, start, unfinished), tool_context)
        if facts:
            self._position, self._last_fact = (facts[-1].step, isinstance(facts[-1], x.Called)), facts[-1]
        assert unfinished or self._position == position_of(task)
        self._progress = progress = _decode_progress(text)
        self._awaited = [(call.name, call.arguments) for call in (unfinished or progress).calls]
        self._has_ended = bool(progress.answer or progress.failure or progress.departs_at)
        if progress.departs_at:
            self._progress = x.Progress(failure=("departed", departure(task, progress)))
            return json.encode(self._progress).decode()
        return text

    async def _start_of(self, task: Task, agent: Agent) -> x.RunStart:
        given, code = task.start.content, self._code
        history: list[Message] = await self._held.earlier(task)
        instructions = (agent.definition.system + instructions_of(task)).strip()
        return x.RunStart(
            code.address,
            code.deps,
            given.objective,
            given.skill,
            first_message(task),
            history,
            instructions,
            self._tools_for(task, agent),
            code.subagents,
        )

    def _tools_for(self, task: Task, agent: Agent) -> list[ToolSpec]:
        specs = {spec.name: spec for spec in offered_tools(task, agent.definition) if spec.name != "ask"}
        # A framework would not repeat the call of a tool that has been taken away since.
        called = (
            call.tool for step in (*task.history, task.current_step) if step and step.number for call in step.calls
        )
        specs |= {name: agent.tools[name].spec for name in called if name in agent.tools and name not in specs}
        return [spec for name, spec in specs.items() if not self._code.is_own_tool(agent.tools.get(name))]

    async def _context_of(self, task: Task, context: DecisionContext) -> ToolContext:
        """Return the context with the files and the state as the task began, so that it is the same in each run."""
        given, recalled, agent = task.start.content, task.recalled, context.agent
        files = {file.name: file for file in (*(recalled.content.files if recalled else ()), *given.files)}
        self._files = CallFiles(self._held.deployment, self._held.key, replace(task, files=files))
        found = ToolContext(
            user=task.id.user,
            mission=task.id.mission,
            task=task.id.task,
            actor=agent.actor.id,
            idempotency_key=hashlib.sha256(f"{task.id} {task.started_at}".encode()).hexdigest()[:32],
            inputs=copy.deepcopy(given.inputs),
            traceparent=traceparent(task, task.span_id),
            scopes=context.rights(task).data_scopes(agent.definition.scopes),
            private=copy.deepcopy(given.private or {}),
            state=copy.deepcopy((recalled and recalled.content.state) or given.state),
        )
        try:
            return dataclasses.replace(found, files=await self._files.get(fetch=not self._code.isolation.is_on))
        except RemitError as error:
            raise ToolFailedError(f"it lacks a file: {error.message}") from error

    async def call(self, arguments: Json, run: ToolInvocation, *, is_write: bool) -> ToolOutput:
        """Run one of the code's own tools. The output's text is an `OwnResult`."""
        assert run.recorded is not None and run.seconds is not None
        call, context = run.recorded.call, run.context
        self._calls += 1
        try:
            losses = 0
            while losses < _MOST_LOSSES:
                place = await self._place_for(run, is_suspect=losses > 0)
                operation = self._progress.operations[int(call.id.partition(".")[2]) - 1]
                own = x.OwnCall(operation, arguments, bool(call.approval), context.idempotency_key, context.traceparent)
                try:
                    return await place.call(own, run.seconds, run.delay, is_write=is_write)
                except RunLostError as error:
                    losses += error.had_begun
                    if self._place is place:
                        self._leave()
            raise CrashedError("it ends its process, or takes it past the memory limit")
        finally:
            self._calls -= 1
            if self._is_closed:
                self.close()

    async def _place_for(self, run: ToolInvocation, *, is_suspect: bool) -> RunPlace:
        """Return where the code waits for the step's calls. If it was lost, it first runs up to them again."""
        if self._place is None or self._advancing.locked():
            async with run.delay(), self._advancing:
                if self._place is None and self.latest:
                    await self._advance_despite_losses(*self.latest, is_suspect=is_suspect)
        if self._place is None or self._has_ended:
            cause = self._progress.failure[1] if self._progress.failure else "the agent's code could not be started"
            raise ToolFailedError(f"it did not run, since {cause}")
        return self._place
