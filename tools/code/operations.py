"""The operations that a run's code waits for, each until the worker has recorded its result."""

import asyncio
import itertools
from collections.abc import Callable
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ...events.written import canonical
from .exchange import OwnCall, WantedCall
from .prompts import Draft

_QUIET_TURNS = 6
"""Of the event loop. Calls that are started together reach their first wait within so many of each other."""

running_tool: ContextVar[tuple[str, OwnCall] | None] = ContextVar("running_tool", default=None)
"""Within one of the code's own tools: its name and its call."""


class UngovernedError(Exception):
    """The code tried something that Remit cannot govern. The task fails, whether or not this is caught."""


@dataclass(eq=False)
class RunOperation:
    """One request to the model, or one call."""

    number: int
    key: object
    wanted: Draft | WantedCall
    function: Callable[..., Any] | None
    result: asyncio.Future[Any]
    context: Context = field(default_factory=copy_context)
    has_run: bool = False


def key_of_call(name: str, arguments: str, is_inline: bool) -> object:
    return name, canonical(arguments), is_inline


class Operations:
    """Those that are pending, in the order in which the code began them."""

    def __init__(self) -> None:
        self.pending: dict[int, RunOperation] = {}
        self.changed = asyncio.Event()
        self.refused = ""
        self._loop, self._numbers, self._is_closed = asyncio.get_running_loop(), itertools.count(), False

    def refuse(self, what: str) -> NoReturn:
        self.refused = self.refused or what
        self._loop.call_soon_threadsafe(self.changed.set)
        raise UngovernedError(what)

    async def perform(self, wanted: Draft | WantedCall, function: Callable[..., Any] | None = None) -> Any:
        """Wait for the result of an operation. It may be called from another thread's event loop."""
        if inside := running_tool.get():
            what = f"calls {wanted.name}" if isinstance(wanted, WantedCall) else "asks a model"
            self.refuse(f"the tool {inside[0]} {what}; list it under `subagents`, so that what it does is recorded")
        if self.refused:
            raise UngovernedError(self.refused)
        if asyncio.get_running_loop() is not self._loop:
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(self.perform(wanted, function), self._loop)
            )
        if self._is_closed:
            raise asyncio.CancelledError
        is_call = isinstance(wanted, WantedCall)
        key = key_of_call(wanted.name, wanted.arguments, wanted.is_inline) if is_call else wanted.digest
        operation = RunOperation(next(self._numbers), key, wanted, function, self._loop.create_future())
        self.pending[operation.number] = operation
        self.changed.set()
        return await operation.result

    async def settle(self) -> None:
        """Wait until the code has begun all that it begins together."""
        count, quiet = len(self.pending), 0
        while quiet < _QUIET_TURNS:
            await asyncio.sleep(0)
            count, quiet = len(self.pending), quiet + 1 if count == len(self.pending) else 0

    def awaited(self) -> list[RunOperation]:
        return [each for each in self.pending.values() if not each.result.done()]

    def find(self, keys: list[object]) -> list[RunOperation] | None:
        """Return an operation for each key, the oldest first among equals. None if one is missing."""
        alike: dict[object, list[RunOperation]] = {}
        # One that the code has given up counts last. It may have been recorded before that.
        for each in sorted(self.pending.values(), key=lambda each: (not each.result.done(), -each.number)):
            alike.setdefault(each.key, []).append(each)
        found = [alike[key].pop() for key in keys if alike.get(key)]
        return found if len(found) == len(keys) else None

    def finish(self, operation: RunOperation, result: object) -> None:
        del self.pending[operation.number]
        if not operation.result.done():
            operation.result.set_result(result)

    def close(self) -> None:
        self._is_closed = True
        for operation in self.pending.values():
            operation.result.cancel()
        self.pending.clear()
        self.changed.set()
