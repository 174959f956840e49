"""One home's embedded broker, shared by processes that come and go: whichever is left takes it over."""

import asyncio
import fcntl
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

import structlog

from ...base.errors import RemitError
from ...broker import embedded_files
from ...broker.connection.address import ServerAddress, embedded_address, find_server
from ...broker.home import Home
from ...config.settings import Settings
from .startup import start_broker

if TYPE_CHECKING:
    from ...broker.deployment import Deployment
    from ...broker.server.embedded import EmbeddedServer

log = structlog.get_logger()

_LOCK = "broker/shared.lock"
"""Held by the broker's owner if that is willing to share it with `remit up`."""
_LOOK_SECONDS = 0.1
_LOGINS_SECONDS = 1


def is_shared(home: Home) -> bool:
    try:
        with (home.path / _LOCK).open() as file:
            return not embedded_files.try_lock(file, fcntl.LOCK_SH)
    except OSError:
        return False


class SharedBroker:
    """`async with` gives the address of the configured broker, or else of the home's, which it keeps running."""

    def __init__(self, home: Home, settings: Settings) -> None:
        self._home, self._settings, self._stack = home, settings, AsyncExitStack()
        self._server: EmbeddedServer | None = None
        self._standby: asyncio.Task[None] | None = None

    async def __aenter__(self) -> ServerAddress:
        home = self._home
        while (address := find_server(home)) is None:
            if not await self._take():
                await asyncio.sleep(_LOOK_SECONDS)
        if embedded_files.has_ever_run(home) and address == embedded_address(home):
            self._standby = asyncio.create_task(self._stand_by())
        return address

    async def __aexit__(self, *_: object) -> None:
        if self._standby:
            self._standby.cancel()
            await asyncio.wait([self._standby])
        await self._stack.aclose()

    async def keep_logins(self, deployment: "Deployment") -> None:
        """Keep the broker's logins equal to the roster whenever this process owns it."""
        while True:
            try:
                if self._server:
                    self._server.set_users(list((await deployment.directory.roster()).users or ()))
            except RemitError as error:
                log.error("the broker keeps its earlier logins for now", cause=error.message)
            await asyncio.sleep(_LOGINS_SECONDS)

    async def _take(self) -> bool:
        """Start the broker, unless another process is starting or stopping it."""
        try:
            _, self._server = await start_broker(self._stack, self._home, self._settings)
        except RemitError as error:
            if error.code != "already_up":
                raise
            return False
        fcntl.flock(self._stack.enter_context((self._home.path / _LOCK).open("a")), fcntl.LOCK_EX)
        return True

    async def _stand_by(self) -> None:
        """The broker comes back on its last port, where every connection looks for it."""
        while self._server is None:
            await asyncio.sleep(_LOOK_SECONDS)
            try:
                if not embedded_files.is_running(self._home):
                    await self._take()
            except RemitError as error:
                log.error("the embedded broker was not taken over", cause=error.message)
                await asyncio.sleep(5)
