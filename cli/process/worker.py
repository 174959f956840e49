"""`remit worker`: a process that runs agents."""

from collections.abc import Sequence
from contextlib import AsyncExitStack

import click
import structlog

from ...broker.home import Home
from ...config.settings import Settings
from ...telemetry.logs import configure_logs
from ..invocation import Invocation, config_option, pass_invocation
from ..runtime.startup import Endpoint, check_agents, require_server, start_runtime, start_worker
from .service import parse_endpoint, run_service, until_stopped

log = structlog.get_logger()


@click.command()
@click.option("--agent", "agents", metavar="NAME", multiple=True, help="Run only this agent. May be repeated.")
@click.option("--name", metavar="NAME", help="Also take work under key grants, with a key kept in this home.")
@click.option(
    "--http", metavar="HOST:PORT", callback=parse_endpoint, help="Answer /healthz, /readyz and /metrics there."
)
@config_option
@pass_invocation
def worker(invocation: Invocation, agents: tuple[str, ...], name: str | None, http: tuple[str, int] | None) -> None:
    """Run agents. Start as many workers as you like."""
    configure_logs(default_level="info")
    run_service(_work(invocation.settings(required=True), [*dict.fromkeys(map(str.strip, agents))], name, http))


async def _work(settings: Settings, agents: Sequence[str], name: str | None, http: Endpoint | None) -> None:
    check_agents(settings, agents)
    home = Home.from_environment()
    async with AsyncExitStack() as stack:
        runtime = await start_runtime(stack, require_server(home), home, settings, "worker")
        await start_worker(stack, runtime, settings, agents, name)
        if http:
            from ...gateway.http.health import worker_port

            log.info("worker listens", url=await stack.enter_async_context(worker_port(runtime.deployment, http)))
        await until_stopped()
