"""The `@lifespan` decorator, and what keeps a lifespan open while a process runs users' code."""

import asyncio
import inspect
import logging
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from contextvars import Context
from pathlib import Path
from typing import Any, TypeVar

from .base import ToolFailedError
from .context import valid_unicode
from .threads import run_in_thread

F = TypeVar("F", bound=Callable[..., Any])

OPEN_SECONDS = 60
CLOSE_SECONDS = 10
_MARK = "__remit_lifespan__"

log = logging.getLogger(__name__)  # A tool process does without structlog until something is logged.


def lifespan(function: F, /) -> F:
    """Make a function open and close what tools share, such as a database pool.

    The function takes no arguments. It is a generator that yields once, or returns a context manager, plain or async.
    What it yields is `context.shared`. Each process that runs tools opens it before its first call, and closes it when
    it stops. Put it in a file that is listed under `tools` in remit.toml; those files have at most one between them.

    Example:
        ```python
        @lifespan
        async def database() -> AsyncIterator[Pool]:
            async with create_pool(os.environ["DATABASE_URL"]) as pool:
                yield pool


        @tool(effect="read")
        async def orders(context: ToolContext[Pool]) -> int:
            return await context.shared.fetchval("select count(*) from orders")
        ```

    Raises:
        TypeError: If the function needs arguments, or is async and does not yield.
    """
    if not inspect.isfunction(function) or inspect.iscoroutinefunction(function):
        raise TypeError("@lifespan goes on a function that yields what the tools share")
    try:
        inspect.signature(function).bind()
    except TypeError:
        raise TypeError("a lifespan takes no arguments") from None
    setattr(function, _MARK, True)
    return function


def is_lifespan(candidate: object) -> bool:
    return inspect.getattr_static(candidate, _MARK, None) is True


class LifespanError(ToolFailedError):
    """The lifespan could not be opened, so no tool began."""


class Lifespan:
    """Opens a user's lifespan when it is first needed, and again after it has failed.

    One asyncio task enters and leaves it, as task groups and context variables require.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.is_open = False
        self.shared: Any = None
        self._holder: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """Return once it is open. Raises LifespanError."""
        if self._holder is None or self._holder.done():
            self._opened: asyncio.Future[BaseException | None] = asyncio.get_running_loop().create_future()
            self._is_over = asyncio.Event()
            # In an empty context, so that its log lines do not name the mission that first needed it.
            self._holder = asyncio.create_task(self._hold(self._opened, self._is_over), context=Context())
        if error := await asyncio.shield(self._opened):
            raise LifespanError(f"the lifespan {self.function.__name__} failed: {self._describe(error)}") from error

    async def close(self) -> None:
        holder, self._holder, self.is_open = self._holder, None, False
        if holder is None:
            return
        self._is_over.set()
        if not self._opened.done():
            holder.cancel()
        if (await asyncio.wait([holder], timeout=CLOSE_SECONDS))[1]:
            log.error("the lifespan did not close within %d seconds", CLOSE_SECONDS)
            holder.cancel()

    async def _hold(self, opened: asyncio.Future[BaseException | None], is_over: asyncio.Event) -> None:
        limit = asyncio.timeout(OPEN_SECONDS)
        try:
            async with AsyncExitStack() as stack:
                async with limit:
                    self.shared = await stack.enter_async_context(self._manager())
                self.is_open = True
                opened.set_result(None)
                await is_over.wait()
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if not opened.done():
                late = TimeoutError(f"it did not open within {OPEN_SECONDS} seconds")
                opened.set_result(late if limit.expired() else error)
            elif not isinstance(error, asyncio.CancelledError):
                log.exception("the lifespan failed after it had opened")
        finally:
            if self._holder is asyncio.current_task():
                self.is_open = False

    def _manager(self) -> AbstractAsyncContextManager[Any]:
        function = self.function
        if inspect.isasyncgenfunction(function):
            return asynccontextmanager(function)()
        made = contextmanager(function)() if inspect.isgeneratorfunction(function) else function()
        if isinstance(made, AbstractAsyncContextManager):
            return made
        if isinstance(made, AbstractContextManager):
            return _on_threads(made)
        raise TypeError("it must yield what the tools share, or return a context manager")

    def _describe(self, error: BaseException) -> str:
        file = inspect.unwrap(self.function).__code__.co_filename
        lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
        described = valid_unicode("".join(traceback.format_exception_only(error)).strip())
        return described + (f" ({Path(file).name}, line {lines[-1]})" if lines else "")


@asynccontextmanager
async def _on_threads(manager: AbstractContextManager[Any]) -> AsyncIterator[Any]:
    """Enter and leave a plain context manager without blocking the event loop."""
    shared = await run_in_thread(manager.__enter__)
    try:
        yield shared
    finally:
        await run_in_thread(lambda: manager.__exit__(None, None, None))
