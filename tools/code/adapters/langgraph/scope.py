"""Which run a model or a tool is called in, and how blocking code waits for that run."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ...run import Run, current_run

T = TypeVar("T")


@dataclass(eq=False)
class GraphRun:
    """What belongs to one run of a graph. The graph itself is shared, and never changed."""

    builder: object
    resumes: int = 0
    """How often it went on after an interrupt."""
    calls: dict[object, tuple[int, Future[Any]]] = field(default_factory=dict[object, tuple[int, Future[Any]]])
    """The calls of its nodes, with the value of `resumes` at the start of each."""


graph_run: ContextVar[GraphRun | None] = ContextVar("graph_run", default=None)
open_runs: set[GraphRun] = set()
allowed_tool: ContextVar[list[str] | None] = ContextVar("allowed_tool", default=None)
"""Within a call that Remit allowed: the tool's name, until the tool has started."""


def governing_run() -> Run | None:
    """Return the run, or None outside Remit. Raises in a thread that may have lost its run."""
    if (run := current_run()) is None and open_runs:
        way = "start threads with langchain_core.runnables.config.ContextThreadPoolExecutor"
        raise RuntimeError(f"a model or tool was called in a thread that belongs to no mission; {way}")
    return run


def wait_for(run: Run, work: Callable[[], Coroutine[Any, Any, T]], what: str) -> T:
    """Block until an operation has its result."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        run.refuse(f"an async function calls {what} with invoke(), which would block the run; await ainvoke()")
    return asyncio.run(work())
