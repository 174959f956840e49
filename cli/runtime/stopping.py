"""The event loop, and how SIGINT and SIGTERM end what runs on it."""

import asyncio
import gc
import signal
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on a new event loop.

    The first signal cancels it, and raises KeyboardInterrupt unless it handles that. A second ends the process.
    """

    async def watched() -> T:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task is not None

        # Not the loop's own handlers: those would never run while a tool blocks the loop.
        def stop(*_: object) -> None:
            for number in _SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            if not loop.is_closed():
                loop.call_soon_threadsafe(task.cancel)

        for number in _SIGNALS:
            signal.signal(number, stop)
        return await work

    try:
        return uvloop.run(watched())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def collect_rarely() -> None:
    """Make garbage collection rare: start-up's objects stay for good, and reference counting frees most later ones."""
    gc.freeze()
    gc.set_threshold(10_000, 10, 10)


def absorb_signal() -> None:
    """Clear a cancellation that was caught, so that the blocks around the caller end gracefully."""
    if task := asyncio.current_task():
        task.uncancel()


async def until_signalled() -> None:
    try:
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        absorb_signal()


@asynccontextmanager
async def stopped_by(watch: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run `watch` beside the block. If it fails, the block stops as for a signal, and then raises that failure."""
    owner, watching = asyncio.current_task(), asyncio.create_task(watch)
    assert owner is not None

    def failed(_: object) -> None:
        owner.cancel()

    watching.add_done_callback(failed)
    try:
        yield
    finally:
        watching.remove_done_callback(failed)
        if not watching.cancel() and (error := watching.exception()):
            absorb_signal()
            raise error
