"""Connects an agent's MCP servers, which the SDK leaves to the program around it.

A server object holds one connection, so the runs in a process share it, and it is closed after the last of them.
"""

import asyncio
from contextvars import Context, ContextVar
from typing import Any

from agents.mcp import MCPServer

user_of_servers: ContextVar["asyncio.Task[Any] | None"] = ContextVar("user_of_servers", default=None)
"""The task that started the outermost runner. Its servers stay connected until it ends."""

_connections: dict[int, "_Connection"] = {}


async def connect(server: MCPServer) -> None:
    """Raises what the server's own `connect` raised."""
    while (connection := _connections.get(id(server))) and connection.is_closing.is_set():
        await asyncio.wait([connection.task])
    if connection is None:
        if getattr(server, "session", None) is not None:  # The code has connected it itself.
            return
        connection = _connections[id(server)] = _Connection(server)
    user = user_of_servers.get()
    assert user is not None
    connection.add(user)
    await connection.was_tried.wait()
    if connection.error:
        raise connection.error


class _Connection:
    """Has a task of its own, since the task that opens a connection must close it."""

    def __init__(self, server: MCPServer) -> None:
        self.was_tried, self.is_closing = asyncio.Event(), asyncio.Event()
        self.error: Exception | None = None
        self._users = set[asyncio.Task[Any]]()
        self.task = asyncio.create_task(self._hold(server), context=Context())  # It belongs to no one run.

    def add(self, user: "asyncio.Task[Any]") -> None:
        if user not in self._users:
            self._users.add(user)
            user.add_done_callback(self._remove)

    def _remove(self, user: "asyncio.Task[Any]") -> None:
        self._users.discard(user)
        if not self._users:
            self.is_closing.set()

    async def _hold(self, server: MCPServer) -> None:
        try:
            await server.connect()
            self.was_tried.set()
            await self.is_closing.wait()
        except Exception as error:
            self.error = error
        finally:
            self.is_closing.set()
            self.was_tried.set()
            try:
                await server.cleanup()
            finally:
                del _connections[id(server)]
