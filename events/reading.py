"""The names and marks with which a task's files and cut results are offered for reading.

`show --step` rebuilds past prompts with this code, so its wording is as fixed as a stored format.
"""

from msgspec import json
from msgspec.structs import replace

from .content import CallResult
from .ids import TaskId

READERS = ("read_file", "read_task_file", "remit_read_file")
"""The built-in tool takes the first of these names that no other tool has."""
ATTACHMENT_REFUSED = "attachment_refused"
"""The error of a model request after which the task goes on without the images and PDFs that it held."""
REFUSED = "the model's provider refused it"
NO_ROOM = "there is no room for it"


def result_name(id: TaskId, call: str) -> str:
    """Name a cut result, so that the later turns of its conversation can tell it from their own."""
    return f"{id.mission}/{id.task}.{call}.txt"


def how_to_read_on(reader: str, name: str, start: int) -> str:
    return f"\n[For the rest, call {reader} with name={json.encode(name).decode()} and start={start}, or with search.]"


def not_shown(name: str, why: str) -> str:
    return f"\n[{json.encode(name).decode()} is not attached after all: {why}. You have only the text given here.]"


def as_text(result: CallResult, why: str) -> CallResult:
    """Take a result's images and PDFs away, and tell the model why."""
    return replace(
        result, text=result.text + "".join(not_shown(each.file.name, why) for each in result.shown), shown=()
    )
