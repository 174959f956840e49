"""Starting the broker, a worker and `serve` in this process."""

import asyncio
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from ..base.errors import RemitError, suggestion
from ..broker import embedded_files
from ..broker.connection.address import ServerAddress, embedded_address, find_server
from ..broker.home import Home
from ..broker.server import logins
from ..broker.sync.device_config import read_device_config
from ..config.loading import load_function_tools
from ..config.settings import Settings
from .invocation import DEFAULT_CONFIG
from .sanitize import one_line
from .stopping import collect_rarely, stopped_by, until_signalled

if TYPE_CHECKING:
    from ..actors.runtime import Runtime
    from ..broker.deployment import Deployment
    from ..broker.server.embedded import EmbeddedServer

HTTP_HOST, HTTP_PORT = "127.0.0.1", 7420
Endpoint = tuple[str, int]
_LOGINS_SECONDS = 1

log = structlog.get_logger()


async def worker(settings: Settings, agents: Sequence[str], name: str | None, http: Endpoint | None) -> None:
    check_agents(settings, agents)
    home = Home.from_environment()
    async with AsyncExitStack() as stack:
        runtime = await start_runtime(stack, require_server(home), home, settings, "worker")
        await start_worker(stack, runtime, settings, agents, name)
        if http:
            from ..gateway.http.health import worker_port

            log.info("worker listens", url=await stack.enter_async_context(worker_port(runtime.deployment, http)))
        await _until_stopped()


async def serve(settings: Settings, http: Endpoint | None) -> None:
    home = Home.from_environment()
    async with AsyncExitStack() as stack:
        runtime = await start_runtime(stack, require_server(home), home, settings, "serve")
        await start_serve(stack, runtime, home, http or default_endpoint(), settings)
        await _until_stopped()


async def up(settings: Settings, http: Endpoint | None, *, reload: bool = False) -> None:
    check_agents(settings, ())
    home = Home.from_environment()
    async with AsyncExitStack() as stack:
        address, server = find_server(home), None
        if address is None or (embedded_files.is_running(home) and address == embedded_address(home)):
            address, server = await start_broker(stack, home, settings)
        if reload:
            from .reloading import Reloading

            url = (await stack.enter_async_context(Reloading(address, home, http or default_endpoint(), settings))).url
        else:
            runtime = await start_runtime(stack, address, home, settings, "up")
            url = await start_serve(stack, runtime, home, http or default_endpoint(), settings)
            await start_worker(stack, runtime, settings, ())
        if link := read_device_config(home):
            from .syncing import continuously

            await stack.enter_async_context(continuously(address, home, link))
        deployment = await _open_beside(stack, address, home)
        users = list((await deployment.directory.roster()).users or ())
        if server:
            server.set_users(users)
            await stack.enter_async_context(stopped_by(_keep_logins(server, deployment)))
        agents, hint = list(settings.agents), server.cli_hint() if server else ""
        lines = {"agents": ", ".join(agents), "broker": str(address), "NATS CLI": hint, "HTTP": url}
        # In a log, the link would be anybody's who reads it.
        if sys.stderr.isatty() and (user := _console_user(users, link and link.user)):
            lines["console"] = await _sign_in_link(deployment, url, user)
        else:
            lines["console"] = f"{url}, with a link from `remit token USER --link {url}`"
        lines["users"] = str(home.path / logins.context_of("NAME")) if hint and users else ""
        someone = f" --user {users[0]}" if users and "me" not in users else ""
        lines["try"] = f'remit run {agents[0]} "..."{someone}'
        table = "".join(f"  {name:<9} {one_line(value)}\n" for name, value in lines.items() if value)
        print(f"\nRemit is up. Ctrl-C stops it.\n{table}", file=sys.stderr, flush=True)
        await _until_stopped()


def _console_user(users: Sequence[str], of_device: str | None) -> str | None:
    user = of_device or os.environ.get("REMIT_USER", "").strip() or "me"
    return user if not users or user in users else None


