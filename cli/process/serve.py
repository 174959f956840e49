"""`remit serve`: a process that answers the API."""

from contextlib import AsyncExitStack

import click

from ...broker.home import Home
from ...config.settings import Settings
from ...telemetry.logs import configure_logs
from ..invocation import Invocation, config_option, pass_invocation
from ..runtime.startup import Endpoint, default_endpoint, require_server, start_runtime, start_serve
from .service import http_option, run_service, until_stopped


@click.command()
@http_option
@config_option
@pass_invocation
def serve(invocation: Invocation, http: tuple[str, int] | None) -> None:
    """Answer the API on NATS and HTTP, and keep the views."""
    configure_logs(default_level="info")
    run_service(_serve(invocation.settings(required=False), http))


async def _serve(settings: Settings, http: Endpoint | None) -> None:
    home = Home.from_environment()
    async with AsyncExitStack() as stack:
        runtime = await start_runtime(stack, require_server(home), home, settings, "serve")
        await start_serve(stack, runtime, home, http or default_endpoint(), settings)
        await until_stopped()
