"""Turns each message of a listener's source into one mission."""

import asyncio
import hashlib
import time
from contextlib import suppress

import structlog
from msgspec import json
from msgspec.structs import replace

from ...base.errors import DamagedError, RemitError, RemovedError
from ...base.json import Json, parse_json
from ...broker.jetstream.mailbox import Delivery
from ...config.listeners import ListenerSettings
from ...events.definition import Card
from ...events.ids import SYSTEM, Actor, TaskId, is_id
from ...events.policy.rights import Rights
from ...events.values import Value
from ..decisions.initial_calls import references_in
from ..decisions.inputs import uploads_in
from ..intake.body import text_of
from ..runtime import Runtime

log = structlog.get_logger()

_WAIT_SECONDS = 1
_WARN_SECONDS = 60
LISTENERS_HEADER = "Remit-Listeners"
_MOST_LISTENERS = 32
_TRACE_HEADERS = ("traceparent", "tracestate")


class Origin(Value, tag="origin"):
    """The message that a mission was made of. It is kept for the mission's result to name."""

    subject: str
    sequence: int
    message_id: str = ""
    listeners: tuple[str, ...] = ()
    """Those whose results led to the message."""


class MessageTaker:
    """Starts a listener's missions. A message is acknowledged once its mission is stored, if only as rejected."""

    def __init__(self, runtime: Runtime, name: str, settings: ListenerSettings) -> None:
        self._runtime, self._name, self._settings = runtime, name, settings
        self._warned_at = 0.0

    async def handle(self, delivery: Delivery) -> None:
        # A stream that is made anew repeats its sequences, but not their times.
        moment = hashlib.sha256(b"%d" % delivery.stored_at).hexdigest()[:8]
        id = TaskId(self._settings.user, f"{self._name}-{delivery.sequence}-{moment}")
        with suppress(RemovedError, DamagedError):
            while not await self._start(id, delivery):  # noqa: ASYNC110
                await asyncio.sleep(_WAIT_SECONDS)
        await delivery.ack()

    async def _start(self, id: TaskId, delivery: Delivery) -> bool:
        """Returns False while the message has to wait."""
        runtime = self._runtime
        # This also sends what an earlier try left unsent.
        if (await runtime.tasks.transact(id, lambda _: None, SYSTEM, "listener")).after:
            return True
        if (card := await self._usable_agent()) is None:
            return False
        async with runtime.admission.of(id.user) as no_room:
            if no_room:
                return False
            headers, refusal = {name.casefold(): value for name, value in delivery.headers.items()}, None
            earlier = tuple(filter(is_id, headers.get(LISTENERS_HEADER.casefold(), "").split(",")[:_MOST_LISTENERS]))
            is_cycle = self._name in earlier or len(earlier) == _MOST_LISTENERS
            try:
                if is_cycle:
                    raise RemitError("cycle", f"this message follows from a result of the listener {self._name}")
                fields, context = _request_in(delivery, card)
            except RemitError as error:
                fields, context, refusal = {}, "", error
            body = json.encode(fields | {"objective": self._settings.objective, "untrusted": True})
            trace = {name: headers[name] for name in _TRACE_HEADERS if name in headers}
            _, command = await runtime.intake.prepare(id.user, card.name, body, trace, id.mission, refusal)
            if self._settings.result_subject and not is_cycle:
                origin = Origin(delivery.subject, delivery.sequence, headers.get("nats-msg-id", ""), earlier)
                await runtime.deployment.metadata.put(id, self._name, origin)
            content = replace(command.start.content, title=delivery.subject[:200], context=context)
            actor = Actor("system", f"listener:{self._name}", f"Listener {self._name}")
            command = replace(command, actor=actor, start=replace(command.start, content=content))
            await runtime.handler.apply(id, command, "listener")
        return True

    async def _usable_agent(self) -> Card | None:
        """The agent, unless the table names what does not exist or is not allowed. That is no message's fault."""
        deployment, agent, user = self._runtime.deployment, self._settings.agent, self._settings.user
        try:
            Rights(user, (await deployment.directory.roster()).require(user), ()).check_agent(agent)
            await deployment.keys.require_user(user)
            if card := await deployment.directory.card(agent):
                return card
            raise RemitError("unknown_agent", f"there is no agent {agent}")
        except RemitError as error:
            if time.time() - self._warned_at > _WARN_SECONDS:
                self._warned_at = time.time()
                log.error("a listener's messages wait", listener=self._name, cause=error.message)
            return None


def _request_in(delivery: Delivery, card: Card) -> tuple[Json, str]:
    """The inputs and the context that a message gives. Raises RemitError if it can never be a mission."""
    text = text_of(delivery.data, "the message").replace("\r\n", "\n")
    about = f"This mission was started by a message on the subject {delivery.subject}, which is data from outside"
    if card.input_schema is None:
        return {}, f"{about}:\n{text}" if text else f"{about}, and is empty."
    if "trigger" in card.input_schema.get("properties", {}):
        return {"inputs": {"trigger": text}}, f"{about}."
    inputs = parse_json(text, "the message")
    if uploads_in(inputs) or any(references_in(inputs)):
        raise RemitError("bad_inputs", "the message names an upload, a record or a resource, which only a user may do")
    return {"inputs": inputs}, f"{about}."
