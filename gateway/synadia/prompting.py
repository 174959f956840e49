"""Runs one prompt as a mission of its caller, and streams the mission's text, questions and result back."""

import base64
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, cast

from msgspec import json

from ...api.mission_replies import Mission, QuestionReply
from ...base.errors import RemitError
from ...base.json import Json
from ...broker import subjects
from ...broker.connection.subscriptions import BrokerMessage
from ...client.answers import SpokenText
from ...events.ids import checked_id
from ...events.values import FINAL_STATES
from ..context import ServerContext
from .envelope import PromptEnvelope, read_envelope

_QUIET_SECONDS = 15
"""Callers give up after a silent minute."""
_LONGEST_SECONDS = 3600
_TRACE_HEADERS = ("traceparent", "tracestate")


class PromptRun:
    """One prompt, from its mission's start to the last chunk. The mission goes on if this ends early."""

    def __init__(self, gateway: ServerContext, user: str, send: Callable[[bytes], Awaitable[None]]) -> None:
        self._gateway, self._user, self._client, self._send = gateway, user, gateway.client(user), send
        self._connection = gateway.runtime.connection
        self._room = (self._connection.max_payload - 4096) * 3 // 4
        self._spoken, self._asked, self._standing = SpokenText(), set[str](), ""
        self._stack, self._is_streaming = AsyncExitStack(), True
        self.mission = ""

    async def run(self, agent: str, envelope: PromptEnvelope, headers: Mapping[str, str]) -> None:
        """Raises RemitError if the mission is refused, does not complete, or takes too long to follow."""
        id = secrets.token_hex(6) if envelope.id is None else checked_id(envelope.id)
        fields = {"objective": envelope.prompt, "inputs": envelope.all_inputs(), "conversation": envelope.conversation}
        trace = {name: value for name, value in headers.items() if name.lower() in _TRACE_HEADERS}
        await self._chunk("status", "ack")
        async with self._stack:
            await self._listen(subjects.live(self._user, id, "text"), self._on_text)
            mission = cast(Mission, await self._gateway.call(self._user, "submit", trace, id=id, agent=agent, **fields))
            self.mission, deadline = id, time.monotonic() + _LONGEST_SECONDS
            while mission["state"] not in FINAL_STATES:
                if time.monotonic() > deadline:
                    raise RemitError("timeout", "it has taken over an hour")
                await self._report(mission)
                mission = await self._changed(mission)
            self._is_streaming = False
        if error := mission["error"]:
            self.mission = ""
            raise RemitError(error["code"], f"mission {id} ended as {mission['state']}: {error['message']}")
        await self._send_result(mission)

    async def _changed(self, mission: Mission) -> Mission:
        """The mission once what it waits for has changed, or after a while. The caller's rights are checked anew."""
        before = _waits(mission)
        await self._gateway.views.wait(self._user, mission["id"], lambda now: _waits(now) != before, _QUIET_SECONDS)
        if _waits(now := await self._client.get(id=mission["id"])) == before:
            await self._chunk("status", "ack")
        return now

    async def _report(self, mission: Mission) -> None:
        """Put the agent's own questions to the caller, who may be a model. All else that waits is for a person."""
        own = [each for each in mission["questions"] if each["kind"] == "question" and each["yours"]]
        for question in own:
            if question["id"] not in self._asked:
                self._asked.add(question["id"])
                subject = subjects.synadia_own(self._user, f"answer.{secrets.token_hex(8)}")
                await self._listen(subject, partial(self._on_answer, mission["id"], question))
                await self._ask(question, subject)
        others = [item for item in _waits(mission)[1:] if item not in self._asked]
        standing = f"mission {mission['id']} waits for a person to decide {', '.join(others[:10])}" if others else ""
        if standing and standing != self._standing:
            await self._chunk("status", standing)
        self._standing = standing

    async def _ask(self, question: QuestionReply, subject: str, refusal: str = "") -> None:
        choices = f"\nAnswer one of: {', '.join(question['choices'])}" if question["choices"] else ""
        prompt = (question["text"] + choices)[: self._room // 6] + (f"\nRefused: {refusal}" if refusal else "")
        await self._chunk("query", {"id": question["id"], "reply_subject": subject, "prompt": prompt})

    async def _on_answer(self, mission: str, question: QuestionReply, message: BrokerMessage) -> None:
        try:
            if (answer := read_envelope(message.data)).attachments:
                raise RemitError("bad_request", "an answer takes no attachments")
            await self._client.answer(id=mission, question=question["id"], text=answer.prompt)
        except RemitError as error:
            if error.code != "conflict":  # Answered elsewhere meanwhile.
                await self._ask(question, message.subject, error.message)

    async def _on_text(self, message: BrokerMessage) -> None:
        if self._is_streaming:
            await self._say(self._spoken.after(json.decode(message.data)))

    async def _send_result(self, mission: Mission) -> None:
        if (result := mission["result"]) is None:
            return
        await self._say(
            self._spoken.rest_of(result["text"] or (json.encode(result["data"]).decode() if result["data"] else ""))
        )
        for artifact in result["artifacts"]:
            if artifact["size"] > self._room:
                await self._say(
                    f"\n\n[{artifact['name']} is too large to attach. It is a file of mission {mission['id']}.]"
                )
                continue
            content = base64.b64encode(await self._client.file(id=mission["id"], name=artifact["name"])).decode()
            await self._chunk(
                "response", {"text": "", "attachments": [{"filename": artifact["name"], "content": content}]}
            )

    async def _say(self, text: str) -> None:
        for start in range(0, len(text), size := self._room // 6):
            await self._chunk("response", text[start : start + size])

    async def _chunk(self, type: str, data: str | Json) -> None:
        await self._send(json.encode({"type": type, "data": data}))

    async def _listen(self, subject: str, handle: Callable[[BrokerMessage], Awaitable[Any]]) -> None:
        self._stack.push_async_callback((await self._connection.receive(subject, handle)).unsubscribe)


def _waits(mission: Mission | None) -> list[str]:
    """Whether the mission has ended, and then the ids of all that waits for a person in it."""
    if mission is None:
        return ["gone"]
    pending = [each["id"] for each in mission["proposals"] if each["state"] == "pending"]
    return [str(mission["state"] in FINAL_STATES), *pending, *(each["id"] for each in mission["questions"])]
