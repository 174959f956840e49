"""The route. The SDK is imported at the first request."""

import asyncio
import codecs
import importlib
import re
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from aiohttp import web

from ...base.errors import RemitError
from ...base.text import quoted
from ..context import ServerContext
from ..http.access import USER
from ..http.api import read_body

if TYPE_CHECKING:
    from .hosting import Host

_LOOPBACK = re.compile(r"https?://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")


@asynccontextmanager
async def mcp_routes(gateway: ServerContext) -> AsyncGenerator[list[web.RouteDef]]:
    hosts: dict[str, Host] = {}

    async def handle(request: web.Request) -> web.StreamResponse:
        _check_origin(request, gateway.settings.mcp.clean_origins)
        user, body = request[USER], (await read_body(request)).removeprefix(codecs.BOM_UTF8)
        if user not in hosts:
            hosting = await asyncio.to_thread(importlib.import_module, ".hosting", __package__)
            if user not in hosts:
                hosts[user] = hosting.Host(gateway, user)
        return await hosts[user].handle(request, body)

    try:
        yield [web.route("*", path, handle) for path in ("/mcp", "/mcp/")]
    finally:
        await asyncio.gather(*(host.close() for host in hosts.values()))


def _check_origin(request: web.Request, allowed: list[str]) -> None:
    """Refuse pages of other origins.

    The Host is not checked, since a proxy may set it to anything; a page that rebinds its name has no token, and does
    have an origin.
    """
    for origin in request.headers.getall("Origin", ()):
        if not (_LOOPBACK.fullmatch(origin.lower()) or origin.lower() in allowed):
            raise RemitError("forbidden", f"the origin {quoted(origin)} is not among the `origins` of [mcp]")
