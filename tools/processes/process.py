"""One tool process as its worker sees it: starting it, its calls in flight, watching it, and ending it."""

import asyncio
import mmap
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import psutil
import structlog

from ...base.stacks import RaisedElsewhereError
from ..file_copies import remove_abandoned
from ..lifespan import CLOSE_SECONDS
from ..threads import run_in_thread
from . import messages as m
from .channel import Channel
from .file_passing import FileLink
from .linux import hide_memory

log = structlog.get_logger()

_PROGRAM = "import sys; sys.path[:] = sys.argv[4:]; from remit.tools.processes.host import main; main()"
_WITHHELD = ("REMIT_KEY", "REMIT_NEW_KEY", "REMIT_METRICS_TOKEN")
_LOAD_SECONDS = 300
_EXIT_SECONDS = 2
_GRACE_SECONDS = 0.5
"""How long a call that is canceled at its time limit has to end."""
_BLOCKED_AT = 4
"""After so many looks without an answer, its loop counts as blocked. Not a time: the worker may have been frozen."""
_SPINNING = 0.15
"""The share of a core, over a second, from which a write that is past its time limit is not just waiting."""


@dataclass(slots=True)
class Interrupted:
    """A call that has no reply: it is past its time limit, or its process ended, or was killed over another call."""

    cause: Literal["overdue", "crashed", "beside"]
    was_alone: bool = False


Ending = m.ToWorker | Interrupted


@dataclass(slots=True)
class _Call:
    ending: asyncio.Future[Ending]
    start_by: float
    due: float
    is_write: bool

    def end(self, ending: Ending) -> None:
        if not self.ending.done():
            self.ending.set_result(ending)


