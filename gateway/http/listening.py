"""Binding the HTTP port."""

import os
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

from aiohttp import web

from ...base.errors import RemitError


@asynccontextmanager
async def listening(
    application: web.Application, http: tuple[str, int] | None, socket: str | None = None
) -> AsyncGenerator[str]:
    """Listen on a port, a Unix socket or both. Yields the port's URL, or an empty text without one."""
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1, handler_cancellation=True)
    await runner.setup()
    try:
        try:
            if http:
                await web.TCPSite(runner, *http).start()
            if socket:
                await web.UnixSite(runner, socket).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or "no such address"
            if http and not runner.addresses:
                where, setting = _authority(*http), "the argument `http`" if socket else "--http"
            else:
                where, setting = socket, "TMPDIR"
            raise RemitError(
                "cannot_listen", f"cannot listen on {where}: {cause.lower()}; {setting} moves it"
            ) from None
        yield f"http://{_authority(*runner.addresses[0][:2])}" if http else ""
    finally:
        await runner.cleanup()


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
