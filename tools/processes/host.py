"""The program of a tool process. It imports little, so that it starts fast and stays small."""

import asyncio
import atexit
import gc
import importlib
import inspect
import io
import logging
import mmap
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import uvloop
from msgspec import json

from ...base.stacks import causes_of, facts_of
from ..base import ToolInvocation
from ..context import ToolContext, valid_unicode
from ..function_tool import FunctionTool, is_tool
from ..guardrail import Check, Guard
from ..instructions import instructions_tool
from ..lifespan import Lifespan, LifespanError
from ..output import ToolOutput
from ..shapes.classes import class_shape, verdict_of
from ..state import left_in
from ..threads import run_guarded
from ..traces import trace_of
from . import messages as m
from .channel import Channel
from .file_passing import passing_files
from .linux import die_first_without_memory, die_with_parent
from .snapshot import SnapshotFinder

if TYPE_CHECKING:
    from ..code.session import Sessions
    from ..workflow.function import NodeTool
    from ..workflow.layout import Layout

_TICK_SECONDS = 0.02


def main() -> None:
    """Serve the worker until it hangs up. The arguments are descriptors of its socket, counter and file link."""
    die_with_parent()
    die_first_without_memory()
    # A service manager signals all of a worker's processes, and calls in flight have `stop_seconds` to finish.
    _on_stop_signals(lambda *_: None)
    os.register_at_fork(after_in_child=lambda: _on_stop_signals(signal.SIG_DFL))  # `multiprocessing` stops by signal.
    link, counter = socket.socket(fileno=int(sys.argv[1])), mmap.mmap(int(sys.argv[2]), 8)
    link.set_inheritable(False)
    (files := socket.socket(fileno=int(sys.argv[3]))).set_inheritable(False)
    os.close(int(sys.argv[2]))
    del sys.argv[1:]
    logging.basicConfig(handlers=[_FirstRecord()], level=logging.WARNING)
    try:
        loop = uvloop.new_event_loop()
        loop.run_until_complete(_Host(memoryview(counter).cast("Q"), files).serve(link))
        atexit._run_exitfuncs()  # pyright: ignore[reportPrivateUsage]
        _flush_files()
    finally:
        os._exit(0)  # An ordinary exit would wait for the threads that tools have left behind.


def _on_stop_signals(handler: Callable[..., None] | signal.Handlers) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handler)


def _flush_files() -> None:
    """Write out what tools left in the buffers of open files, as an ordinary exit would."""
    for each in gc.get_objects():
        if issubclass(type(each), io.IOBase):  # Not `isinstance`, which would run the code of lazy proxies.
            with suppress(Exception):
                each.flush()


class _Host:
    def __init__(self, reached: memoryview, files: socket.socket) -> None:
        self._files = files
        self._reached, self._is_over = reached, asyncio.Event()
        self._running: dict[int, asyncio.Task[None]] = {}
        self._on_threads: set[int] = set()
        self._starting = asyncio.Lock()
        self._tick: asyncio.Task[None] | None = None
        self._in_line = 0
        self._lifespan: Lifespan | None = None

    async def serve(self, link: socket.socket) -> None:
        self._channel = Channel(self, m.ToProcess)
        await asyncio.get_running_loop().create_unix_connection(lambda: self._channel, sock=link)
        await self._is_over.wait()
        if self._lifespan:
            await self._lifespan.close()

    def requested(self, id: int, request: m.ToProcess) -> None:
        self._running[id] = asyncio.create_task(self._answer(id, request))

    def replied(self, id: int, reply: object) -> None:
        """A tool process asks nothing of its worker."""

    def canceled(self, id: int) -> None:
        asyncio.get_running_loop().call_soon(self._cancel, id)  # A task that is canceled unbegun would never reply.

    def _cancel(self, id: int) -> None:
        # A thread cannot be stopped. Its request stays open, which tells the worker that it is still there.
        if id in self._running and id not in self._on_threads:
            self._running[id].cancel()

    def disconnected(self) -> None:
        self._is_over.set()

    async def _answer(self, id: int, request: m.ToProcess) -> None:
        try:
            with passing_files(self._files):
                reply = await self._run(id, request)
                if isinstance(request, m.AdvanceRun) and self._in_line:
                    # Replies that leave together are committed together, which costs far less.
                    await asyncio.shield(self._next_tick())
                self._channel.reply(id, reply)
        except BaseException as error:
            self._channel.reply(id, _raised(request, error))
        finally:
            del self._running[id]
            self._on_threads.discard(id)

    def _next_tick(self) -> asyncio.Task[None]:
        if self._tick is None or self._tick.done():
            self._tick = asyncio.create_task(asyncio.sleep(_TICK_SECONDS))
        return self._tick

    async def _run(self, id: int, request: m.ToProcess) -> m.ToWorker:
        if isinstance(request, m.LoadCode):
            loaded = _load(request)
            if request.lifespan:
                self._lifespan = Lifespan(_found(request.lifespan))
                await self._lifespan.open()
            return loaded
        if isinstance(request, m.CloseRun):
            self._sessions.close(request.run)
            return m.CodeReturned()
        if self._lifespan and not self._lifespan.is_open:  # It broke down. Another process opens it anew.
            self._is_over.set()
            return m.NotBegun()
        # The next request comes up only after this one has begun, which may block the loop past its `start_by`.
        self._in_line += 1
        try:
            await self._starting.acquire()
        finally:
            self._in_line -= 1
        asyncio.get_running_loop().call_soon(self._starting.release)
        context = m.unpack_context(request.context if isinstance(request, m.RunTool | m.RunNode) else None)
        context = replace(context, shared=self._lifespan.shared) if self._lifespan else context
        function, start = self._in_run(request) if isinstance(request, m.ToRun) else _prepared(request, context)
        if not inspect.iscoroutinefunction(function):
            self._on_threads.add(id)
        # In this order: a worker that finds the counter lower after `start_by` knows that this will never run.
        self._reached[0] = id
        if time.monotonic() >= request.start_by:
            return m.NotBegun()
        result = await start()
        if isinstance(result, ToolOutput):
            return m.CodeReturned(result.text, m.pack_files(result.files), left=left_in(context.state))
        return m.CodeRuled(result.action, result.reason, result.text)

    @cached_property
    def _sessions(self) -> "Sessions":
        from ..code.session import Sessions

        return Sessions()

    def _in_run(self, request: m.ToRun) -> tuple[object, Callable[[], Any]]:
        """Like `_prepared`, for a request to a run of an agent's code."""
        from ..code.exchange import OwnCall

        if isinstance(request, m.AdvanceRun):
            advance = self._sessions.advance
            return advance, partial(advance, request.run, request.body, partial(self._for_run, request.context))
        assert isinstance(request, m.RunOwnTool)
        session, call = self._sessions[request.run], json.decode(request.body, type=OwnCall)
        return session.function_of(call), partial(session.call, call)

    @asynccontextmanager
    async def _for_run(self, packed: m.PackedContext | None) -> AsyncIterator[ToolContext]:
        """Give a context whose files outlast the request that brought it."""
        with passing_files(self._files):
            yield replace(m.unpack_context(packed), shared=self._lifespan.shared if self._lifespan else None)


