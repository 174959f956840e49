"""Between A2A's messages and tasks, and what a call takes and gives."""

import hashlib
import posixpath
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import unquote

from a2a import types as a2a
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.struct_pb2 import Struct
from msgspec import json

from ...base.errors import RemitError
from ...base.file_size import MAX_FILE_BYTES
from ...base.json import Json, parse_json
from ...events.task import Task
from ...tools.file import File, FileBody, file_with
from ...tools.output import ToolOutput
from ..decisions.hops import leaving
from ..decisions.inputs import MAX_FILES
from .client import MAX_BYTES, RemoteClient
from .numbers import incoming, outgoing
from .records import ENDS, RemoteReport, RemoteState, context_of

_ID_CHARS = 256
_NAME_CHARS = 200
_STATES: dict[int, RemoteState] = {
    a2a.TaskState.TASK_STATE_SUBMITTED: "working",
    a2a.TaskState.TASK_STATE_WORKING: "working",
    a2a.TaskState.TASK_STATE_INPUT_REQUIRED: "input_required",
    a2a.TaskState.TASK_STATE_AUTH_REQUIRED: "auth_required",
    a2a.TaskState.TASK_STATE_COMPLETED: "completed",
    a2a.TaskState.TASK_STATE_FAILED: "failed",
    a2a.TaskState.TASK_STATE_REJECTED: "rejected",
    a2a.TaskState.TASK_STATE_CANCELED: "canceled",
}


def first_message(task: Task, here: str, arguments: Json, files: Sequence[File]) -> a2a.Message:
    if (size := sum(file.size for file in files)) > MAX_BYTES:  # A2A carries them inside the message.
        raise RemitError("too_large", f"its files have {size} bytes, and a remote agent is sent at most {MAX_BYTES}")
    parts = [a2a.Part(text=arguments["objective"])]
    if context := arguments.get("context"):
        parts.append(a2a.Part(text=f"Context: {context}"))
    if (inputs := arguments.get("inputs")) is not None:
        parts.append(ParseDict({"data": outgoing(inputs)}, a2a.Part()))
    parts += [a2a.Part(raw=file.content, filename=file.name, media_type=file.media_type) for file in files]
    limits, id = task.limits, context_of(task)
    left = {"hops": limits.hops - task.hop, "tokens": max(limits.tokens - task.tokens_used, 1), "tasks": limits.tasks}
    # A read-only task never gets this far.
    remit = {"via": leaving(task, here), "limits": left, "read_only": False, "untrusted": task.start.untrusted}
    skill = {"skill": skill} if (skill := task.start.content.skill) else {}
    message = a2a.Message(message_id=id, context_id=id, role=a2a.Role.ROLE_USER, parts=parts)
    message.metadata.update({"remit": remit | skill})
    return message


def state_of(task: a2a.Task) -> RemoteState:
    if not (0 < len(task.id) <= _ID_CHARS and task.status.state in _STATES):
        raise RemitError("nonsense", "its answer is not valid A2A: a task lacks a usable id or state")
    state = _STATES[task.status.state]
    # Another Remit's proposals and the like are for its own people to decide.
    is_theirs = _remit_in(task.status.message.metadata).get("kind", "question") != "question"
    return "working" if state not in ENDS and is_theirs else state


def question_of(task: a2a.Task) -> str:
    """The marks of its message and of its time, since a server may drop the message once it has the answer."""
    marks = (task.status.message.message_id, str(task.status.timestamp.ToNanoseconds()))
    return ".".join(mark and f"q_{hashlib.sha256(mark.encode()).hexdigest()[:12]}" for mark in marks)


def still_asks(task: a2a.Task, question: str) -> bool:
    (message, time), (asked, asked_at) = question_of(task).split("."), question.split(".")
    return state_of(task) not in ("working", *ENDS) and (message == asked if message else time == asked_at)


def working(task: a2a.Task) -> ToolOutput:
    """Records the task's id before anything else can go wrong."""
    state_of(task)
    return ToolOutput(RemoteReport("working", task.id).before(""))


async def output_of(reply: a2a.Task | a2a.Message, link: RemoteClient) -> ToolOutput:
    """For a direct reply, or a task that has ended or asks something."""
    if isinstance(reply, a2a.Message):
        if not reply.parts:
            raise RemitError("nonsense", "its answer is not valid A2A: it is neither a task nor a message")
        text, data = _words([reply.parts])
        report, parts = RemoteReport("completed", has_data=bool(data)), list(reply.parts)
    else:
        state, said = state_of(reply), reply.status.message.parts
        made = [artifact.parts for artifact in reply.artifacts] if state in ENDS else []
        text, data = _words(made if state == "completed" else [said])
        if state == "completed":
            remark, its_data = _words([said])
            text, data = text or remark, data or its_data
        question = "" if state in ENDS else question_of(reply)
        report = RemoteReport(
            state, question=question, has_data=bool(data), tokens=tokens_of(reply) if state in ENDS else 0
        )
        parts = [part for each in (*made, said) for part in each] if state in ENDS else []
    words = text if not data else data if _says_the_same(text, data) else f"{text}\n{data}"
    return link.secrets.scrub_output(ToolOutput(report.before(words), await _files(parts, link)))


def tokens_of(task: a2a.Task) -> int:
    metadata: Any = task.metadata
    try:
        return min(max(int(metadata["remit"]["usage"]["tokens"]), 0), 10**12)
    except (LookupError, TypeError, ValueError, OverflowError):
        return 0


def _words(groups: Iterable[Iterable[a2a.Part]]) -> tuple[str, str]:
    """The text, and the data as one line of JSON. The text parts of one artifact may be chunks of one sentence."""
    groups = [list(parts) for parts in groups]
    text = "\n\n".join(filter(None, ("".join(part.text for part in parts) for parts in groups)))
    found = [incoming(MessageToDict(part.data)) for parts in groups for part in parts if part.HasField("data")]
    return text, json.encode(found[0] if len(found) == 1 else found).decode() if found else ""


def _says_the_same(text: str, data: str) -> bool:
    try:
        return not text or parse_json(text, "") == parse_json(data, "")
    except RemitError:
        return False


async def _files(parts: list[a2a.Part], link: RemoteClient) -> tuple[File, ...]:
    if len(parts := [part for part in parts if part.HasField("raw") or part.HasField("url")]) > MAX_FILES:
        raise RemitError("too_large", f"its answer has more than {MAX_FILES} files")
    files: dict[str, File] = {}
    room = MAX_FILE_BYTES
    for part in parts:
        body = await link.download(part.url, room) if part.HasField("url") else FileBody(len(part.raw), data=part.raw)
        room -= body.size
        given = link.secrets.scrub(part.filename or unquote(part.url.partition("?")[0]))
        name = posixpath.basename(given.replace("\\", "/")).strip(". ")[-_NAME_CHARS:] or "file"
        while name in files:
            name = f"{len(files) + 1}-{name}"
        files[name] = file_with(body, name, part.media_type[:_NAME_CHARS])
    return tuple(files.values())


def _remit_in(metadata: Struct) -> Json:
    found = incoming(MessageToDict(metadata.fields["remit"])) if "remit" in metadata.fields else None
    return found if isinstance(found, dict) else {}
