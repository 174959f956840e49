"""Loads the A2A server at its first use. The SDK takes about a second to import, so that happens in a thread."""

import asyncio
from typing import TYPE_CHECKING

from ..context import ServerContext
from .key import CardKey

if TYPE_CHECKING:
    from .server import A2aServer


class LazyServer:
    """Builds one `A2aServer` when it is first asked for, and shares it from then on."""

    def __init__(self, gateway: ServerContext, key: CardKey) -> None:
        self._gateway, self._key = gateway, key
        self._loading: asyncio.Future[A2aServer] | None = None

    async def get(self) -> "A2aServer":
        self._loading = self._loading or asyncio.ensure_future(asyncio.to_thread(self._load))
        return await asyncio.shield(self._loading)

    def _load(self) -> "A2aServer":
        from .server import A2aServer

        return A2aServer(self._gateway, self._key)
