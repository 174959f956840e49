"""What a worker calls in place of users' functions. Each has the same definition, and runs in a tool process."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import Any

import structlog
from msgspec import json

from ...base.json import Json
from ...base.stacks import RaisedElsewhereError
from .. import guardrail
from ..base import CrashedError, OverdueError, Tool, ToolFailedError, ToolInvocation
from ..function_tool import FunctionTool
from ..guardrail import CRASHED, Check, Guard, Verdict
from ..guards import BUILT_IN
from ..instructions import instructions_tool
from ..loading import lifespan_in, load_instructions, load_source
from ..output import ToolOutput
from ..shapes.base import Shape
from ..shapes.classes import verdict_of
from ..threads import run_guarded
from ..workflow.function import NodeTool
from . import messages as m
from .file_passing import unpack_file
from .local import LocalGuard, LocalLifespan, LocalNode, LocalTool
from .pool import ToolProcesses
from .snapshot import take_snapshot

log = structlog.get_logger()

STEP_SECONDS = 30


class Isolation:
    """Makes the stand-ins for the code in some files, and owns the processes that run it."""

    def __init__(self, most: int, memory_megabytes: float | None) -> None:
        """With `most` at 0 nothing is replaced, so the code runs in this process."""
        self.is_on, self._code, self._addresses = most > 0, m.LoadCode([], {}), dict[int, m.Address]()
        self.processes = ToolProcesses(self._code, most, memory_megabytes)
        self._lifespan: Callable[..., Any] | None = None
        self._local: LocalLifespan | None = None

    async def close(self) -> None:
        await self.processes.close()
        if self._local:
            await self._local.close()

    def shared(self) -> AbstractAsyncContextManager[Any]:
        """Give what the lifespan yielded, for code that runs in this process."""
        return self._local.used() if self._local else nullcontext()

    def include(self, sources: Sequence[str], folder: Path, frameworks: Sequence[str] = ()) -> None:
        """Have tool processes import these files or modules, which are loaded here already, after these frameworks."""
        self._code.frameworks += frameworks
        for source in sources:
            self._lifespan = lifespan_in(load_source(source.strip(), folder.resolve())[0], self._lifespan)
        if self._lifespan and not (self.is_on or self._local):
            self._local = LocalLifespan(self._lifespan)
        if not (self.is_on and sources):
            return
        folders = {folder := folder.resolve()}
        for source in map(str.strip, sources):
            module, _ = load_source(source, folder)
            folders.add((folder / Path(source).expanduser()).resolve().parent)
            self._code.modules.append(module.__name__)
            self._addresses |= {id(value): (module.__name__, name) for name, value in list(vars(module).items())}
        self._code.texts |= take_snapshot(folders)
        self._code.lifespan = self.address_of(self._lifespan) if self._lifespan else None

    def instructions(self, reference: str, folder: Path) -> Tool:
        """The tool that runs an agent's `instructions_from` function. Raises RemitError."""
        source, function = load_instructions(reference, folder)
        self.include([source], folder)
        tool = instructions_tool(function)
        if address := self.address_of(function):
            return _IsolatedTool(tool, address, self.processes)
        return LocalTool(tool, self._local) if self._local else tool

    def address_of(self, value: object) -> m.Address | None:
        """Where a tool process finds this function or workflow. None for those that stay in the worker."""
        return self._addresses.get(id(value))

    def tools(self, tools: Mapping[str, Tool]) -> dict[str, Tool]:
        def stand_in(tool: Tool) -> Tool:
            if type(tool) is FunctionTool and (address := self.address_of(tool.function)):
                return _IsolatedTool(tool, address, self.processes)
            return LocalTool(tool, self._local) if self._local and type(tool) is FunctionTool else tool

        return {name: stand_in(tool) for name, tool in tools.items()}

    def guard(self, guard: Guard) -> Guard:
        if self._local and guard.function not in BUILT_IN.values():
            return LocalGuard(guard, self._local)
        address = None if guard.function in BUILT_IN.values() else self.address_of(guard.function)
        return _IsolatedGuard(guard, address, self.processes) if address else guard

    def node(self, node: NodeTool, workflow: m.Address | None) -> NodeTool:
        if workflow:
            return _IsolatedNode(node, workflow, self.processes)
        return LocalNode(node, self._local) if self._local else node

    async def validate(self, shape: Shape, user: str, given: bytes) -> str:
        """The answer of `verdict_of`, for a class that serves as a schema."""
        try:
            if (address := self.address_of(shape.annotation)) is None:
                return await run_guarded(lambda: verdict_of(shape, given), False, str)
            return output_of("", await self.processes.call(user, m.RunValidators(address, 0, given), STEP_SECONDS)).text
        except (ToolFailedError, CrashedError, OverdueError, RuntimeError):
            problem = f"the validators of its class crashed, or took more than {STEP_SECONDS} seconds"
            return json.encode({"problem": problem}).decode()

    async def step(self, workflow: m.Address, user: str, question: bytes) -> str:
        """The answer of `workflow.steps.answer`. Raises ToolFailedError or CrashedError."""
        return output_of("", await self.processes.call(user, m.RunStep(workflow, 0, question), STEP_SECONDS)).text


