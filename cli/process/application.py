"""The program that `remit.start` runs for an application: what `remit up` runs, with the API on a private socket."""

import asyncio
import os
import shutil
import socket
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import click
from msgspec import json

from ...actors.runtime import Runtime
from ...base.errors import TRANSIENT, RemitError
from ...broker import embedded_files
from ...broker.connection.address import ServerAddress
from ...broker.home import Home
from ...client.embedded import STARTED_VARIABLE, Launch, Launched
from ...config.loading import load_settings
from ...config.settings import Settings
from ...events.ids import is_user
from ...gateway.serve import HostApplication, serving
from ...telemetry.logs import configure_logs
from ..runtime import startup
from ..runtime.shared_broker import SharedBroker
from ..runtime.stopping import absorb_signal, collect_rarely, stopped_by
from .service import parse_endpoint, run_service

_LOOK_SECONDS = 0.25
_TRIES = 20


def main() -> None:
    """Run until SIGTERM, or until the application has gone. The argument is the descriptor of a socket to it."""
    link = socket.socket(fileno=int(sys.argv[1]))
    link.set_inheritable(False)
    link.setblocking(True)
    del sys.argv[1:]
    with link.makefile("rb") as lines:
        launch = json.decode(lines.readline(), type=Launch)
    os.environ[STARTED_VARIABLE] = "1"
    try:
        settings = load_settings(Path(launch.config))
        if not os.environ.get("REMIT_HOME", "").strip():
            os.environ["REMIT_HOME"] = str(settings.folder / ".remit")
        configure_logs(default_level="warning")
        http = _endpoint(launch.http)
        startup.check_agents(settings, ())
        run_service(_run(launch, settings, http, link))
    except RemitError as error:
        _tell(link, Launched(code=error.code, message=error.message))
        sys.exit(1)
    finally:
        if os.getppid() != launch.parent:
            shutil.rmtree(Path(launch.socket).parent, ignore_errors=True)


async def _run(launch: Launch, settings: Settings, http: startup.Endpoint | None, link: socket.socket) -> None:
    home = Home.from_environment()
    user = (os.environ.get("REMIT_USER", "").strip() or "me") if launch.user is None else launch.user.strip()
    if not is_user(user):
        raise RemitError("config", f"user {user[:140]!r} is not 1 to 128 characters without spaces, '.', '*' or '>'")
    async with AsyncExitStack() as stack:
        enter, broker = stack.enter_async_context, SharedBroker(home, settings)
        runtime = await _start_runtime(stack, await enter(broker), home, settings)
        deployment = runtime.deployment
        if (await deployment.directory.roster()).get(user) is None:
            raise RemitError("config", f"{user!r} is not one of this deployment's users; give `remit.start` a `user`")
        await enter(stopped_by(broker.keep_logins(deployment)))
        await enter(serving(runtime, home, http, settings, HostApplication(launch.socket, launch.token, user)))
        await startup.start_worker(stack, runtime, settings, ())
        collect_rarely()
        _tell(link, Launched(stop_seconds=settings.worker.stop_seconds))
        try:
            while os.getppid() == launch.parent:  # noqa: ASYNC110 (another process changes it)
                await asyncio.sleep(_LOOK_SECONDS)
        except asyncio.CancelledError:
            absorb_signal()


async def _start_runtime(stack: AsyncExitStack, address: ServerAddress, home: Home, settings: Settings) -> Runtime:
    """Try a few times on an embedded broker, whose owner may be leaving just now."""
    for _ in range(_TRIES if embedded_files.has_ever_run(home) else 0):
        try:
            return await startup.start_runtime(stack, address, home, settings, "application")
        except RemitError as error:
            if error.code not in TRANSIENT:
                raise
        await asyncio.sleep(_LOOK_SECONDS)
    return await startup.start_runtime(stack, address, home, settings, "application")


def _endpoint(text: str | None) -> startup.Endpoint | None:
    try:
        return parse_endpoint(None, None, text)
    except click.BadParameter as error:
        raise RemitError("config", f"http: {error.message}") from None


def _tell(link: socket.socket, news: Launched) -> None:
    with suppress(OSError):
        link.sendall(json.encode(news) + b"\n")
