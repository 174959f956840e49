"""Runs users' functions: blocking ones on daemon threads, with no queue.

The standard executor has a fixed size and is joined at exit, so a few stuck tools would hold up all the
others, and then the process.
"""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Job = tuple[Callable[[], Any], contextvars.Context, asyncio.Future[tuple[Any, BaseException | None]]]

IDLE_SECONDS = 30.0

# The inboxes of idle threads. The newest is taken first, so those left over from a burst time out.
_idle: dict[SimpleQueue[_Job], None] = {}
_lock = threading.Lock()


async def run_guarded(function: Callable[[], Any], is_async: bool, finish: Callable[[Any], T]) -> T:
    """Run a user's function, and return `finish` of its result, called on the function's thread.

    Raises only an Exception, unless the caller is canceled.
    """

    def start() -> Any:
        # A plain decorator around an async function also returns something to await.
        return result if inspect.isawaitable(result := function()) else finish(result)

    async def call() -> T:
        try:
            started = start() if is_async else await run_in_thread(start)
            return finish(await started) if inspect.isawaitable(started) else started
        except (Exception, asyncio.CancelledError):
            raise
        except BaseException as error:
            raise RuntimeError(f"the tool raised {error!r}") from error

    try:
        # In a task of its own, a function that cancels the current task cannot reach the caller.
        return await asyncio.create_task(call())
    except asyncio.CancelledError as error:
        if (caller := asyncio.current_task()) and caller.cancelling():
            raise
        raise RuntimeError("the tool raised CancelledError") from error


async def run_in_thread(function: Callable[[], T]) -> T:
    """Run a blocking function on a daemon thread. Canceling this stops the waiting, not the function."""
    future: asyncio.Future[tuple[Any, BaseException | None]] = asyncio.get_running_loop().create_future()
    with _lock:
        inbox = _idle.popitem()[0] if _idle else None
    if inbox is None:
        inbox = SimpleQueue[_Job]()
        threading.Thread(target=_serve, args=(inbox,), name="remit-tool", daemon=True).start()
    inbox.put((function, contextvars.copy_context(), future))
    result, error = await future
    if error is not None:
        raise error
    return result


def _serve(inbox: SimpleQueue[_Job]) -> None:
    while True:
        try:
            _run(inbox.get(timeout=IDLE_SECONDS), inbox)
        except Empty:
            with _lock:
                if inbox in _idle:  # Otherwise it was just taken, and a job is on its way.
                    del _idle[inbox]
                    return


def _run(job: _Job, inbox: SimpleQueue[_Job]) -> None:
    function, context, future = job
    # The error travels as a value because a future refuses StopIteration.
    try:
        outcome = context.run(function), None
    except BaseException as error:
        outcome = None, error
    with _lock:
        _idle[inbox] = None
    with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
        future.get_loop().call_soon_threadsafe(lambda: future.done() or future.set_result(outcome))
