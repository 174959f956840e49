"""`remit up --reload`. A new worker starts beside the old one, which then hands its tasks over as at any stop."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any, Self
from urllib.parse import urlsplit

from ...actors.composition import build_registry
from ...actors.runtime import Runtime
from ...base.errors import RemitError
from ...broker.connection.address import ServerAddress
from ...broker.home import Home
from ...config.loading import load_settings
from ...config.settings import Settings
from ..runtime import startup
from ..runtime.stopping import stopped_by
from ..terminal.sanitize import one_line
from .file_watcher import FileWatcher


class _Service:
    """A service in a task of its own, so that services can end in another order than they began."""

    def __init__(self, start: Callable[[AsyncExitStack], Awaitable[Any]], failed: asyncio.Future[None]) -> None:
        self.started: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._is_over = asyncio.Event()
        self.task = asyncio.create_task(self._run(start, failed))

    async def _run(self, start: Callable[[AsyncExitStack], Awaitable[Any]], failed: asyncio.Future[None]) -> None:
        try:
            async with AsyncExitStack() as stack:
                self.started.set_result(await start(stack))
                await self._is_over.wait()
        except Exception as error:
            if not (told := failed if self.started.done() else self.started).done():
                told.set_exception(error)

    async def stop(self) -> None:
        self._is_over.set()
        if not self.started.done():
            self.task.cancel()
        await asyncio.wait([self.task])


class ReloadingServices:
    """Runs `serve` and a worker, and replaces them after each edit."""

    def __init__(self, address: ServerAddress, home: Home, http: startup.Endpoint, settings: Settings) -> None:
        self._address, self._home, self._http, self._settings = address, home, http, settings
        self._watcher = FileWatcher(settings)
        self._services: list[_Service] = []
        self._retiring: set[asyncio.Task[None]] = set()
        self._failed = asyncio.get_running_loop().create_future()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._stop_all)
            self._runtime = await self._start_runtime(self._settings, adopts=True)
            self._serve = await self._start_serve(self._runtime, self._settings)
            self.url: str = self._serve.started.result()
            self._http = self._http[0], urlsplit(self.url).port or 0
            self._worker = await self._start_worker(self._runtime, self._settings)
            await stack.enter_async_context(stopped_by(self._follow_edits()))
            await stack.enter_async_context(stopped_by(self._until_a_service_fails()))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def _until_a_service_fails(self) -> None:
        await self._failed

    async def _stop_all(self) -> None:
        for task in self._retiring:
            task.cancel()
        for service in self._services[::-1]:
            await service.stop()

    async def _follow_edits(self) -> None:
        while True:
            await self._watcher.next()
            try:
                with self._watcher.fresh_imports():
                    await self._replace(await self._checked_settings())
            except Exception as error:
                if self._serve.task.done():
                    raise
                problem = error.message if isinstance(error, RemitError) else f"{type(error).__name__}: {error}"
                _tell(f"error: {problem}; the earlier version keeps running")
            else:
                self._watcher.include(self._settings)
                _tell(f"Reloaded: {', '.join(self._settings.agents)}")

    async def _checked_settings(self) -> Settings:
        """Load the edited settings, and find what mistakes it can before anything is stored or stopped."""
        assert self._settings.path
        self._watcher.include(settings := load_settings(self._settings.path))
        startup.check_agents(settings, ())
        async with build_registry(settings, list(settings.agents)):
            return settings

    async def _replace(self, settings: Settings) -> None:
        async with AsyncExitStack() as undo:
            # A file may be saved half-written, and undoing the edit would not undo a roster.
            runtime = await self._start_runtime(settings, adopts=False)
            undo.push_async_callback(runtime.stop)
            await self._serve.stop()
            undo.push_async_callback(self._serve_as_before)
            serve = await self._start_serve(runtime, settings)
            undo.push_async_callback(serve.stop)
            worker = await self._start_worker(runtime, settings)
            undo.pop_all()
        old_runtime, old_worker = self._runtime, self._worker
        self._runtime, self._serve, self._worker, self._settings = runtime, serve, worker, settings
        await old_worker.stop()
        self._retiring.add(retiring := asyncio.create_task(_retire(old_runtime)))
        retiring.add_done_callback(self._retiring.discard)

    async def _serve_as_before(self) -> None:
        self._serve = await self._start_serve(self._runtime, self._settings)

    async def _start_runtime(self, settings: Settings, *, adopts: bool) -> _Service:
        address, home = self._address, self._home
        return await self._start(
            lambda stack: startup.start_runtime(stack, address, home, settings, "up", adopts=adopts)
        )

    async def _start_serve(self, runtime: _Service, settings: Settings) -> _Service:
        opened = _runtime_of(runtime)
        return await self._start(lambda stack: startup.start_serve(stack, opened, self._home, self._http, settings))

    async def _start_worker(self, runtime: _Service, settings: Settings) -> _Service:
        return await self._start(lambda stack: startup.start_worker(stack, _runtime_of(runtime), settings, ()))

    async def _start(self, start: Callable[[AsyncExitStack], Awaitable[Any]]) -> _Service:
        service = _Service(start, self._failed)
        self._services = [*(each for each in self._services if not each.task.done()), service]
        await asyncio.shield(service.started)
        return service


def _runtime_of(service: _Service) -> Runtime:
    return service.started.result()


async def _retire(runtime: _Service) -> None:
    """Stop a runtime once its writes have ended: one that outlasts its worker needs the connection to record its
    result.
    """
    if writes := _runtime_of(runtime).writes:
        await asyncio.wait(writes)
    await runtime.stop()


def _tell(line: str) -> None:
    print(one_line(line), file=sys.stderr, flush=True)
