"""Applies the validators of a class that serves as an agent's input or output schema."""

from typing import Any

from msgspec import json

from ...base.errors import RemitError
from ...base.json import Json
from ...base.json_schema import violation
from ...events.change import Change
from ...events.task import Task
from .context import DecisionContext
from .outcomes import end_task


def reject_invalid_inputs(change: Change, context: DecisionContext) -> None:
    """End a task that has yet to begin, if its inputs fit the schema and not the class."""
    task, given = change.task, change.task.start.content
    if task.current_step is None:
        verdict = _verdict(task, context, "input_schema", {} if given.inputs is None else given.inputs)
        if "problem" in verdict:
            message = f"the inputs do not fit the schema of {given.skill or task.agent}: {verdict['problem']}"
            end_task(change, "rejected", "bad_inputs", message)


def validated_output(task: Task, context: DecisionContext, schema: Json, data: Any) -> Any:
    """Return the answer as its class has it, with defaults filled in. Raises if the class refuses it."""
    if "problem" in (verdict := _verdict(task, context, "output_schema", data)):
        raise RemitError("invalid_output", f"the answer does not fit the output schema: {verdict['problem']}")
    # Clients check a result against the published schema, which a class's serializers may not keep to.
    return data if verdict["data"] == data or violation(schema, verdict["data"]) else verdict["data"]


def _verdict(task: Task, context: DecisionContext, key: str, data: Any) -> Json:
    if (validate := context.agent.classes.get((key, task.start.content.skill))) is None:
        return {"data": data}
    given = json.encode(data)
    return json.decode(context.answer_to(key.encode() + given, lambda: validate(task.id.user, given)))
