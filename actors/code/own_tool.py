"""A tool that an agent's code brings with it. Remit knows its name and effect, and the code has its function."""

from collections.abc import Callable

import structlog
from msgspec import json, to_builtins

from ...base.errors import RemitError
from ...base.json import Json
from ...base.stacks import RaisedElsewhereError
from ...base.text import quoted
from ...events.task import Task
from ...events.values import Effect, ToolSpec
from ...tools.base import Tool, ToolFailedError, ToolInvocation
from ...tools.code.exchange import OwnResult
from ...tools.output import ToolOutput
from .live_run import LiveRun

log = structlog.get_logger()


class OwnTool(Tool):
    """Runs the function that the code passed with its call, in the process where that code waits."""

    def __init__(self, spec: ToolSpec, effect: Effect, run_of: Callable[[Task], LiveRun]) -> None:
        super().__init__(spec=spec, effect=effect, origin="the agent's code")
        self._run_of = run_of

    def validate(self, arguments: Json) -> Json:
        """The code checks the rest, by its own types."""
        if not isinstance(arguments, dict):
            problem = f"expected a JSON object (given: {quoted(arguments)})"
            raise RemitError("bad_arguments", f"bad arguments for {self.name}: {problem}")
        return arguments

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        assert run.recorded is not None
        output = await self._run_of(run.recorded.task).call(arguments, run, is_write=self.effect == "write")
        result = json.decode(output.text, type=OwnResult)
        run.memo = to_builtins(result.memo)
        if result.facts:
            log.warning("a tool raised", tool=self.name, exc_info=RaisedElsewhereError(result.facts))
        if result.failed:
            raise ToolFailedError(result.text)
        return ToolOutput(result.text, output.files, result.untrusted)
