"""Printing the steps and the answer of a task, for `show --at` and `compare`."""

from ...api.time_travel import PastStepReply, TaskAnswerReply
from ..terminal import output
from ..terminal.sanitize import as_json

_SHOWN_CHARS = 400


def answer_of(answer: TaskAnswerReply | None) -> str:
    return (answer["error"] or answer["text"]) if answer else ""


def print_step_summary(label: str, step: PastStepReply) -> None:
    output.say("\n", (label, "bold cyan"))
    if step["text"]:
        output.say("  ", output.line(step["text"], width=_SHOWN_CHARS))
    for call in step["calls"]:
        asked = f"{call['id']} {call['node'] or call['tool']}({as_json(call['arguments'])})"
        gave = f"{call['outcome']}: {call['result']}" if call["outcome"] else call["status"]
        output.say("  → ", output.line(asked, width=_SHOWN_CHARS), "\n    ", output.line(gave, "dim", _SHOWN_CHARS))
