"""The SDK takes about a second to import, so it waits until it is needed, and then stays off the event loop."""

import asyncio
from typing import TYPE_CHECKING

from ..context import Front
from .key import CardKey

if TYPE_CHECKING:
    from .server import Server


class LazyServer:
    def __init__(self, front: Front, key: CardKey) -> None:
        self._front, self._key = front, key
        self._loading: asyncio.Future[Server] | None = None

    async def get(self) -> "Server":
        self._loading = self._loading or asyncio.ensure_future(asyncio.to_thread(self._load))
        return await asyncio.shield(self._loading)

    def _load(self) -> "Server":
        from .server import Server

        return Server(self._front, self._key)
