"""What the journal holds of work that goes on elsewhere. Field names are a stored format."""

import hashlib
from typing import Literal

from msgspec import MsgspecError, convert, json
from msgspec.structs import replace

from ...events.task import Call, Task
from ...events.values import Value

SEND, WAIT, ANSWER = "remote_send", "remote_wait", "remote_answer"
ENDS = ("completed", "failed", "rejected", "canceled")

RemoteState = Literal[
    "working", "input_required", "auth_required", "completed", "failed", "rejected", "canceled", "unknown"
]


class RemoteReport(Value):
    """The first line of a call's result. The agent's words follow as plain text, for guardrails to read."""

    state: RemoteState
    task: str = ""
    question: str = ""
    """Tells one pause of the remote task from the next."""
    has_data: bool = False
    """Then the last line is that data."""
    tokens: int = 0

    def before(self, words: str) -> str:
        # As one word, since a guardrail would now and then take a part of a UUID for an account number.
        stored = replace(self, task=self.task and f"id_{self.task.encode().hex()}")
        return f"{json.encode(stored).decode()}\n{words}"


class RemoteNotes(Value):
    """What the planner has to remember of the remote task from one step to the next."""

    v: Literal[1]
    begun: int = 0
    """How often the mission had been retried when the remote task was first sent."""
    planned: int = 0
    """And how often when these notes were made."""
    task: str = ""
    question: str = ""
    """The last one that was put to the user."""
    is_auth: bool = False
    may_be_sent: bool = False
    """An earlier call may have delivered the first message."""
    spent: int = 0
    """The tokens that earlier remote tasks, before a retry, were charged."""


def notes_of(task: Task) -> RemoteNotes:
    return convert(task.notes, RemoteNotes) if task.notes else RemoteNotes(1)


def report_of(call: Call) -> tuple[RemoteReport | None, str]:
    """Split a call's result into report and words. A failed call, or a cut or redacted first line, gives no report."""
    text = call.result.text.removeprefix(call.note)
    if call.tool == "ask" or call.status != "finished" or call.outcome != "ok":
        return None, text
    line, _, words = text.partition("\n")
    try:
        report = json.decode(line, type=RemoteReport)
        return replace(report, task=bytes.fromhex(report.task.removeprefix("id_")).decode()), words
    except (MsgspecError, ValueError):
        return None, "a guardrail or result_chars has spoiled the first line of the call's result"


def context_of(task: Task) -> str:
    """Return the A2A context id. It is the same for every attempt, so that any worker can look the remote task up."""
    return hashlib.sha256(f"{task.id} {task.started_at} {task.span_id} {notes_of(task).begun}".encode()).hexdigest()[
        :32
    ]
