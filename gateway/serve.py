"""`remit serve`: the views, schedules, the HTTP port, notifications, the NATS services, listeners and retention."""

from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aiohttp import web

from ..actors.admin.retention import retaining
from ..actors.composition import timed_jobs
from ..actors.listeners.listening import listeners
from ..actors.schedules.repository import ScheduleRepository
from ..broker.home import Home
from ..config.settings import Settings
from ..projections.views import Views
from .a2a.routes import a2a_routes
from .console import console_routes
from .context import ServerContext
from .dispatch import Api
from .http.access import add_safe_headers, guard, json_response, public
from .http.api import api_routes
from .http.events import event_routes
from .http.files import file_routes
from .http.health import operation_routes
from .http.listening import listening
from .http.openapi import document
from .http.session import session_routes
from .http.triggers import hook_routes
from .mcp.routes import mcp_routes
from .nats_service import api_service
from .notifications.people import notifying
from .notifications.webhook import announcing
from .oidc.routes import oidc_routes
from .snapshots import keeping_snapshots
from .synadia.service import SynadiaService

if TYPE_CHECKING:
    from ..actors.runtime import Runtime


@dataclass(frozen=True)
class Served:
    """A running `serve`, with the URL of its HTTP port if it has one."""

    url: str


@dataclass(frozen=True)
class HostApplication:
    """The application that started this process: its Unix socket, and the token and user that it calls with."""

    socket: str
    token: str
    user: str


@asynccontextmanager
async def serving(
    runtime: "Runtime",
    home: Home,
    http: tuple[str, int] | None,
    settings: Settings,
    host: HostApplication | None = None,
) -> AsyncGenerator[Served]:
    """Run `serve` inside the block, on an HTTP port, a host's socket or both. Port 0 takes any free one.

    Raises "cannot_listen" before it answers any request.
    """
    deployment, tokens = runtime.deployment, runtime.deployment.tokens
    await tokens.revoke_departed()
    if host:
        tokens.accept_here(host.token, host.user)
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        views = await enter(Views(deployment, home))
        gateway = ServerContext(runtime, views, Api(runtime, views), settings, tokens)
        service = api_service(runtime.connection, gateway.api)
        application = web.Application(middlewares=[guard(tokens)])
        application.on_response_prepare.append(add_safe_headers)
        application.add_routes(
            [
                *operation_routes(deployment, tokens, lambda: service.is_ready, views),
                *console_routes(),
                _openapi_route(),
            ]
        )
        application.add_routes([*file_routes(gateway), *await enter(oidc_routes(gateway))])
        application.add_routes(
            [*session_routes(gateway, tokens), *event_routes(gateway, tokens), *api_routes(gateway.api)]
        )
        if settings.webhook:
            await enter(announcing(deployment, views, settings.webhook))
        application.add_routes(hook_routes(ScheduleRepository(deployment), await enter(timed_jobs(runtime, views))))
        for routes in (mcp_routes, a2a_routes):
            application.add_routes(await enter(routes(gateway)))
        url = gateway.url = await enter(listening(application, http, host and host.socket))
        if settings.notifications:
            await enter(notifying(deployment, views, settings.notifications, gateway.console_url))
        await enter(service)
        await enter(SynadiaService(gateway))
        await enter(listeners(runtime, views, settings.listeners))
        await enter(keeping_snapshots(deployment))
        if settings.retention.days:
            await enter(retaining(deployment, views, settings.retention.days))
        yield Served(url)


def _openapi_route() -> web.RouteDef:
    @public
    async def openapi(_: web.Request) -> web.Response:
        return json_response(document())

    return web.get("/openapi.json", openapi)
