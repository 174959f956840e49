"""Empties a worker's cache of what a user's missions looked up, when anything of that user's is erased or removed."""

from collections.abc import Callable, MutableMapping
from typing import Any
from weakref import WeakSet

from ...broker import subjects
from ..base import ToolInvocation


class ErasureWatcher:
    """Listens for erasures and removals, and calls `forget` with the user whose data they concern."""

    def __init__(self, forget: Callable[[str], None]) -> None:
        self._forget = forget
        self._connections = WeakSet[object]()

    @classmethod
    def of(cls, cache: MutableMapping[Any, Any]) -> "ErasureWatcher":
        """A watcher that drops a user's entries from a cache whose keys begin with the user."""

        def forget(user: str) -> None:
            for key in [key for key in cache if key[0] == user]:
                cache.pop(key, None)

        return cls(forget)

    async def watch(self, run: ToolInvocation) -> None:
        """Start listening on the call's connection, if not done yet. Call it before the cache is filled."""
        if run.recorded and (connection := run.recorded.deployment.streams.connection) not in self._connections:
            await connection.listen(subjects.KEY_CHANGED, self._changed)
            self._connections.add(connection)

    def _changed(self, _subject: bytes, _reply: bytes, data: bytes, _headers: bytes | None) -> None:
        if user := subjects.owner_of_erased(data.decode(errors="replace")):
            self._forget(user)
