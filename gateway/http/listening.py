"""Binding the HTTP port."""

import os
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

from aiohttp import web

from ...base.errors import RemitError


@asynccontextmanager
async def listening(application: web.Application, host: str, port: int) -> AsyncGenerator[str]:
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1, handler_cancellation=True)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or "no such address"
            where = _authority(host, port)
            raise RemitError("cannot_listen", f"cannot listen on {where}: {cause.lower()}; --http moves it") from None
        yield f"http://{_authority(*runner.addresses[0][:2])}"
    finally:
        await runner.cleanup()


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
