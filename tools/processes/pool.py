"""A worker's tool processes: which one runs a call, and what becomes of a call whose process is lost."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from contextvars import Context

import psutil

from ..base import CrashedError, OverdueError, ToolFailedError, UnknownOutcomeError
from . import messages as m
from .process import Ending, Interrupted, ToolProcess

Delay = Callable[[], AbstractAsyncContextManager[object]]

IDLE_SECONDS = 60.0
_WATCH_SECONDS = 0.25
_START_SECONDS = 1.0
"""How long after it was sent a call may still begin. Past that, its lease is checked again."""
_PER_USER = 4
"""How many processes one user's stuck calls and suspects can take up."""
_GUILTY_AT = 2
"""A call that was alone in a process that crashed is guilty the second time: once may have been someone's `kill`."""
_MOST_RUNS = 5
_BUSY_AT = 8
"""With so many requests under way in each of a user's processes, the user's code agents get another."""
_MOST_FOR_RUNS = min(os.cpu_count() or 1, _PER_USER - 1)


class ToolProcesses:
    """Starts tool processes as calls need them.

    While a process has calls of one user, another user's go elsewhere, until `most` processes take calls. Those that
    are blocked, draining or reserved do not count towards that.
    """

    def __init__(self, code: m.LoadCode, most: int, memory_megabytes: float | None) -> None:
        self._code, self._most = code, most
        self._memory_bytes = memory_megabytes * 1e6 if memory_megabytes else psutil.virtual_memory().total / 2
        self._processes: list[ToolProcess] = []
        self._timer: asyncio.TimerHandle | None = None
        self._is_closed = False

    async def close(self) -> None:
        """End the processes. One with a write in flight stays until that ends, since its result is still wanted."""
        self._is_closed = True
        for process in self._processes:
            if not process.is_needed:
                process.end()
        if exits := [process.exited for process in self._processes if process.exited]:
            await asyncio.wait(exits)

    async def call(
        self, user: str, request: m.CodeRequest, seconds: float, *, is_write: bool = False, delay: Delay = nullcontext
    ) -> m.CodeReturned | m.CodeRuled | m.CodeRaised:
        """Run a request, and again if it is no write and its process is lost. Any wait before a run is within `delay`.

        Raises UnknownOutcomeError for a write that was interrupted, CrashedError for a call that is what ends its
        process, and OverdueError. A write has no time limit while it leaves its process in peace.
        """
        lost = crashes = 0
        allowed, is_first = _START_SECONDS, True
        while True:
            process = self._place(user, is_suspect=False) if is_first else None
            if process is None or not process.is_ready:
                process = await self._wait_for(user, delay, is_suspect=lost > 0)
            is_first, request.start_by = False, time.monotonic() + allowed
            id, ending = process.send(request, seconds, is_write=is_write)
            try:
                reply = await ending
            except asyncio.CancelledError:
                process.cancel(id)
                raise
            if isinstance(reply, m.NotBegun):
                allowed += _START_SECONDS / 4  # Its arguments may take that long to pass.
            elif not isinstance(reply, Interrupted):
                return reply
            elif is_write:
                raise UnknownOutcomeError("its process ended during the call")
            elif reply.cause == "overdue":
                raise OverdueError(f"it gave no result within {seconds:g} seconds")
            else:
                lost, crashes = lost + 1, crashes + (reply.cause == "crashed" and reply.was_alone)
                if crashes >= _GUILTY_AT or lost >= _MOST_RUNS:
                    raise CrashedError("it ends its process, or takes it past the memory limit")

    async def choose(self, user: str, *, is_suspect: bool) -> ToolProcess:
        """Return a process that is ready, for requests that must all go to the same one. Raises ToolFailedError."""
        process = None if is_suspect else self._least_busy(user) or self._place(user, is_suspect=False)
        return (
            process if process and process.is_ready else await self._wait_for(user, nullcontext, is_suspect=is_suspect)
        )

    def _least_busy(self, user: str) -> ToolProcess | None:
        """Return the user's ready process with the fewest runs. If all are busy, start one for later runs."""
        shared = [each for each in self._processes if not each.has_ended and each.takes_calls]
        own = [each for each in shared if user in each.users and not each.is_reserved]
        has_room = len(shared) < self._most and len(self._processes) < self._most * _PER_USER
        if has_room and 0 < len(own) < _MOST_FOR_RUNS and all(each.load >= _BUSY_AT for each in own):
            with suppress(ToolFailedError):
                Context().run(self._start).users = {user}
        return min((each for each in own if each.is_ready), key=lambda each: each.runs, default=None)

    async def call_in(
        self, process: ToolProcess, request: m.CodeRequest, seconds: float, *, is_write: bool, delay: Delay
    ) -> Ending:
        """Run a request in this process. NotBegun means that the process has ended, and the request never began."""
        allowed = _START_SECONDS
        while not process.has_ended:
            request.start_by = time.monotonic() + allowed
            id, ending = process.send(request, seconds, is_write=is_write)
            try:
                if not isinstance(reply := await ending, m.NotBegun):
                    return reply
            except asyncio.CancelledError:
                process.cancel(id)
                raise
            async with delay():
                allowed += _START_SECONDS / 4
        return m.NotBegun()

    async def _wait_for(self, user: str, delay: Delay, *, is_suspect: bool) -> ToolProcess:
        failures = 0
        while True:
            process = None
            try:
                async with delay():
                    while (process := self._place(user, is_suspect=is_suspect)) is None:  # noqa: ASYNC110
                        await asyncio.sleep(_WATCH_SECONDS / 4)
                    process.waiting += 1
                    if (problem := await asyncio.shield(process.loading)) and (failures := failures + 1) > 1:
                        raise ToolFailedError(f"it did not run, since no tool process could start: {problem}")
            finally:
                if process:
                    process.waiting -= 1
            if process and not process.has_ended:
                return process

    def _place(self, user: str, *, is_suspect: bool) -> ToolProcess | None:
        """The process for a call of this user, or None if the call must wait."""
        if not is_suspect:
            for process in self._processes:
                if user in process.users and not process.is_reserved and process.takes_calls:
                    return process
        alive = [each for each in self._processes if not each.has_ended]
        if sum(user in each.users and not each.is_idle for each in alive) >= _PER_USER:
            return None
        shared = [each for each in alive if each.takes_calls]
        process = next((each for each in shared if each.is_idle), None)
        if process is None and (is_suspect or len(shared) < self._most) and len(alive) < self._most * _PER_USER:
            process = Context().run(self._start)  # Its log lines must not name the mission that first needed it.
        if process is not None:
            process.users, process.is_reserved = {user}, is_suspect
        elif shared and not is_suspect:
            (process := min(shared, key=lambda each: each.load)).users.add(user)
        return process

    def _start(self) -> ToolProcess:
        try:
            self._processes.append(process := ToolProcess(self._code))
        except OSError as error:
            raise ToolFailedError(f"it did not run, since no tool process could start: {error.strerror}") from error
        self._timer = self._timer or asyncio.get_running_loop().call_later(_WATCH_SECONDS, self._watch)
        return process

    def _watch(self) -> None:
        self._processes = [each for each in self._processes if not (each.exited and each.exited.done())]
        self._timer = asyncio.get_running_loop().call_later(_WATCH_SECONDS, self._watch) if self._processes else None
        idle_since = time.monotonic() - IDLE_SECONDS
        for number, process in enumerate([each for each in self._processes if not each.has_ended]):
            # The oldest stays, with the globals of its modules.
            is_spare = number > 0 and process.is_idle and not process.runs and process.used_at < idle_since
            if is_spare or (self._is_closed and not process.is_needed):
                process.end()
            else:
                process.watch(self._memory_bytes)
