"""What a message does: it starts a mission, answers a question or decides a proposal."""

import asyncio
from collections.abc import AsyncIterable, Mapping

from a2a import types as a2a
from a2a.utils.errors import InvalidParamsError, TaskNotFoundError, UnsupportedOperationError
from google.protobuf.json_format import MessageToDict
from msgspec import json

from ...actors.intake.body import read_fields
from ...api.mission_replies import Mission
from ...events.ids import is_id
from ..context import ServerContext
from ..verbs import mission_uploads
from . import parts
from .records import A2aCall, AnsweringMessage, FirstMessage, Webhook, conversation_of, digest
from .status import awaited, kind_of
from .tasks import A2aTasks
from .webhooks import Webhooks

_MAX_ID_CHARS = 1000


def task_id_for(call: A2aCall, message: a2a.Message) -> str:
    return message.task_id or digest(call.agent.name, message.message_id)


async def find(call: A2aCall, id: str) -> Mission:
    """The mission of an A2A task. It must be this agent's and the caller's own, even if they audit others."""
    mission = await call.caller.views.mission(call.caller.id, id) if is_id(id) else None
    if mission is None or mission["agent"] != call.agent.name:
        raise TaskNotFoundError
    return mission


class Sending:
    """Turns a client's message into the verb that it stands for, so that a repeat has no further effect."""

    def __init__(self, gateway: ServerContext, tasks: A2aTasks, webhooks: Webhooks) -> None:
        self._gateway, self._tasks, self._webhooks = gateway, tasks, webhooks
        self._metadata = gateway.runtime.deployment.metadata

    async def send(
        self, call: A2aCall, message: a2a.Message, headers: Mapping[str, str], hook: Webhook | None
    ) -> Mission:
        parts.check_parts(message)
        if max(len(message.message_id), len(message.context_id)) > _MAX_ID_CHARS:
            raise InvalidParamsError(f"messageId and contextId have at most {_MAX_ID_CHARS} characters")
        id = task_id_for(call, message)

        async def carry_out() -> Mission:
            await (self._continue(call, message) if message.task_id else self._start(call, id, message, headers))
            mission = await find(call, id)
            if hook:
                await self._webhooks.set(call.task(id), hook)
            return mission

        # A client that leaves must not stop it between one write and the next.
        return await asyncio.shield(carry_out())

    async def _start(self, call: A2aCall, id: str, message: a2a.Message, headers: Mapping[str, str]) -> None:
        user, context = call.caller.id, message.context_id or id
        if await self._gateway.views.mission(user, id) is None:
            await self._submit(call, id, context, message, headers)
        opening = FirstMessage(message.message_id, context, parts.fingerprint(message))
        first = await self._metadata.put_once(call.task(id), "", opening)
        if first.fingerprint not in ("", opening.fingerprint):
            raise InvalidParamsError(
                f"this messageId began the task {id} with other content; give each message its own"
            )

    async def _submit(
        self, call: A2aCall, id: str, context: str, message: a2a.Message, headers: Mapping[str, str]
    ) -> None:
        user, uploads = call.caller.id, list[str]()

        async def receive(name: str, media_type: str, size: int | None, content: AsyncIterable[bytes]) -> str:
            uploads.append((await mission_uploads.receive(call.caller, name, media_type, size, content))["upload"])
            return uploads[-1]

        try:
            fields = await parts.submission(message, self._gateway.settings.a2a.allow_private, receive)
            if fields.get("skill") == call.agent.name and not call.agent.skills:
                del fields["skill"]  # The card's stand-in, where there are none.
            fields |= {"id": id, "agent": call.agent.name, "conversation": conversation_of(context)}
            read_fields(json.encode(fields))  # Intake would reject a body that it cannot read under another id.
            await self._gateway.call(user, "submit", headers, **fields)
        finally:
            for upload in uploads:  # Those that the mission took are gone already.
                await self._gateway.call(user, "upload_cancel", id=upload)

    async def _continue(self, call: A2aCall, message: a2a.Message) -> None:
        user, id = call.caller.id, message.task_id
        mission = await find(call, id)
        if message.context_id and message.context_id != (await self._tasks.opening(mission)).context:
            raise InvalidParamsError("the message's contextId is not that of its task")
        if decision := parts.decision(message):
            await self._gateway.call(user, decision[0], id=id, **decision[1])
            return
        reply = await self._metadata.get(call.task(id), message.message_id, AnsweringMessage)
        reply = reply or AnsweringMessage(_named_question(message) or _open_question(mission))
        text = parts.answer(message)
        reply = await self._metadata.put_once(call.task(id), message.message_id, reply)
        await self._gateway.client(user).answer(id=id, question=reply.question, text=text)


def _named_question(message: a2a.Message) -> str:
    """The question that the message's metadata names, in the same place as a status message does."""
    match MessageToDict(message.metadata):
        case {"remit": {"id": str(question)}}:
            return question
        case _:
            return ""


def _open_question(mission: Mission) -> str:
    if (item := awaited(mission)) is None:
        raise UnsupportedOperationError(f"the task is {mission['state']}, and takes messages only when it asks for one")
    if kind_of(item) == "proposal":
        form = json.encode({"decision": "approve", "proposal": item["id"]}).decode()
        raise InvalidParamsError(f'text decides no proposal: send the data part {form}, or the same with "reject"')
    if kind_of(item) == "budget":
        raise UnsupportedOperationError("the task waits for a top-up, which `remit top-up` gives")
    return item["id"]
