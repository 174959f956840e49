"""Calls that are made before a model's first step. Their results become part of its first message."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...base.cpu_limit import TooSlowError, within_limit
from ...base.errors import RemitError
from ...base.json import Json
from ...events.definition import Definition
from ...events.task import Task
from ...events.values import INSTRUCTIONS
from ...tools.memory.names import GROUP, READ_NOTES
from ...tools.records.schema import MODULE_NAME
from ...tools.records.tools import MAX_LIMIT
from .inputs import files_named_in

MAX_OPENING_CALLS = 100
_QUERY_CHARS = 2000


def opening_calls(task: Task, definition: Definition) -> list[tuple[str, Json]]:
    if task.recalled and task.recalled.handed_to:
        return [("handoff", {"agent": task.recalled.handed_to[0]})]
    given, pattern = task.start.content, definition.research_first
    objective = given.objective[:_QUERY_CHARS]
    researches = pattern is True or (pattern and _matches(pattern, objective))
    notes = [(READ_NOTES, {}) for tool in definition.tools if (tool.group, tool.spec.name) == (GROUP, READ_NOTES)]
    own: list[tuple[str, Json]] = [(INSTRUCTIONS, {})] if definition.instructions_from else []
    return [*own, *notes, *references_in(given.inputs), *([("research", {"query": objective})] if researches else [])]


def opening_reads(task: Task, definition: Definition) -> list[tuple[str, Json]]:
    """Return a call for each file that the task was given. It reads the other files of its conversation on demand."""
    given = task.start.content
    if not (given.files and definition.reading) or (task.recalled and task.recalled.handed_to):
        return []
    files = given.files
    if task.start.takes_over:  # It was passed all that its predecessor had.
        with suppress(RemitError):
            files = files_named_in(given.inputs, task.files)
    return [(definition.reading.spec.name, {"name": file.name}) for file in files]


def _matches(pattern: str, objective: str) -> bool:
    try:
        return within_limit(re.search, pattern, objective, re.IGNORECASE) is not None
    except TooSlowError:
        return False


def references_in(value: Any) -> Iterator[tuple[str, Json]]:
    """The calls that read the resources and records which these inputs name."""
    match value:
        case {"server": str(server), "resource": str(uri)} if len(value) == 2:
            yield f"{server.strip()}_read_resource", {"uri": uri.strip()}
        case {"record": str(record)} if len(value) == 1:
            name, slash, id = record.partition("/")
            if MODULE_NAME.fullmatch(module := name.strip().lower()):
                yield (f"{module}_get", {"id": id}) if slash else (f"{module}_list", {"limit": MAX_LIMIT})
        case dict() | list():
            for item in value.values() if isinstance(value, dict) else value:
                yield from references_in(item)
        case _:
            pass
