"""One flat list of tools, from Python functions and from sources that may change while they run."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, Self

import structlog

from ..base.errors import RemitError
from .base import RESERVED_NAMES, Tool

log = structlog.get_logger()


class ToolSource(Protocol):
    """A supplier of tools that may change, such as an MCP server or an HTTP API. Its name is their group."""

    name: str
    tools: Sequence[Tool]
    """Its tools as last seen, also while it is unreachable."""
    left_out: Sequence[str]
    """Those of its tools that cannot be offered."""
    problem: str | None
    """Why it cannot be used now, without secrets."""

    async def open(self, changed: Callable[[], None]) -> None:
        """Connect, and call `changed` whenever the tools change.

        Returns after the first try, and goes on trying. Raises RemitError for a failure that is not transient.
        """

    async def close(self) -> None:
        """Release what it holds. This is also called after an `open` that failed."""


class ToolRegistry:
    """All of a process's tools by name. As an async context manager, it opens and closes their sources."""

    def __init__(self, functions: Mapping[str, Tool], sources: Sequence[ToolSource]) -> None:
        self.sources = {source.name: source for source in sources}
        self.tools: Mapping[str, Tool] = functions
        self.on_change: Callable[[], None] = lambda: None
        self._functions, self._is_open = functions, False
        self._owners: dict[str, tuple[str, str]] = {}
        """The group and origin of each name that was ever taken."""

    async def __aenter__(self) -> Self:
        try:
            opening = (source.open(self._changed) for source in self.sources.values())
            if failure := next(filter(None, await asyncio.gather(*opening, return_exceptions=True)), None):
                raise failure
            if clashes := self._merge():
                raise RemitError("config", clashes[0])
        except BaseException:
            await self.__aexit__()
            raise
        self._is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        await asyncio.gather(*(source.close() for source in self.sources.values()))

    def _changed(self) -> None:
        if self._is_open:
            for clash in self._merge():
                log.error("a new tool is left out", cause=clash)
            self.on_change()

    def _merge(self) -> list[str]:
        """Rebuild `tools`, and return the name clashes.

        A name stays with the group that had it, so that no server can take over another's tool and its rules.
        """
        merged, clashes = dict(self._functions), list[str]()
        for tool in (tool for source in self.sources.values() for tool in source.tools):
            first = merged.get(tool.name, tool)
            group, origin = self._owners.setdefault(tool.name, (first.group, first.origin))
            if tool.name in RESERVED_NAMES or tool.name in merged or group != tool.group:
                other = "Remit's own" if tool.name in RESERVED_NAMES else f"also defined at {origin}"
                way_out = f'give {tool.group} a prefix, as in prefix = "{tool.group}_"'
                clashes.append(f"the tool '{tool.name}' of {tool.origin} is {other}; {way_out}")
            else:
                merged[tool.name] = tool
        self.tools = merged
        return clashes
