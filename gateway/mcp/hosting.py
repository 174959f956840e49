"""Streamable HTTP. Each user has a server of their own, so no session, stream or limit is shared between two."""

import asyncio
from dataclasses import dataclass

from aiohttp import web
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from ...client.base import ApiClient
from ..context import ServerContext
from ..http.asgi import bridge
from .server import RemitServer

MAX_SESSIONS = 100
IDLE_SECONDS = 30 * 60


@dataclass(frozen=True)
class _InProcess:
    client: ApiClient


class Host:
    """One user's MCP server and its HTTP sessions."""

    def __init__(self, gateway: ServerContext, user: str) -> None:
        self._manager = StreamableHTTPSessionManager(
            RemitServer(_InProcess(gateway.client(user)), user, gateway.settings.mcp),
            session_idle_timeout=IDLE_SECONDS,
            max_sessions=MAX_SESSIONS,
        )
        self._tokens = gateway.tokens
        self._is_open, self._must_close = asyncio.Event(), asyncio.Event()
        self._running = asyncio.create_task(self._run())

    async def handle(self, request: web.Request, body: bytes) -> web.StreamResponse:
        await self._is_open.wait()
        application = self._manager.handle_request
        return await bridge(application, request, body, self._tokens, has_left=lambda: _has_left(request))

    async def close(self) -> None:
        self._must_close.set()
        await self._running

    async def _run(self) -> None:
        """Hold the session manager open. The SDK's block must end in the task that began it."""
        async with self._manager.run():
            self._is_open.set()
            await self._must_close.wait()


def _has_left(request: web.Request) -> bool:
    """Whether the client hung up.

    A stopping `serve` closes connections too, which aiohttp marks only privately; that must cancel no mission.
    """
    return request.transport is None and not request.protocol._close
