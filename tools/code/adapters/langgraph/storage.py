"""What takes the place of a graph's checkpointer and store during one run."""

from collections.abc import Iterable
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore, Op, Result

from ...operations import running_tool
from ...run import Run


class _ByReference:
    """Keeps values as they are, so that a state may hold anything."""

    def __init__(self) -> None:
        self._values: dict[bytes, Any] = {}

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        self._values[key := b"%d" % id(obj)] = obj
        return "reference", key

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        return self._values[data[1]]


def new_checkpointer() -> InMemorySaver:
    """It only lets the graph go on after an interrupt. The journal is what outlasts the run."""
    return InMemorySaver(serde=_ByReference())


class ToolsOnlyStore(BaseStore):
    """The graph's store, for tools alone. In a node, its reads would not be recorded and its writes would repeat."""

    def __init__(self, store: BaseStore, run: Run) -> None:
        self._store, self._run = store, run
        self.supports_ttl, self.ttl_config = store.supports_ttl, store.ttl_config

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._allowed().batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._allowed().abatch(ops)

    def _allowed(self) -> BaseStore:
        if running_tool.get() is None:
            self._run.refuse(f"the store {type(self._store).__name__} is used outside a tool; use it in a tool")
        return self._store
