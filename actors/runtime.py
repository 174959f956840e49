"""What every worker and every `serve` runs: intake, commands and timers, over one connection."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

import structlog

from ..broker import subjects
from ..broker.connection.address import ServerAddress
from ..broker.connection.client_patches import Connection
from ..broker.connection.connect import connect
from ..broker.deployment import Deployment, open_deployment
from ..broker.home import Home
from ..broker.jetstream.mailbox import Mailbox
from ..config.settings import Settings
from ..telemetry.spans import Tracer
from ..tools.oauth.offers import announce
from .command_handler import CommandHandler
from .decisions.agent import describe
from .intake.admission import Admission
from .intake.intake import Intake
from .messaging.bus import CommandBus
from .messaging.live import LivePublisher
from .roster import adopt_users, difference
from .task_repository import TaskRepository
from .user_queue import UserQueue

log = structlog.get_logger()


class Runtime:
    """The parts of the core that one process shares, built over one connection and one set of keys."""

    def __init__(self, connection: Connection, deployment: Deployment, settings: Settings, tracer: Tracer) -> None:
        self.connection, self.deployment, self.settings = connection, deployment, settings
        self._tracer = tracer
        self.lease_seconds = settings.worker.lease_seconds
        self.bus, self.live = CommandBus(deployment), LivePublisher(deployment)
        self.tasks = TaskRepository(deployment, self.bus, self.live, tracer)
        self.handler = CommandHandler(deployment, self.tasks, self.bus, self.live)
        self.user_queue = UserQueue(deployment, self.tasks)
        self.admission = Admission(deployment)
        self.intake = Intake(deployment, self.handler, self.admission)
        self.writes: set[asyncio.Task[None]] = set()
        """Write tools that are running. They outlive their task runner, so that their result is recorded."""
        self.on_reconnect: list[Callable[[], None]] = []

    def beside(self, deployment: Deployment) -> "Runtime":
        """Return a runtime with other keys, in the same process."""
        other = Runtime(self.connection, deployment, self.settings, self._tracer)
        other.writes = self.writes
        return other


@contextlib.asynccontextmanager
async def temporary_runtime(deployment: Deployment) -> AsyncIterator[Runtime]:
    """Open a runtime that takes no messages, for a command that changes tasks."""
    tracer = Tracer.from_environment()
    try:
        yield Runtime(deployment.streams.connection, deployment, Settings(), tracer)
    finally:
        await asyncio.to_thread(tracer.close)


@contextlib.asynccontextmanager
async def open_runtime(
    address: ServerAddress, home: Home, settings: Settings, *, name: str, adopts: bool = True, works: bool = True
) -> AsyncIterator[Runtime]:
    """Connect, and handle missions, commands and timers until the block ends.

    `adopts` stores the file's users if the deployment has none. `works` says that this process runs a worker too.
    """
    runtime: Runtime | None = None

    async def reconnected() -> None:
        for callback in runtime.on_reconnect if runtime else ():
            callback()

    async with contextlib.AsyncExitStack() as stack:
        tracer = Tracer.from_environment()
        stack.push_async_callback(asyncio.to_thread, tracer.close)
        connection = await connect(address, name=f"remit {name}", forever=True, on_reconnect=reconnected)
        stack.push_async_callback(connection.flush_and_close)
        deployment = await open_deployment(connection, home)
        runtime = Runtime(connection, deployment, settings, tracer)
        for agent in settings.agents:
            await deployment.directory.expect(describe(agent, settings))
        await announce(deployment, settings.mcp_servers)
        if adopts:
            await adopt_users(deployment, settings)
        if notice := await difference(deployment, settings):
            log.warning(notice)
        await stack.enter_async_context(runtime.user_queue.passing_on())
        mailboxes: list[Mailbox] = []
        stack.push_async_callback(_finish, mailboxes)
        lease = runtime.lease_seconds
        for stream, handle, yields in (
            (subjects.CONTROL, runtime.handler.handle, False),
            (subjects.TIMERS, runtime.handler.handle, False),
            # A worker that takes a mission in can run it without fetching its key and checking its first commit.
            (subjects.MISSIONS, runtime.intake.handle, not works),
        ):
            mailbox = Mailbox(deployment.streams, stream, "remit", handle, lease_seconds=lease, yields=yields)
            await mailbox.start()
            mailboxes.append(mailbox)
        yield runtime


async def _finish(mailboxes: list[Mailbox]) -> None:
    await asyncio.gather(*(mailbox.close() for mailbox in mailboxes))
    await asyncio.gather(*(mailbox.finish(2) for mailbox in mailboxes))
