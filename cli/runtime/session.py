"""Running a command against a broker: one that is up, or one started for as long as the command runs."""

import asyncio
import dataclasses
import sys
from collections.abc import Awaitable, Callable, Sized
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, TypeVar

from ...base.errors import TRANSIENT, RemitError
from ...broker import embedded_files, subjects
from ...broker.connection.address import ServerAddress, embedded_address, find_server
from ...broker.connection.client_patches import Connection
from ...broker.connection.connect import connect
from ...broker.home import Home
from ...broker.sync.device_config import read_device_config
from ...client.over_nats import Broker, NatsClient
from ...telemetry.logs import configure_logs
from ..invocation import Invocation
from ..terminal.sanitize import as_json
from . import stopping
from .config_check import compare_with_workers

if TYPE_CHECKING:
    from ...broker.deployment import Deployment

T = TypeVar("T")

_TIMEOUT_SECONDS = 30
_RETRY_SECONDS = 0.2


def with_client(
    invocation: Invocation,
    work: Callable[[NatsClient], Awaitable[T]],
    *,
    runs: tuple[str, ...] | None = None,
    resumes: bool = False,
) -> T:
    """Connect as the acting user and run `work`, starting a broker and `serve` for the moment if none is up.

    `work` must be safe to repeat: the broker of another command in this home (a neighbour's) may be starting, or stop
    with the command that owns it.

    With `runs`, a worker is started too where nothing is up, and its configuration must define those agents. Workers
    that are up must not run them from another configuration, unless the command only `resumes` a mission.
    """
    user, home, is_compared = invocation.acting_user, Home.from_environment(), False

    async def compare(client: NatsClient, address: ServerAddress) -> None:
        nonlocal is_compared
        is_named = invocation.config is not None
        if client.broker != "own" and not is_compared and (is_named or (runs is not None and invocation.has_settings)):
            # Someone with a user's login runs no worker, and a file that lies in their folder is not meant.
            refuses = runs is not None and not resumes and (is_named or address.remit_user is None)
            await compare_with_workers(invocation, client, runs or (), refuses=refuses)
        is_compared = True

    async def attempt(stack: AsyncExitStack, address: ServerAddress, broker: Broker) -> T:
        own_inbox = dataclasses.replace(address, inbox_prefix=address.inbox_prefix or subjects.inbox(user))
        connection = await connect(own_inbox, name="remit", forever=False)
        stack.push_async_callback(connection.close)
        client = NatsClient(connection, user, broker)
        may_serve = broker == "remote" and runs is not None and address.remit_user is None
        if broker == "own" or (may_serve and await _must_serve(invocation, client)):
            await _start_services(stack, invocation, home, address, runs, lambda: compare(client, address))
        else:
            await compare(client, address)
        return await work(client)

    configure_logs(default_level="error")
    return stopping.run(with_broker(invocation, home, attempt, runs))


def ask(invocation: Invocation, send: Callable[[NatsClient], Awaitable[T]]) -> T | None:
    """Send one request and return its reply. With --json, print the reply and return None."""
    found = with_client(invocation, send)
    return print(as_json(found)) if invocation.json else found


def with_deployment(invocation: Invocation, work: Callable[["Deployment"], Awaitable[T]]) -> T:
    """Run `work` on the opened deployment, for commands that need the deployment key and no `serve`."""
    from ...broker.deployment import open_deployment

    home = Home.from_environment()

    async def attempt(stack: AsyncExitStack, address: ServerAddress, _: Broker) -> T:
        return await work(await open_deployment(await connect_as_service(stack, address), home))

    configure_logs(default_level="error")
    return stopping.run(with_broker(invocation, home, attempt))


async def connect_as_service(stack: AsyncExitStack, address: ServerAddress) -> Connection:
    if user := address.remit_user:
        raise RemitError("forbidden", f"this command needs the service's NATS context, and this is that of {user}")
    connection = await connect(address, name="remit", forever=False)
    stack.push_async_callback(connection.close)
    return connection


async def with_broker(
    invocation: Invocation,
    home: Home,
    attempt: Callable[[AsyncExitStack, ServerAddress, Broker], Awaitable[T]],
    runs: tuple[str, ...] | None = None,
) -> T:
    """Find or start a broker and run `attempt`, again if a neighbour's broker is starting or goes away."""
    clock, waited = asyncio.get_running_loop().time, 0.0
    while waited < _TIMEOUT_SECONDS:
        broker, began = None, clock()
        try:
            async with AsyncExitStack() as stack:
                address, broker = await _reach_broker(stack, invocation, home, runs)
                return await attempt(stack, address, broker)
        except RemitError as error:
            if error.code not in (TRANSIENT if broker == "neighbour's" else ("already_up",)):
                raise
        await asyncio.sleep(_RETRY_SECONDS)
        # An attempt may follow a mission for hours before its neighbour leaves.
        waited += min(clock() - began, _TIMEOUT_SECONDS / 3)
    raise RemitError("unreachable", f"another process holds the broker in {home.path}, but it does not answer")


async def _reach_broker(
    stack: AsyncExitStack, invocation: Invocation, home: Home, runs: tuple[str, ...] | None = None
) -> tuple[ServerAddress, Broker]:
    if address := find_server(home):
        is_embedded = embedded_files.has_ever_run(home) and address == embedded_address(home)
        return address, "neighbour's" if is_embedded else "remote"
    from . import startup

    if runs is not None:
        startup.check_agents(invocation.settings(required=True), runs)
    elif not (embedded_files.has_ever_run(home) or read_device_config(home)):
        settings = invocation.settings(required=False)
        # Users get their logins, and connect their accounts, before the first mission.
        if not (settings.users or settings.oidc or any(server.oauth for server in settings.mcp_servers.values())):
            raise startup.no_broker_error()
    address, _ = await startup.start_broker(stack, home, invocation.settings(required=False))
    return address, "own"


async def _must_serve(invocation: Invocation, client: NatsClient) -> bool:
    """Whether the broker is bare and there is a configuration here to run on it."""
    if not invocation.has_settings:
        return False
    try:
        await client.agents()
    except RemitError as error:
        return error.code == "no_serve"
    return False


async def _start_services(
    stack: AsyncExitStack,
    invocation: Invocation,
    home: Home,
    address: ServerAddress,
    runs: tuple[str, ...] | None,
    before_worker: Callable[[], Awaitable[None]],
) -> None:
    from ...actors.roster import difference
    from ...config.settings import Settings
    from . import startup

    settings = invocation.settings(required=runs is not None)
    if runs is not None:
        startup.check_agents(settings, runs)
    runtime = await startup.start_runtime(stack, address, home, settings, "command")
    await startup.start_serve(stack, runtime, home, (startup.HTTP_HOST, 0), Settings())
    if notice := await difference(runtime.deployment, settings):
        print(f"Note: {notice}.", file=sys.stderr)
    await before_worker()
    if runs is not None:
        await startup.start_worker(stack, runtime, settings, ())
        stack.callback(_explain_delay, runtime.writes)


def _explain_delay(writes: Sized) -> None:
    if writes:
        print("Waiting for a tool call to finish. Ctrl-C stops waiting.", file=sys.stderr)
