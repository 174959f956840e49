"""A function node as a tool, so that it has a record of intent, a time limit and a result like any other call."""

import inspect
from typing import Any

from msgspec import json

from ...base.errors import RemitError
from ...base.json import Json
from ...events.values import NODE, ToolSpec
from ..base import DEFAULT_TIMEOUT_SECONDS, Tool, ToolInvocation
from ..context import ToolContext
from ..output import ToolOutput
from ..threads import run_guarded
from .graph import Node
from .state import StateType


def tool_name(node: Node) -> str:
    return NODE + node.name


class NodeTool(Tool):
    """The tool that runs a function node.

    Its result is `{"update": ...}`, or `{"mistake": ...}`, which running it again would not mend.
    """

    def __init__(self, node: Node, state: StateType) -> None:
        self._node, self._state, self.function = node, state, node.target
        self._is_async = inspect.iscoroutinefunction(node.target)
        self._wanted = inspect.signature(node.target).parameters.keys() & {"context", "tokens_left"}
        super().__init__(
            spec=ToolSpec(tool_name(node), "", {"type": "object"}),
            effect=node.effect,
            timeout_seconds=node.timeout_seconds or DEFAULT_TIMEOUT_SECONDS,
            wants_files="context" in self._wanted,
            is_part_of_agent=True,
        )

    def validate(self, arguments: Json) -> Json:
        return arguments

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        assert run.recorded is not None
        task = run.recorded.task
        return await self.call(task.values, arguments.get("item"), task.limits.tokens - task.tokens_used, run.context)

    async def call(self, values: Json, item: int | None, tokens_left: int, tool_context: ToolContext) -> ToolOutput:
        """Run the node's function here, on the state with these values."""
        node, state = self._node, self._state.build(values)
        before = self._state.snapshot(state)
        given = [state] if item is None else [state, self._item(state, item)]
        offered = {"context": tool_context, "tokens_left": tokens_left}
        context = {name: offered[name] for name in self._wanted}

        def finish(returned: Any) -> ToolOutput:
            try:
                self._require_unchanged(state, before)
                result = {"update": self._state.checked(node.name, returned)}
            except RemitError as error:
                result = {"mistake": error.message}
            return ToolOutput(json.encode(result).decode())

        return await run_guarded(lambda: node.target(*given, **context), self._is_async, finish)

    def _item(self, state: Any, index: int) -> Any:
        """Taken from the state again, so that it keeps its type and is stored once."""
        assert self._node.each is not None
        return self._node.each(state)[index]

    def _require_unchanged(self, state: Any, before: bytes) -> None:
        if (after := self._state.snapshot(state)) != before:
            old, new = json.decode(before), json.decode(after)
            field = next((name for name in new if old.get(name, ...) != new[name]), "")
            problem = f"changed the field '{field}' in place, which would be lost; return the change instead"
            raise RemitError("bad_state", f"node '{self._node.name}' {problem}")
