"""Stops a check in Python, regular expressions included, that takes too long over what a user or a model wrote.

It counts the processor's time, so a busy or frozen machine stops nothing. Python can interrupt only its main thread,
which is where the event loop runs.
"""

import atexit
import signal
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

CHECK_SECONDS = 1.0
_TICK_SECONDS = 0.05


class TooSlowError(Exception):
    """A check was stopped at its limit."""

    def __init__(self) -> None:
        super().__init__("it takes too long to check")


class _Stop(BaseException):
    """Passes every `except Exception` within the check."""


class _Watch:
    """Looks at the running check now and then. A check that ends between two looks costs no system call."""

    def __init__(self) -> None:
        self.limit: float | None = None
        """The seconds that the running check may take, if one runs."""
        self.first_seen: float | None = None
        self.will_look = False
        signal.signal(signal.SIGVTALRM, self._look)
        atexit.register(signal.setitimer, signal.ITIMER_VIRTUAL, 0)  # Python drops its handlers as it exits.

    def look_soon(self) -> None:
        self.will_look = True
        signal.setitimer(signal.ITIMER_VIRTUAL, _TICK_SECONDS)

    def _look(self, *_: object) -> None:
        self.will_look = False
        if self.limit is None:
            return
        now = time.thread_time()  # The timer also counts the time of other threads.
        self.first_seen = self.first_seen or now
        if now - self.first_seen >= self.limit:
            self.limit = None
            raise _Stop
        self.look_soon()


_the_watch = cache(_Watch)


def within_limit(check: Callable[..., T], *arguments: Any, times: int = 1) -> T:
    """The check's result. Raises TooSlowError after `times` the usual limit. Of nested calls, the outermost counts."""
    if threading.current_thread() is not threading.main_thread() or (watch := _the_watch()).limit is not None:
        return check(*arguments)
    try:
        try:
            watch.first_seen, watch.limit = None, times * CHECK_SECONDS
            if not watch.will_look:
                watch.look_soon()
            return check(*arguments)
        finally:
            watch.limit = None
    except _Stop:
        raise TooSlowError from None
