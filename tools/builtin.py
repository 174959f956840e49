"""Tools that Remit ships, declared by their signature as a user's are."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from ..base.json import Json
from ..base.validation import build
from ..events.values import Effect
from .base import ToolInvocation
from .function_tool import FunctionTool, tool
from .output import ToolOutput, to_output


class BuiltinTool(FunctionTool):
    """A tool of Remit's own, made from an async function or method that takes a `ToolInvocation` first."""

    def __init__(
        self,
        function: Callable[..., Awaitable[Any]],
        group: str,
        *,
        effect: Effect = "read",
        untrusted: bool = False,
        cites: bool = False,
    ) -> None:
        declared = tool(effect=effect, untrusted=untrusted)(function)
        signature = inspect.signature(function)
        declared.__dict__["__signature__"] = signature.replace(parameters=[*signature.parameters.values()][1:])
        super().__init__(declared, group, f"[{group}]")
        self.cites = cites

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        values = {name: build(value, self._signature.fields[name].annotation) for name, value in arguments.items()}
        result = await self.function(run, **values)
        return result if isinstance(result, ToolOutput) else to_output(result)