def _load(request: m.LoadCode) -> m.CodeReturned:
    sys.meta_path.insert(0, SnapshotFinder(request.texts))
    for framework in request.frameworks:
        from ..code.adapters import prepared

        prepared(framework)
    for name in request.modules:
        importlib.import_module(name)
    if "structlog" in sys.modules:
        _configure_logs()
    if request.frameworks:  # They load many objects that stay, and make many that soon go.
        gc.freeze()
        gc.set_threshold(10_000, 10, 10)
    return m.CodeReturned()


def _prepared(request: m.CodeRequest, context: ToolContext) -> tuple[object, Callable[[], Any]]:
    """The user's function that a request is for, and what starts it."""
    match request:
        case m.RunTool():
            tool, run = _tool(request.address), ToolInvocation(context, _no_question)
            return tool.function, lambda: tool.run(json.decode(request.arguments), run)
        case m.RunInverse():
            tool, run = _tool(request.address), ToolInvocation(context, _no_question)
            return tool.undo, lambda: tool.run_inverse(json.decode(request.arguments), request.result, run)
        case m.RunGuardrail():
            guard = _guard(request.address, request.options)
            return guard.function, lambda: guard.verdict(Check(**json.decode(request.check)))
        case m.RunNode():
            node, given = _node(request.address, request.node), (json.decode(request.values), request.item)
            return node.function, lambda: node.call(*given, request.tokens_left, context)
        case m.RunValidators():
            check = partial(verdict_of, class_shape(_found(request.address)), request.given)
            return check, lambda: run_guarded(check, False, ToolOutput)
        case _:
            from ..workflow.steps import answer

            assert isinstance(request, m.RunStep)
            layout = _layout(request.address)
            return answer, lambda: run_guarded(lambda: answer(layout, request.question), False, ToolOutput)


async def _no_question(text: str, form: object = None, /) -> str:
    raise AssertionError("a Python function has no way to ask")


def _found(address: m.Address) -> Any:
    return vars(sys.modules[address[0]])[address[1]]


@cache
def _tool(address: m.Address) -> FunctionTool:
    return FunctionTool(found) if is_tool(found := _found(address)) else instructions_tool(found)


@cache
def _guard(address: m.Address, options: bytes) -> Guard:
    return Guard(_found(address), json.decode(options))


@cache
def _layout(address: m.Address) -> "Layout":
    from ..workflow.layout import Layout

    return Layout(_layout(address[:-1]).nodes[address[-1]].target if address[2:] else _found(address))


@cache
def _node(address: m.Address, name: str) -> "NodeTool":
    from ..workflow.function import NodeTool

    return NodeTool(_layout(address).nodes[name], _layout(address).state)


def _raised(request: m.ToProcess, error: BaseException) -> m.CodeRaised:
    if isinstance(error, LifespanError):
        return m.CodeRaised(str(error), facts_of(error.__cause__ or error))
    description = "".join(traceback.format_exception_only(error)).strip()
    if isinstance(request, m.RunTool) and isinstance(error, Exception) and request.address[0] in sys.modules:
        description = _tool(request.address).describe(error)
    reply = m.CodeRaised(valid_unicode(description), facts_of(error), trace_of(error))
    # An exception and its frames form a cycle, which would keep all their variables until a full collection.
    for cause in causes_of(error):
        traceback.clear_frames(cause.__traceback__)
    return reply


def _configure_logs() -> None:
    from ...telemetry.logs import configure_logs

    configure_logs()


class _FirstRecord(logging.Handler):
    """Sets up logging as the worker has it, when something is first logged."""

    def emit(self, record: logging.LogRecord) -> None:
        logging.root.handlers = []  # A new list, since the caller is going through the old one.
        _configure_logs()
        logging.root.handle(record)
