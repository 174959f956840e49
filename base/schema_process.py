"""Makes the checks against a JSON Schema that may be slow, in a process that the system ends at a time limit.

The validator is native code, which nothing can interrupt. The process starts at the first such check, and ends when it
has been idle for a while or its parent is gone. A request and its reply are one line of JSON each.
"""

import atexit
import json
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from .cpu_limit import TooSlowError
from .errors import RemitError

_CPU_SECONDS = 0.5
_IDLE_SECONDS = 60
_SILENT_SECONDS = 10
"""After which the process counts as frozen."""


class SchemaProcess:
    """The parent's side: it sends one check at a time, and waits for the reply."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._forget()
        os.register_at_fork(after_in_child=self._forget)
        atexit.register(self.close)

    def ask(self, request: bytes) -> Any:
        """The reply to `[name, *arguments]`. Raises TooSlowError, or RemitError if no process answers."""
        with self._lock:
            for _ in range(3):  # It may have ended just now, for being idle or by a signal.
                reply = b""
                try:
                    reply = self._exchange(request)
                finally:
                    status = None if reply.endswith(b"\n") else self.close()
                if status is None:
                    return json.loads(reply)
                if status in (-signal.SIGPROF, -signal.SIGSEGV, -signal.SIGABRT):  # Out of time, stack or memory.
                    raise TooSlowError
        raise RemitError("unavailable", "the process that checks schemas does not answer")

    def close(self) -> int:
        """End the process, and return its exit status."""
        process, self._process = self._process, None
        if process is None:
            return 0
        with suppress(OSError), process:
            process.kill()
        return process.wait()

    def _forget(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def _exchange(self, request: bytes) -> bytes:
        with suppress(OSError):
            process = self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", "-m", self._module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_", "HOME"))},
                start_new_session=True,
            )
            assert process.stdin and process.stdout
            os.set_blocking(sink := process.stdin.fileno(), False)
            unsent = memoryview(request + b"\n")
            while unsent and _is_ready(sink, select.POLLOUT, _SILENT_SECONDS):
                unsent = unsent[os.write(sink, unsent) :]
            if not unsent and _is_ready(process.stdout.fileno(), select.POLLIN, _SILENT_SECONDS):
                return process.stdout.readline()
        return b""


def answer_requests(checks: Mapping[str, Callable[..., Any]]) -> None:
    """The process's own side."""
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    while _is_ready(0, select.POLLIN, _IDLE_SECONDS) and (line := sys.stdin.buffer.readline()):
        name, *arguments = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        reply = checks[name](*arguments)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(reply), flush=True)


def _is_ready(descriptor: int, event: int, seconds: float) -> bool:
    poll = select.poll()
    poll.register(descriptor, event)
    return bool(poll.poll(seconds * 1000))