class ToolProcess:
    """A child process that runs users' code. It is a new program, not a fork, and is given no key and no login."""

    def __init__(self, code: m.LoadCode) -> None:
        self.users: set[str] = set()
        self.waiting = 0
        """How many calls have chosen it, and have yet to be sent."""
        self.runs = 0
        """How many runs of agents' code are suspended in it."""
        self.is_reserved = False
        """Whether it runs one call alone, to see if that is what crashes."""
        self.is_ready = self.has_ended = self._is_draining = False
        self.used_at = time.monotonic()
        self._loop, self._calls, self._channel = (
            asyncio.get_running_loop(),
            dict[int, _Call](),
            Channel(self, m.ToWorker),
        )
        self._sample: tuple[float, float, bool] | None = None
        self._spins = self._is_gone = False
        self.exited: asyncio.Task[None] | None = None
        self._exit_seconds = _EXIT_SECONDS + (CLOSE_SECONDS if code.lifespan else 0)
        link = self._spawn()
        self.loading = asyncio.create_task(self._load(link, code))
        """Gives what went wrong, if anything did."""

    @property
    def is_idle(self) -> bool:
        return not (self._calls or self.waiting)

    @property
    def is_needed(self) -> bool:
        """Whether anyone waits for it."""
        return self.waiting > 0 or (self.is_ready and any(not call.ending.done() for call in self._calls.values()))

    @property
    def takes_calls(self) -> bool:
        if self.has_ended or self._is_draining or self._channel.unanswered_pings >= _BLOCKED_AT:
            return False
        return not self.is_reserved or self.is_idle

    @property
    def load(self) -> int:
        return len(self._calls) + self.waiting

    def _spawn(self) -> socket.socket:
        hide_memory()
        environment = {k: v for k, v in os.environ.items() if k not in _WITHHELD and not k.startswith("NATS_")}
        ours, theirs = socket.socketpair()
        our_files, their_files = socket.socketpair(type=socket.SOCK_DGRAM)
        with theirs, their_files, tempfile.TemporaryFile() as shared:
            shared.truncate(8)
            # The id of the last request that it took up, which can be read while its loop is blocked or after its end.
            self._reached = memoryview(mmap.mmap(shared.fileno(), 8)).cast("Q")
            passed = theirs.fileno(), shared.fileno(), their_files.fileno()
            self._child = subprocess.Popen(
                [sys.executable, "-u", "-c", _PROGRAM, *map(str, (*passed, *sys.path))],
                pass_fds=passed,
                env=environment,
                stdout=None if sys.stdout is sys.__stdout__ else 2,  # A command that redirects it keeps it for results.
                start_new_session=True,
            )
        self._usage = psutil.Process(self._child.pid)
        self._files = FileLink(our_files)
        return ours

    async def _load(self, link: socket.socket, code: m.LoadCode) -> str:
        await self._loop.create_unix_connection(lambda: self._channel, sock=link)
        if self.has_ended:
            self._channel.close()
            return "it ended at its start"
        ending = await self._open(code, float("inf"), _LOAD_SECONDS, is_write=False)[1]
        if isinstance(ending, m.CodeReturned):
            self.is_ready = True
            return ""
        self.end()
        if isinstance(ending, m.CodeRaised):
            tried = "import the tool files" + (" or open their lifespan" if code.lifespan else "")
            log.error(f"a tool process could not {tried}", exc_info=RaisedElsewhereError(ending.facts))
            return ending.description
        return "it ended or hung while it imported the tool files"

    def send(self, request: m.CodeRequest, seconds: float, *, is_write: bool) -> tuple[int, asyncio.Future[Ending]]:
        return self._open(request, request.start_by, seconds, is_write=is_write)

    def _open(
        self, body: object, start_by: float, seconds: float, *, is_write: bool
    ) -> tuple[int, asyncio.Future[Ending]]:
        id, ending = self._channel.request(body), self._loop.create_future()
        self.used_at = now = time.monotonic()
        self._calls[id] = _Call(ending, start_by, now + seconds + _GRACE_SECONDS, is_write)
        return id, ending

    def cancel(self, id: int) -> None:
        if id in self._calls:
            self._channel.cancel(id)

    def requested(self, id: int, request: object) -> None:
        self._channel.reply(id, None)  # The worker offers its tool processes nothing.

    def replied(self, id: int, reply: m.ToWorker | None) -> None:
        if isinstance(reply, m.CodeReturned):
            self._files.complete(reply.files)
        if reply is not None and (call := self._calls.pop(id, None)):
            call.end(reply)

    def canceled(self, id: int) -> None:
        """The worker answers each request at once, so none is left to cancel."""

    def disconnected(self) -> None:
        self._kill("it ended by itself", "crashed")

    def watch(self, memory_bytes: float) -> None:
        """Look at the process, and kill it if it is past a limit. Call this a few times a second."""
        now = time.monotonic()
        try:
            if self._is_gone:
                self.disconnected()  # A child of its own may keep the socket open.
            elif self._usage.memory_info().rss > memory_bytes:
                self._kill("it passed its memory limit", "crashed")
            elif self.is_ready:
                self._watch_calls(now)
            elif any(call.due < now for call in self._calls.values()):
                self._kill("it did not start in time", "crashed")
        except psutil.NoSuchProcess:
            self._is_gone = True
        # Acted on at the next look, so that its last replies are read first.
        self._is_gone = self._is_gone or self._child.poll() is not None

    def _watch_calls(self, now: float) -> None:
        is_blocked = self._channel.unanswered_pings >= _BLOCKED_AT
        if self._calls or self._channel.unanswered_pings:
            self.used_at = now
            self._channel.ping()
        for id in [id for id, call in self._calls.items() if call.start_by < now and id > self._reached[0]]:
            self._calls.pop(id).end(m.NotBegun())
        overdue = [call for id, call in self._calls.items() if call.due < now and id <= self._reached[0]]
        # In a blocked process nobody can tell which of several calls is to blame, so each gets a run alone.
        is_unclear = is_blocked and len(self._calls) > 1
        for call in overdue:
            if not (call.is_write or is_unclear):
                call.end(Interrupted("overdue"))
        has_others = len(overdue) < len(self._calls)
        if is_blocked and (overdue or not self._calls):
            self._kill("a call blocked it", "beside")
        elif any(call.is_write for call in overdue):
            # A write that only waits may still give its result. One that computes has had its time.
            if self._spins_alone(now, has_others):
                self._kill("a write kept it busy past its time limit", "beside")
            self._is_draining = self._spins
        elif overdue and not has_others:
            self._kill("a call went on past its time limit", "beside")
        else:
            self._is_draining, self._sample, self._spins = bool(overdue), None, False

    def _spins_alone(self, now: float, has_others: bool) -> bool:
        """Whether it has just been busy for a second in which it had only overdue calls."""
        used = sum(self._usage.cpu_times()[:2])
        since, before, had_others = self._sample or (now, used, False)
        if now - since < 1:
            self._sample = since, before, had_others or has_others
            return False
        self._spins, self._sample = (used - before) / (now - since) > _SPINNING, (now, used, has_others)
        return self._spins and not (had_others or has_others)

    def _kill(self, why: str, cause: Literal["crashed", "beside"]) -> None:
        if not self.has_ended:
            log.warning("a tool process is lost", cause=why, pid=self._child.pid, calls=len(self._calls))
            self._signal_group()
            self.end(cause)

    def _signal_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)

    def end(self, cause: Literal["crashed", "beside"] = "beside") -> None:
        """Hang up, upon which the process runs its exit handlers and ends. It is killed if that takes long."""
        if not self.has_ended:
            self.has_ended = True
            self._channel.close()
            self.exited = asyncio.create_task(self._reap(cause))

    async def _reap(self, cause: Literal["crashed", "beside"]) -> None:
        def wait() -> None:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(self._exit_seconds)
            self._signal_group()  # Also after an orderly exit, for the programs that its tools started.
            self._child.wait()
            remove_abandoned()

        try:
            await run_in_thread(wait)
        finally:
            self._files.close()
        # Only now is it certain which calls never began, and that those that did have stopped.
        calls, self._calls = self._calls, {}
        begun = [id for id in calls if id <= self._reached[0] or not self.is_ready]
        for id, call in calls.items():
            call.end(Interrupted(cause, len(begun) == 1) if id in begun else m.NotBegun())