def is_isolated(tool: Tool) -> bool:
    """Whether it runs in a tool process, which fetches each of the task's files when the tool first reads it."""
    return isinstance(tool, _IsolatedTool | _IsolatedNode)


class _IsolatedTool(FunctionTool):
    def __init__(self, tool: FunctionTool, address: m.Address, processes: ToolProcesses) -> None:
        vars(self).update(vars(tool))
        self._address, self._processes = address, processes

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        context = m.pack_context(run.context) if self.wants_files else None
        request = m.RunTool(self._address, 0, json.encode(arguments), context)
        return await _call(self._processes, self, request, run, is_write=self.effect == "write")

    async def run_inverse(self, arguments: Json, result: str, run: ToolInvocation) -> ToolOutput:
        request = m.RunInverse(self._address, 0, json.encode(arguments), result)
        return await _call(self._processes, self, request, run, is_write=True)


class _IsolatedNode(NodeTool):
    def __init__(self, node: NodeTool, address: m.Address, processes: ToolProcesses) -> None:
        vars(self).update(vars(node))
        self._address, self._processes = address, processes

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        assert run.recorded is not None
        task, context = run.recorded.task, m.pack_context(run.context) if self.wants_files else None
        values, left = json.encode(task.values), task.limits.tokens - task.tokens_used
        request = m.RunNode(self._address, 0, self._node.name, values, arguments.get("item"), left, context)
        return await _call(self._processes, self, request, run, is_write=self.effect == "write")


class _IsolatedGuard(Guard):
    def __init__(self, guard: Guard, address: m.Address, processes: ToolProcesses) -> None:
        vars(self).update(vars(guard))
        self._address, self._processes, self._options = address, processes, json.encode(guard.options)

    async def run(self, check: Check) -> Verdict:
        request = m.RunGuardrail(self._address, 0, self._options, json.encode(check))
        try:
            reply = await self._processes.call(check.user, request, guardrail.TIMEOUT_SECONDS)
        except CrashedError:
            return CRASHED
        except OverdueError:
            return Verdict.block(f"it gave no verdict within {guardrail.TIMEOUT_SECONDS} seconds")
        except ToolFailedError as error:
            return Verdict.block(str(error))
        if isinstance(reply, m.CodeRuled):
            return Verdict(reply.action, reply.reason, reply.text)
        return self.failed(RaisedElsewhereError(reply.facts if isinstance(reply, m.CodeRaised) else {}))


async def _call(
    processes: ToolProcesses, tool: Tool, request: m.CodeRequest, run: ToolInvocation, *, is_write: bool
) -> ToolOutput:
    user, seconds = run.recorded.task.id.user if run.recorded else "", run.seconds or tool.timeout_seconds
    reply = await processes.call(user, request, seconds, is_write=is_write, delay=run.delay)
    run.left = reply.left if isinstance(reply, m.CodeReturned) else None
    return output_of(tool.name, reply)


def output_of(tool: str, reply: m.CodeReturned | m.CodeRuled | m.CodeRaised) -> ToolOutput:
    if isinstance(reply, m.CodeRaised):
        log.warning("a tool raised", tool=tool, exc_info=RaisedElsewhereError(reply.facts))
        error = ToolFailedError(reply.description)
        error.trace = reply.trace
        raise error
    return ToolOutput(reply.text, tuple(map(unpack_file, reply.files)) if isinstance(reply, m.CodeReturned) else ())