async def _open_beside(stack: AsyncExitStack, address: ServerAddress, home: Home) -> "Deployment":
    """On a connection that outlasts reloads."""
    from ..broker.connection.connect import connect
    from ..broker.deployment import open_deployment

    connection = await connect(address, name="remit up", forever=True)
    stack.push_async_callback(connection.close)
    return await open_deployment(connection, home)


async def _keep_logins(server: "EmbeddedServer", deployment: "Deployment") -> None:
    """Or a removed user's password would still work for whoever gets the name next."""
    while True:
        await asyncio.sleep(_LOGINS_SECONDS)
        try:
            server.set_users(list((await deployment.directory.roster()).users or ()))
        except RemitError as error:
            log.error("the broker keeps its earlier logins for now", cause=error.message)


async def _sign_in_link(deployment: "Deployment", url: str, user: str) -> str:
    from .credentials import sign_in_link

    try:
        link = await sign_in_link(deployment, user, url)
    except RemitError as error:
        return f"{url} ({error.message})"
    return f"{link} (signs in {user}, once)"


def check_agents(settings: Settings, agents: Sequence[str]) -> None:
    """Finds the mistakes in the configuration and the tool files, before anything starts."""
    if not settings.agents:
        raise RemitError("config", f"{settings.path} defines no agent; add a table such as [agents.assistant]")
    for name in agents:
        if name not in settings.agents:
            raise RemitError("config", f"{settings.path} has no agent {name!r}; {suggestion(name, settings.agents)}")
    load_function_tools(settings)


def require_server(home: Home) -> ServerAddress:
    if address := find_server(home):
        return address
    raise nothing_up()


def nothing_up() -> RemitError:
    here = Path.cwd()
    if (project := next((each for each in (here, *here.parents) if (each / DEFAULT_CONFIG).exists()), here)) != here:
        return RemitError("unreachable", f"no broker is up here; {DEFAULT_CONFIG} is in {project}, so go there")
    return RemitError("unreachable", "no broker is up: start `remit up` in this folder, or set NATS_URL")


async def start_broker(stack: AsyncExitStack, home: Home, settings: Settings) -> tuple[ServerAddress, "EmbeddedServer"]:
    """The roster cannot be read yet, and this file may be older, so the logins are those of the last start."""
    from ..broker.server.embedded import EmbeddedServer

    server = EmbeddedServer(home, logins.users_in(home) or settings.users)
    return await stack.enter_async_context(server), server


async def start_runtime(
    stack: AsyncExitStack, address: ServerAddress, home: Home, settings: Settings, name: str, *, adopts: bool = True
) -> "Runtime":
    from ..actors.runtime import open_runtime

    opening = open_runtime(address, home, settings, name=name, adopts=adopts, works=name != "serve")
    runtime = await stack.enter_async_context(opening)
    await stack.enter_async_context(stopped_by(runtime.deployment.keys.watch()))
    return runtime


async def start_worker(
    stack: AsyncExitStack, runtime: "Runtime", settings: Settings, agents: Sequence[str], name: str | None = None
) -> list[str]:
    from ..actors.composition import build_worker

    started = await stack.enter_async_context(build_worker(runtime, settings, agents))
    names, about = list(started.agents), {}
    if name is not None:
        from ..actors.grants.worker import granted_work

        named = await stack.enter_async_context(granted_work(runtime, started, Home.from_environment(), name))
        about = {"name": named.name, "fingerprint": named.fingerprint}
    log.info("worker ready", agents=",".join(names), **about)
    return names


async def start_serve(
    stack: AsyncExitStack,
    runtime: "Runtime",
    home: Home,
    http: Endpoint,
    settings: Settings,
) -> str:
    from ..gateway.serve import serving

    served = await stack.enter_async_context(serving(runtime, home, http, settings))
    log.info("serve ready", url=served.url)
    return served.url


def default_endpoint() -> Endpoint:
    try:
        socket.create_server((HTTP_HOST, HTTP_PORT)).close()
    except OSError:
        return HTTP_HOST, 0
    return HTTP_HOST, HTTP_PORT


async def _until_stopped() -> None:
    collect_rarely()
    await until_signalled()
    log.info("stopping; a second signal stops at once")
