"""A direct tool call as a mission: one planned call, whose result is the mission's."""

from contextlib import suppress
from typing import Any

from ..base.errors import RemitError
from ..base.json import Json, parse_json
from ..base.json_schema import violation
from ..events import types as e
from ..events.change import Change
from ..events.content import TaskResult
from .decisions.context import DecisionContext, Planner
from .decisions.outcomes import end_task
from .decisions.planning import plan_calls


class DirectPlanner(Planner):
    """Plans the one call that the mission's inputs name, and ends the mission with its result."""

    identity = {"kind": "direct"}

    def go_on(self, change: Change, context: DecisionContext) -> None:
        task, agent = change.task, context.agent
        if not task.calls:
            try:
                wanted = _wanted(task.start.content.inputs)
            except RemitError as error:
                end_task(change, "rejected", error.code, error.message)
            else:
                plan_calls(change, [wanted], known=agent.card.tools)
            return
        (call,) = task.calls
        result = call.result
        if not task.took_effect(call):
            end_task(change, "failed", f"call_{call.outcome}", result.text)
            return
        schema = tool.output_schema if (tool := agent.tools.get(call.tool)) else None
        data = None if schema is None else _data(result.text.removeprefix(call.note), schema)
        files = (*task.artifacts.values(), *([result.whole] if result.whole else []))
        change.add(e.TaskEnded("completed", content=TaskResult(result.text, data, files, result.whole is not None)))


def _wanted(inputs: Any) -> tuple[str, Json]:
    """Return the tool and arguments to call. These come as JSON text, or intake would take a `file` for an upload."""
    match inputs:
        case {"tool": str(tool), "arguments": str(text)}:
            if isinstance(arguments := parse_json(text, "the arguments"), dict):
                return tool, arguments
        case _:
            pass
    raise RemitError("bad_inputs", "the inputs need 'tool', and 'arguments' as the text of a JSON object")


def _data(text: str, schema: Json) -> Any:
    """Parse the result. None where a guardrail, a person's verdict or the size limit has left no value that fits."""
    with suppress(RemitError):
        if violation(schema, data := parse_json(text, "the result")) is None:
            return data
    return None
