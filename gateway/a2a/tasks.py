"""A mission, as an A2A task."""

from typing import Any, cast

from a2a import types as a2a
from google.protobuf.json_format import ParseDict
from msgspec import json

from ...actors.remote.numbers import outgoing
from ...api.mission_replies import Mission, ProposalReply, ResultReply
from ...events.ids import TaskId
from ..context import ServerContext
from ..http.files import download_path
from .records import FirstMessage
from .status import awaited, kind_of

RESULT = "result"
INLINE_BYTES = 10 * 2**20


class A2aTasks:
    """Builds the A2A task of a mission, with its status, messages and artifacts."""

    def __init__(self, gateway: ServerContext) -> None:
        self._gateway = gateway

    async def opening(self, mission: Mission) -> FirstMessage:
        """The ids of the message that began the task. A mission that did not come over A2A uses its own."""
        stored = await self._gateway.runtime.deployment.metadata.get(
            TaskId(mission["user"], mission["id"]), "", FirstMessage
        )
        return stored or FirstMessage(mission["id"], mission["conversation"] or mission["id"])

    async def view(self, mission: Mission, *, history: int | None = None, room: int | None = INLINE_BYTES) -> a2a.Task:
        """The task, with its last `history` messages and `room` bytes of files. If `room` is None, no artifacts."""
        opening = await self.opening(mission)
        task = a2a.Task(id=mission["id"], context_id=opening.context)
        task.metadata.update({"remit": {"usage": {"tokens": mission["usage"]["tokens"]}}})
        task.status.CopyFrom(a2a.TaskStatus(state=f"TASK_STATE_{mission['state'].upper()}"))
        task.status.timestamp.FromJsonString(mission["updated"])
        if message := _status_message(task, mission):
            task.status.message.CopyFrom(message)
        if history != 0:
            first = _message(task, opening.message, a2a.Role.ROLE_USER, mission["objective"])
            task.history.extend([first, *await self._exchanges(task, mission["user"])][-(history or 0) :])
        if room is not None and mission["result"]:
            task.artifacts.extend(await self._artifacts(mission, mission["result"], room))
        return task

    async def _exchanges(self, task: a2a.Task, user: str) -> list[a2a.Message]:
        async def texts(type: str) -> dict[str, str]:
            events, _ = await self._gateway.views.audit({user}, mission=task.id, type=type, limit=1000)
            return {event["question"]: event["content"]["text"] for event in events if event["content"]}

        answers = await texts("question_answered")
        questions = await texts("question_asked") if answers else {}
        return [
            message
            for id, answer in answers.items()
            if id in questions
            for message in (
                _message(task, f"{task.id}.{id}", a2a.Role.ROLE_AGENT, questions[id]),
                _message(task, f"{task.id}.{id}.answer", a2a.Role.ROLE_USER, answer),
            )
        ]

    async def _artifacts(self, mission: Mission, result: ResultReply, room: int) -> list[a2a.Artifact]:
        parts = [a2a.Part(text=result["text"]), *([] if result["data"] is None else [_data(result["data"])])]
        artifacts = [a2a.Artifact(artifact_id=RESULT, name=RESULT, parts=parts)]
        if flags := {flag: True for flag in ("partial", "truncated") if result[flag]}:
            artifacts[0].metadata.update({"remit": flags})
        for number, file in enumerate(result["artifacts"], 1):
            if file["size"] > room:
                part = _data({"omitted_file": file, "download": download_path(mission["id"], file["name"])})
            else:
                room -= file["size"]
                _, content = await self._gateway.api.mission_service.artifact(
                    mission["user"], mission["id"], file["name"]
                )
                part = a2a.Part(raw=content, filename=file["name"], media_type=file["media_type"])
            artifacts.append(a2a.Artifact(artifact_id=f"file-{number}", name=file["name"], parts=[part]))
        return artifacts


def _status_message(task: a2a.Task, mission: Mission) -> a2a.Message | None:
    if item := awaited(mission):
        about, text, more = {"kind": kind_of(item), "id": item["id"]}, item.get("text", ""), []
        if kind_of(item) == "proposal":
            item = cast(ProposalReply, item)
            text = f"{item['agent']} asks for approval to call {item['tool']} {json.encode(item['arguments']).decode()}"
            shown = {key: item[key] for key in ("agent", "tool", "arguments", "rationale", "reason", "expires")}
            more = [_data({"proposal": item["id"], **shown})]
        message = _message(task, f"{task.id}.{item['id']}", a2a.Role.ROLE_AGENT, text, *more)
    elif error := mission["error"]:
        about = {"error": error["code"]}
        message = _message(task, f"{task.id}.error", a2a.Role.ROLE_AGENT, error["message"] or error["code"])
    else:
        return None
    message.metadata.update({"remit": about})
    return message


def _message(task: a2a.Task, id: str, role: a2a.Role, text: str, *more: a2a.Part) -> a2a.Message:
    parts = [a2a.Part(text=text), *more]
    return a2a.Message(message_id=id, task_id=task.id, context_id=task.context_id, role=role, parts=parts)


def _data(value: Any) -> a2a.Part:
    return ParseDict({"data": outgoing(value), "mediaType": "application/json"}, a2a.Part())
