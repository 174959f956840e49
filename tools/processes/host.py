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
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import uvloop
from msgspec import json

from ...base.stacks import causes_of, facts_of
from ..base import ToolInvocation
from ..context import valid_unicode
from ..function_tool import FunctionTool
from ..guardrail import Check, Guard
from ..output import ToolOutput
from ..threads import run_guarded
from . import messages as m
from .channel import Channel
from .file_passing import passing_files
from .linux import die_first_without_memory, die_with_parent
from .snapshot import SnapshotFinder

if TYPE_CHECKING:
    from ..workflow.function import NodeTool
    from ..workflow.layout import Layout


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

    async def serve(self, link: socket.socket) -> None:
        self._channel = Channel(self, m.ToProcess)
        await asyncio.get_running_loop().create_unix_connection(lambda: self._channel, sock=link)
        await self._is_over.wait()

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
                self._channel.reply(id, await self._run(id, request))
        except BaseException as error:
            self._channel.reply(id, _raised(request, error))
        finally:
            del self._running[id]
            self._on_threads.discard(id)

    async def _run(self, id: int, request: m.ToProcess) -> m.ToWorker:
        if isinstance(request, m.LoadCode):
            return _load(request)
        # The next request comes up only after this one has begun, which may block the loop past its `start_by`.
        await self._starting.acquire()
        asyncio.get_running_loop().call_soon(self._starting.release)
        function, start = _prepared(request)
        if not inspect.iscoroutinefunction(function):
            self._on_threads.add(id)
        # In this order: a worker that finds the counter lower after `start_by` knows that this will never run.
        self._reached[0] = id
        if time.monotonic() >= request.start_by:
            return m.NotBegun()
        result = await start()
        if isinstance(result, ToolOutput):
            return m.CodeReturned(result.text, m.pack_files(result.files))
        return m.CodeRuled(result.action, result.reason, result.text)


def _load(request: m.LoadCode) -> m.CodeReturned:
    sys.meta_path.insert(0, SnapshotFinder(request.texts))
    for name in request.modules:
        importlib.import_module(name)
    if "structlog" in sys.modules:
        _configure_logs()
    return m.CodeReturned()


def _prepared(request: m.CodeRequest) -> tuple[object, Callable[[], Any]]:
    """The user's function that a request is for, and what starts it."""
    match request:
        case m.RunTool():
            tool, run = _tool(request.address), ToolInvocation(lambda: m.unpack_context(request.context), _no_question)
            return tool.function, lambda: tool.run(json.decode(request.arguments), run)
        case m.RunInverse():
            tool, run = _tool(request.address), ToolInvocation(m.unpack_context(None), _no_question)
            return tool.undo, lambda: tool.run_inverse(json.decode(request.arguments), request.result, run)
        case m.RunGuardrail():
            guard = _guard(request.address, request.options)
            return guard.function, lambda: guard.verdict(Check(**json.decode(request.check)))
        case m.RunNode():
            node, given = _node(request.address, request.node), (json.decode(request.values), request.item)
            return node.function, lambda: node.call(*given, request.tokens_left, m.unpack_context(request.context))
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
    return FunctionTool(_found(address))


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
    description = "".join(traceback.format_exception_only(error)).strip()
    if isinstance(request, m.RunTool) and isinstance(error, Exception) and request.address[0] in sys.modules:
        description = _tool(request.address).describe(error)
    reply = m.CodeRaised(valid_unicode(description), facts_of(error))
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
