"""The calls that share a connection, and which of them a server's question belongs to."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar

from ..base import ToolFailedError, ToolInvocation

MAX_QUESTIONS = 20

current: ContextVar["McpCaller | None"] = ContextVar("mcp_caller", default=None)
"""The call that is running.

The SDK carries it to a question that came in the call's own reply; over stdio, protocol 2025-11-25 has no such link.
"""


class McpCaller:
    """One call in flight on a connection, through which the server can put questions to the call's user."""

    def __init__(self, run: ToolInvocation | None, limit: asyncio.Timeout, seconds: float) -> None:
        self.run, self.question_lock, self.is_over = run, asyncio.Lock(), False
        self.user = run.context.user if run else ""
        self.task = (self.user, run.context.mission, run.context.task) if run else None
        self._limit, self._seconds, self._questions = limit, seconds, 0

    @asynccontextmanager
    async def tool_question(self) -> AsyncIterator[ToolInvocation]:
        """Hold the call for one question at a time, and pause its timeout meanwhile."""
        self._questions += 1
        if self._questions > MAX_QUESTIONS:
            raise ToolFailedError(f"one call may ask at most {MAX_QUESTIONS} questions")
        async with self.question_lock:
            if self.run is None or not self._set_limit(None):
                raise ToolFailedError("nobody is there to answer")
            try:
                yield self.run
            finally:
                self._set_limit(asyncio.get_running_loop().time() + self._seconds)

    def _set_limit(self, when: float | None) -> bool:
        if is_running := not (self.is_over or self._limit.expired()):
            self._limit.reschedule(when)
        return is_running


class McpCallers:
    """The calls in flight on one connection, tracked so that a server's question goes to the right user."""

    def __init__(self) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self.needs_fresh_start = False
        """Whether to reconnect, because abandoned calls make it unclear whom a question is for."""
        self._running: list[McpCaller] = []
        self._gave_up: set[str] = set()
        """Users whose calls the server may still be working on."""

    @asynccontextmanager
    async def calling(self, run: ToolInvocation | None, seconds: float) -> AsyncIterator[None]:
        """Track a call for the length of the block. Raises TimeoutError after `seconds`."""
        async with asyncio.timeout(seconds) as limit:
            self._running.append(caller := McpCaller(run, limit, seconds))
            self.idle.clear()
            token = current.set(caller)
            try:
                yield
            except asyncio.CancelledError:
                self._gave_up.add(caller.user)
                raise
            finally:
                current.reset(token)
                caller.is_over = True
                self._running.remove(caller)
                if not self._running:
                    self.idle.set()

    def asked(self) -> McpCaller:
        """The call that a server's question belongs to.

        Raises ToolFailedError rather than guess between two users, or two tasks.
        """
        if caller := current.get():
            return caller
        users = {caller.user for caller in self._running}
        free = [caller for caller in self._running if not caller.question_lock.locked()] or self._running
        if self._gave_up - users:
            self.needs_fresh_start = True
        elif len(users) == 1 and len({caller.task for caller in free}) == 1:
            return free[0]
        raise ToolFailedError("the question does not say which of several calls it is for; try again later")
