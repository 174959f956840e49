"""What a worker calls in place of users' functions. Each has the same definition, and runs in a tool process."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import structlog
from msgspec import json

from ...base.json import Json
from ...base.stacks import RaisedElsewhereError
from .. import guardrail
from ..base import CrashedError, OverdueError, Tool, ToolFailedError, ToolInvocation
from ..function_tool import FunctionTool
from ..guardrail import CRASHED, Check, Guard, Verdict
from ..guards import BUILT_IN
from ..loading import load_source
from ..output import ToolOutput
from ..workflow.function import NodeTool
from . import messages as m
from .file_passing import unpack_file
from .pool import ToolProcesses
from .snapshot import take_snapshot

log = structlog.get_logger()

STEP_SECONDS = 30


class Isolation:
    """Makes the stand-ins for the code in some files, and owns the processes that run it."""

    def __init__(self, most: int, memory_megabytes: float | None) -> None:
        """With `most` at 0 nothing is replaced, so the code runs in this process."""
        self._is_on, self._code, self._addresses = most > 0, m.LoadCode([], {}), dict[int, m.Address]()
        self.processes = ToolProcesses(self._code, most, memory_megabytes)

    def include(self, sources: Sequence[str], folder: Path) -> None:
        """Have tool processes import these files or modules, which are loaded here already."""
        if not (self._is_on and sources):
            return
        folders = {folder := folder.resolve()}
        for source in map(str.strip, sources):
            module, _ = load_source(source, folder)
            folders.add((folder / Path(source).expanduser()).resolve().parent)
            self._code.modules.append(module.__name__)
            self._addresses |= {id(value): (module.__name__, name) for name, value in list(vars(module).items())}
        self._code.texts |= take_snapshot(folders)

    def address_of(self, value: object) -> m.Address | None:
        """Where a tool process finds this function or workflow. None for those that stay in the worker."""
        return self._addresses.get(id(value))

    def tools(self, tools: Mapping[str, Tool]) -> dict[str, Tool]:
        def stand_in(tool: Tool) -> Tool:
            if type(tool) is FunctionTool and (address := self.address_of(tool.function)):
                return _IsolatedTool(tool, address, self.processes)
            return tool

        return {name: stand_in(tool) for name, tool in tools.items()}

    def guard(self, guard: Guard) -> Guard:
        address = None if guard.function in BUILT_IN.values() else self.address_of(guard.function)
        return _IsolatedGuard(guard, address, self.processes) if address else guard

    def node(self, node: NodeTool, workflow: m.Address) -> NodeTool:
        return _IsolatedNode(node, workflow, self.processes)

    async def step(self, workflow: m.Address, user: str, question: bytes) -> str:
        """The answer of `workflow.steps.answer`. Raises ToolFailedError or CrashedError."""
        return _output("", await self.processes.call(user, m.RunStep(workflow, 0, question), STEP_SECONDS)).text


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
    return _output(tool.name, await processes.call(user, request, seconds, is_write=is_write, delay=run.delay))


def _output(tool: str, reply: m.CodeReturned | m.CodeRuled | m.CodeRaised) -> ToolOutput:
    if isinstance(reply, m.CodeRaised):
        log.warning("a tool raised", tool=tool, exc_info=RaisedElsewhereError(reply.facts))
        raise ToolFailedError(reply.description)
    return ToolOutput(reply.text, tuple(map(unpack_file, reply.files)) if isinstance(reply, m.CodeReturned) else ())
