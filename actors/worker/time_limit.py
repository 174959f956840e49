"""A tool's time limit. It does not run while the tool waits for a person."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class TimeLimit:
    """A timer that can be paused. After a pause it starts again in full."""

    def __init__(self, seconds: float, on_expiry: Callable[[], object]) -> None:
        self._seconds, self._on_expiry = seconds, on_expiry
        self._pauses, self.has_expired = 0, False
        self._start()

    def cancel(self) -> None:
        self._pauses += 1
        self._alarm.cancel()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.cancel()
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self._start()

    def _start(self) -> None:
        self._alarm = asyncio.get_running_loop().call_later(self._seconds, self._expire)

    def _expire(self) -> None:
        self.has_expired = True
        self._on_expiry()
