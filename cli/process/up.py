"""`remit up`: a broker, `serve` and a worker in one process."""

import asyncio
import os
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

import click
import structlog

from ...base.errors import RemitError
from ...broker import embedded_files
from ...broker.connection.address import ServerAddress, embedded_address, find_server
from ...broker.home import Home
from ...broker.server import logins
from ...broker.sync.device_config import read_device_config
from ...config.settings import Settings
from ...telemetry.logs import configure_logs
from ..invocation import Invocation, config_option, pass_invocation
from ..runtime.shared_broker import SharedBroker, is_shared
from ..runtime.startup import (
    Endpoint,
    check_agents,
    default_endpoint,
    start_broker,
    start_runtime,
    start_serve,
    start_worker,
)
from ..runtime.stopping import stopped_by
from ..terminal.sanitize import one_line
from .service import http_option, run_service, until_stopped

if TYPE_CHECKING:
    from ...broker.deployment import Deployment
    from ...broker.server.embedded import EmbeddedServer

_LOGINS_SECONDS = 1

log = structlog.get_logger()


@click.command()
@http_option
@click.option("--reload", is_flag=True, help="Pick up edits to the configuration and the tool files.")
@config_option
@pass_invocation
def up(invocation: Invocation, http: tuple[str, int] | None, reload: bool) -> None:
    """Start everything: a broker, a worker and the API.

    The broker is an embedded nats-server, unless NATS_URL names another.
    """
    configure_logs(default_level="info")
    run_service(_up(invocation.settings(required=True), http, reload=reload))


async def _up(settings: Settings, http: Endpoint | None, *, reload: bool = False) -> None:
    check_agents(settings, ())
    home = Home.from_environment()
    async with AsyncExitStack() as stack:
        address, server, shared = find_server(home), None, None
        if is_shared(home):  # An application runs the broker.
            address = await stack.enter_async_context(shared := SharedBroker(home, settings))
        elif address is None or (embedded_files.is_running(home) and address == embedded_address(home)):
            address, server = await start_broker(stack, home, settings)
        if reload:
            from .reloading import ReloadingServices

            url = (
                await stack.enter_async_context(ReloadingServices(address, home, http or default_endpoint(), settings))
            ).url
        else:
            runtime = await start_runtime(stack, address, home, settings, "up")
            url = await start_serve(stack, runtime, home, http or default_endpoint(), settings)
            await start_worker(stack, runtime, settings, ())
        if link := read_device_config(home):
            from ..sync.background import syncing_in_background

            await stack.enter_async_context(syncing_in_background(address, home, link))
        deployment = await _open_beside(stack, address, home)
        roster = await deployment.directory.roster()
        users = list(roster.users or ())
        if server:
            server.set_users(users)
            await stack.enter_async_context(stopped_by(_keep_logins(server, deployment)))
        if shared:
            await stack.enter_async_context(stopped_by(shared.keep_logins(deployment)))
        agents, hint = list(settings.agents), server.cli_hint() if server else ""
        lines = {"agents": ", ".join(agents), "broker": str(address), "NATS CLI": hint, "HTTP": url}
        # In a log, the link would be anybody's who reads it.
        if roster.provider and settings.oidc:
            lines["console"] = f"{settings.console.url.strip() or url}, with your company's sign-in"
        elif sys.stderr.isatty() and (user := _console_user(users, link and link.user)):
            lines["console"] = await _sign_in_link(deployment, url, user)
        else:
            lines["console"] = f"{url}, with a link from `remit token USER --link {url}`"
        lines["users"] = str(home.path / logins.context_of("NAME")) if hint and users else ""
        someone = f" --user {users[0]}" if users and "me" not in users else ""
        lines["try"] = f'remit run {agents[0]} "..."{someone}' if users or not roster.provider else ""
        table = "".join(f"  {name:<9} {one_line(value)}\n" for name, value in lines.items() if value)
        print(f"\nRemit is up. Ctrl-C stops it.\n{table}", file=sys.stderr, flush=True)
        await until_stopped()


def _console_user(users: Sequence[str], of_device: str | None) -> str | None:
    user = of_device or os.environ.get("REMIT_USER", "").strip() or "me"
    return user if not users or user in users else None


async def _open_beside(stack: AsyncExitStack, address: ServerAddress, home: Home) -> "Deployment":
    """Open the deployment on a connection of its own, which outlasts reloads."""
    from ...broker.connection.connect import connect
    from ...broker.deployment import open_deployment

    connection = await connect(address, name="remit up", forever=True)
    stack.push_async_callback(connection.close)
    return await open_deployment(connection, home)


async def _keep_logins(server: "EmbeddedServer", deployment: "Deployment") -> None:
    """Keep the broker's logins equal to the roster.

    Otherwise a removed user's password would still work for whoever gets the name next.
    """
    while True:
        await asyncio.sleep(_LOGINS_SECONDS)
        try:
            server.set_users(list((await deployment.directory.roster()).users or ()))
        except RemitError as error:
            log.error("the broker keeps its earlier logins for now", cause=error.message)


async def _sign_in_link(deployment: "Deployment", url: str, user: str) -> str:
    from ..admin.token import sign_in_link

    try:
        link = await sign_in_link(deployment, user, url)
    except RemitError as error:
        return f"{url} ({error.message})"
    return f"{link} (signs in {user}, once)"
