"""Starting the broker, a worker and `serve` in this process. Each is imported only when it is started."""

import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from ...base.errors import RemitError, suggestion
from ...broker.connection.address import ServerAddress, find_server
from ...broker.home import Home
from ...broker.server import logins
from ...config.loading import load_function_tools
from ...config.settings import Settings
from ..invocation import DEFAULT_CONFIG
from .stopping import stopped_by

if TYPE_CHECKING:
    from ...actors.runtime import Runtime
    from ...broker.server.embedded import EmbeddedServer

HTTP_HOST, HTTP_PORT = "127.0.0.1", 7420
Endpoint = tuple[str, int]
log = structlog.get_logger()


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
    raise no_broker_error()


def no_broker_error() -> RemitError:
    here = Path.cwd()
    if (project := next((each for each in (here, *here.parents) if (each / DEFAULT_CONFIG).exists()), here)) != here:
        return RemitError("unreachable", f"no broker is up here; {DEFAULT_CONFIG} is in {project}, so go there")
    return RemitError("unreachable", "no broker is up: start `remit up` in this folder, or set NATS_URL")


async def start_broker(stack: AsyncExitStack, home: Home, settings: Settings) -> tuple[ServerAddress, "EmbeddedServer"]:
    """Start the home's embedded broker.

    Its logins are those of the last start: the roster cannot be read yet, and the configuration may be older.
    """
    from ...broker.server.embedded import EmbeddedServer

    server = EmbeddedServer(home, logins.users_in(home) or settings.users)
    return await stack.enter_async_context(server), server


async def start_runtime(
    stack: AsyncExitStack, address: ServerAddress, home: Home, settings: Settings, name: str, *, adopts: bool = True
) -> "Runtime":
    from ...actors.runtime import open_runtime

    opening = open_runtime(address, home, settings, name=name, adopts=adopts, works=name != "serve")
    runtime = await stack.enter_async_context(opening)
    await stack.enter_async_context(stopped_by(runtime.deployment.keys.watch()))
    return runtime


async def start_worker(
    stack: AsyncExitStack, runtime: "Runtime", settings: Settings, agents: Sequence[str], name: str | None = None
) -> list[str]:
    from ...actors.composition import build_worker

    started = await stack.enter_async_context(build_worker(runtime, settings, agents))
    names, about = list(started.agents), {}
    if name is not None:
        from ...actors.grants.worker import granted_work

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
    from ...gateway.serve import serving

    served = await stack.enter_async_context(serving(runtime, home, http, settings))
    log.info("serve ready", url=served.url)
    return served.url


def default_endpoint() -> Endpoint:
    """Return the usual HTTP address, or one with any free port if that is taken."""
    try:
        socket.create_server((HTTP_HOST, HTTP_PORT)).close()
    except OSError:
        return HTTP_HOST, 0
    return HTTP_HOST, HTTP_PORT
