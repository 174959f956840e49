"""Stops a check in Python, regular expressions included, that takes too long over what a user or a model wrote.

It counts the processor's time, so a busy or frozen machine stops nothing. Python can interrupt only its main thread,
which is where the event loop runs.
"""

import signal
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

CHECK_SECONDS = 1.0
_TICK_SECONDS = 0.05
_deadline: float | None = None


class TooSlowError(Exception):
    """A check was stopped at its limit."""

    def __init__(self) -> None:
        super().__init__("it takes too long to check")


class _Stop(BaseException):
    """Passes every `except Exception` within the check."""


def within_limit(check: Callable[..., T], *arguments: Any, times: int = 1) -> T:
    """The check's result. Raises TooSlowError after `times` the usual limit. Of nested calls, the outermost counts."""
    global _deadline  # noqa: PLW0603
    if _deadline is not None or threading.current_thread() is not threading.main_thread():
        return check(*arguments)
    _listen()
    try:
        try:
            _deadline = time.thread_time() + times * CHECK_SECONDS
            signal.setitimer(signal.ITIMER_VIRTUAL, times * CHECK_SECONDS, _TICK_SECONDS)
            return check(*arguments)
        finally:
            _disarm()
    except _Stop:
        raise TooSlowError from None


@cache
def _listen() -> None:
    signal.signal(signal.SIGVTALRM, _tick)


def _tick(*_: object) -> None:
    # The timer also counts the time of other threads.
    if _deadline is not None and time.thread_time() >= _deadline:
        _disarm()
        raise _Stop


def _disarm() -> None:
    global _deadline  # noqa: PLW0603
    _deadline = None
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
