"""Users' functions within their lifespan, where they run in the worker itself: with `tool_processes = 0`."""

import dataclasses
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

import structlog
from msgspec.structs import replace

from ...base.json import Json
from ..base import ToolFailedError, ToolInvocation
from ..function_tool import FunctionTool
from ..guardrail import Check, Guard, Verdict
from ..lifespan import Lifespan, LifespanError
from ..output import ToolOutput
from ..workflow.function import NodeTool

log = structlog.get_logger()


class LocalLifespan:
    """A lifespan in the worker's own process. A write that outlasts its worker keeps it open until that ends."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._lifespan, self._holders, self._is_closed = Lifespan(function), 0, False

    async def close(self) -> None:
        self._is_closed = True
        if not self._holders:
            await self._lifespan.close()

    @asynccontextmanager
    async def used(
        self, delay: Callable[[], AbstractAsyncContextManager[object]] = nullcontext, *, is_write: bool = False
    ) -> AsyncIterator[Any]:
        """Give what the lifespan yielded. Raises ToolFailedError if it cannot be opened."""
        holds = is_write or self._is_closed
        self._holders += holds
        try:
            if not self._lifespan.is_open:
                async with delay():
                    await self._open()
            yield self._lifespan.shared
        finally:
            self._holders -= holds
            if holds and self._is_closed:
                await self.close()

    async def _open(self) -> None:
        try:
            await self._lifespan.open()
        except LifespanError as error:
            log.error("the lifespan could not be opened", exc_info=error.__cause__)
            raise ToolFailedError(f"it did not run, since {error}") from error


class LocalTool(FunctionTool):
    """A user's tool that opens the lifespan before it runs."""

    def __init__(self, tool: FunctionTool, lifespan: LocalLifespan) -> None:
        vars(self).update(vars(tool))
        self._lifespan = lifespan

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        async with self._lifespan.used(run.delay, is_write=self.effect == "write") as shared:
            return await super().run(arguments, _sharing(run, shared))

    async def run_inverse(self, arguments: Json, result: str, run: ToolInvocation) -> ToolOutput:
        async with self._lifespan.used(run.delay, is_write=True):
            return await super().run_inverse(arguments, result, run)


class LocalNode(NodeTool):
    """A workflow's function node that opens the lifespan before it runs."""

    def __init__(self, node: NodeTool, lifespan: LocalLifespan) -> None:
        vars(self).update(vars(node))
        self._lifespan = lifespan

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        async with self._lifespan.used(run.delay, is_write=self.effect == "write") as shared:
            return await super().run(arguments, _sharing(run, shared))


class LocalGuard(Guard):
    """A user's guardrail that opens the lifespan before it runs."""

    def __init__(self, guard: Guard, lifespan: LocalLifespan) -> None:
        vars(self).update(vars(guard))
        self._lifespan = lifespan

    async def run(self, check: Check) -> Verdict:
        try:
            async with self._lifespan.used():
                return await super().run(check)
        except ToolFailedError as error:
            return Verdict.block(str(error))


def _sharing(run: ToolInvocation, shared: Any) -> ToolInvocation:
    return replace(run, _context=dataclasses.replace(run.context, shared=shared))
