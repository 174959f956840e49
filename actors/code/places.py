"""Where a run of an agent's code is kept, as its worker sees it: in one tool process, or in the worker itself."""

import dataclasses
import uuid
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, nullcontext
from typing import Protocol

from msgspec import json

from ...tools.base import OverdueError, ToolFailedError, UnknownOutcomeError
from ...tools.code import exchange as x
from ...tools.code.session import Sessions, describe
from ...tools.context import ToolContext
from ...tools.output import ToolOutput
from ...tools.processes import messages as m
from ...tools.processes.pool import Delay
from ...tools.processes.process import Interrupted, ToolProcess
from ...tools.processes.stand_ins import Isolation, output_of

_GRACE_SECONDS = 10


class RunLostError(Exception):
    """The run's process has ended. What it was asked either had not begun, or is safe to repeat."""

    def __init__(self, *, had_begun: bool) -> None:
        self.had_begun = had_begun


class RunPlace(Protocol):
    """One run of the code. Its methods raise RunLostError, or ToolFailedError if the request itself failed."""

    async def advance(self, request: x.Advance, context: ToolContext | None) -> str:
        """Return a `Progress` as JSON. The first request has a start, and comes with the context."""
        ...

    async def call(self, call: x.OwnCall, seconds: float, delay: Delay, *, is_write: bool) -> ToolOutput:
        """Run an own tool. The output's text is an `OwnResult`."""
        ...

    def close(self, *, has_ended: bool) -> None: ...


async def new_place(isolation: Isolation, user: str, *, is_suspect: bool) -> RunPlace:
    if not isolation.is_on:
        return _InWorker(isolation)
    return _InProcess(isolation, await isolation.processes.choose(user, is_suspect=is_suspect))


class _InProcess:
    def __init__(self, isolation: Isolation, process: ToolProcess) -> None:
        self._processes, self._process, self._id = isolation.processes, process, uuid.uuid4().hex
        process.runs += 1

    async def advance(self, request: x.Advance, context: ToolContext | None) -> str:
        message = m.AdvanceRun((), 0, self._id, json.encode(request), context and m.pack_context(context))
        return (await self._send(message, x.CODE_SECONDS + _GRACE_SECONDS, nullcontext, is_write=False)).text

    async def call(self, call: x.OwnCall, seconds: float, delay: Delay, *, is_write: bool) -> ToolOutput:
        return await self._send(m.RunOwnTool((), 0, self._id, json.encode(call)), seconds, delay, is_write=is_write)

    async def _send(self, request: m.CodeRequest, seconds: float, delay: Delay, *, is_write: bool) -> ToolOutput:
        reply = await self._processes.call_in(self._process, request, seconds, is_write=is_write, delay=delay)
        if isinstance(reply, m.NotBegun):
            raise RunLostError(had_begun=False)
        if not isinstance(reply, Interrupted):
            return output_of("", reply)
        if is_write:
            raise UnknownOutcomeError("its process ended during the call")
        if reply.cause == "overdue":
            raise OverdueError(f"it gave no result within {seconds:g} seconds")
        raise RunLostError(had_begun=True)

    def close(self, *, has_ended: bool) -> None:
        self._process.runs -= 1
        if not (has_ended or self._process.has_ended):
            self._process.send(m.CloseRun((), float("inf"), self._id), x.CODE_SECONDS, is_write=False)


class _InWorker:
    def __init__(self, isolation: Isolation) -> None:
        self._isolation, self._sessions = isolation, Sessions()

    async def advance(self, request: x.Advance, context: ToolContext | None) -> str:
        @asynccontextmanager
        async def opened() -> AsyncIterator[ToolContext]:
            assert context is not None
            async with self._isolation.shared() as shared:
                yield dataclasses.replace(context, shared=shared)

        return (await _guarded(self._sessions.advance("", json.encode(request), opened))).text

    async def call(self, call: x.OwnCall, seconds: float, delay: Delay, *, is_write: bool) -> ToolOutput:
        # Through JSON, so that the tool gets the same values as in a tool process.
        return await _guarded(self._sessions[""].call(json.decode(json.encode(call), type=x.OwnCall)))

    def close(self, *, has_ended: bool) -> None:
        self._sessions.close("")


async def _guarded(work: Awaitable[ToolOutput]) -> ToolOutput:
    try:
        return await work
    except Exception as error:
        raise ToolFailedError(describe(error)) from error
