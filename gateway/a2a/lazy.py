"""The SDK takes about a second to import, so it waits until it is needed, and then stays off the event loop."""

import asyncio
from typing import TYPE_CHECKING

from ..context import ServerContext
from .key import CardKey

if TYPE_CHECKING:
    from .server import A2aServer


class LazyServer:
    def __init__(self, gateway: ServerContext, key: CardKey) -> None:
        self._gateway, self._key = gateway, key
        self._loading: asyncio.Future[A2aServer] | None = None

    async def get(self) -> "A2aServer":
        self._loading = self._loading or asyncio.ensure_future(asyncio.to_thread(self._load))
        return await asyncio.shield(self._loading)

    def _load(self) -> "A2aServer":
        from .server import A2aServer

        return A2aServer(self._gateway, self._key)
