"""Turns what a user sent into a mission's key and first commit. What cannot be used becomes a rejected mission."""

import hashlib
import time
from collections.abc import Mapping

import structlog
from msgspec.structs import asdict, replace

from ...api.uploads import UploadedFile
from ...base.customers import acting_user
from ...base.errors import DamagedError, RemitError, suggestion
from ...base.text import quoted
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.mailbox import Delivery
from ...broker.stores.uploads import Upload
from ...broker.sync.sync_state import SyncStore
from ...events import types as e
from ...events.content import Assignment, TaskResult, Terms
from ...events.definition import Card
from ...events.ids import TaskId, is_id, is_user
from ...events.policy.rights import Rights, User
from ...events.trace import begin_trace
from ...events.values import Limits
from ...tools.context import File
from ..command_handler import CommandHandler
from ..decisions.hops import arriving
from ..decisions.inputs import by_content, check_inputs, extract_files
from ..decisions.repeats import digest_of
from ..messaging.commands import Start
from .admission import Admission
from .body import Body, check_fields, name_in, objective_in, read_fields
from .files import InputFiles
from .publish_order import is_next
from .terms import join_conversation, stated_in, under

log = structlog.get_logger()

_GRACE_SECONDS = 10
_NOTE_CHARS = 200
"""How much of its objective is kept of a mission that its user had no right or no room to start."""
_NOTHING = Limits(0, 1, 0, 0)
_FAULTS = (
    "bad_request",
    "bad_json",
    "bad_inputs",
    "too_deep",
    "too_large",
    "unknown_agent",
    "unknown_skill",
    "forbidden",
    "cycle",
    "hop_limit",
)


class Intake:
    """Takes missions in: checks each request, chooses its agent, and makes its key and its `Start` command."""

    def __init__(self, deployment: Deployment, handler: CommandHandler, admission: Admission) -> None:
        self._deployment, self._handler, self._admission = deployment, handler, admission
        self._files, self._started = InputFiles(deployment), time.time()

    async def handle(self, delivery: Delivery) -> None:
        """Start the mission that was published as this message, or put it off until it is next in its conversation."""
        agent, user = subjects.agent_and_user_in(delivery.subject)
        try:
            user = acting_user(user, delivery.headers)
        except RemitError:
            log.warning("dropped a mission whose header names no usable customer")
            await delivery.ack()
            return
        if not is_user(user):
            log.warning("dropped a mission whose user is not 1 to 128 printable characters")
        elif await self._may_yet_register(agent, delivery) or not await is_next(self._deployment.streams, delivery):
            await delivery.again_in(0.25)
            return
        else:
            try:
                await self._take_in(user, agent, generated_id(delivery.sequence, delivery.stored_at), delivery)
            except RemitError as error:
                if error.code == "forbidden":
                    await self._turn_away(user, delivery, error)
                elif error.code in ("conflict", "not_found"):
                    log.warning("dropped a published mission whose id is taken", user=user, cause=error.message)
                else:
                    raise
        await delivery.ack()

    async def _turn_away(self, user: str, delivery: Delivery, error: RemitError) -> None:
        """Record the refusal and overwrite the message, which a zero-knowledge user has published in the clear."""
        streams = self._deployment.streams
        await SyncStore(streams, user).note_refusal("", "a published mission", error)
        await streams.delete_before(subjects.MISSIONS, delivery.subject, delivery.sequence + 1, erase=True)

    async def _take_in(self, user: str, agent: str, generated: str, delivery: Delivery) -> None:
        async with self._admission.of(user) as refusal:
            if refusal and not await self._admission.may_record_refusal(user):
                return
            id, start = await self.prepare(user, agent, delivery.data, delivery.headers, generated, refusal)
            structlog.contextvars.bind_contextvars(mission=id.mission)
            try:
                await self._handler.apply(id, start, f"mission {delivery.sequence}", again=delivery.count > 1)
            except DamagedError as error:
                await self._handler.report_damage(id, error)

    async def prepare(
        self,
        user: str,
        agent: str | None,
        data: bytes,
        headers: Mapping[str, str],
        generated: str,
        refusal: RemitError | None = None,
    ) -> tuple[TaskId, Start]:
        """Check a request, make the mission's key and store its files. Returns its id and the command that starts it.

        A faulty request, or a `refusal`, gives a command that starts it as rejected. `agent` is None where the body
        must name it.
        """
        folded = {name.casefold(): value for name, value in headers.items()}
        trace, parent_span, trace_state = begin_trace(folded.get("traceparent", ""), folded.get("tracestate", ""))
        start = e.TaskStarted(_clear(agent), _NOTHING, trace, parent_span, trace_state)
        id, roster = TaskId(user, generated), await self._deployment.directory.roster()
        accepted, is_admitted, waiting = None, refusal is None, list[Upload]()
        try:
            fields = read_fields(data)
            id = TaskId(user, name_in(fields, "id") or generated)
            content = Assignment(objective_in(fields)[: None if is_admitted else _NOTE_CHARS])
            content = replace(content, request=digest_of(data))  # It stands for a body that fails the checks.
            start = replace(start, agent=_clear(agent or name_in(fields, "agent")), content=content)
            start = replace(start, conversation=name_in(fields, "conversation") or "")
            body = check_fields(fields)
            request = asdict(replace(body, id=None, agent=(agent or body.agent or "").strip().casefold()))
            if body.private is None:
                del request["private"]  # Stored digests were made without this key.
            start = replace(start, content=replace(content, request=digest_of(request)))
            uploads, waiting = await self._files.look_up(id, body.inputs)
            if uploads:
                sent = {key: value for key, value in asdict(body).items() if value is not None and key != "id"}
                sent |= {"agent": start.agent.casefold(), "inputs": by_content(body.inputs, uploads)}
                start = replace(start, content=replace(content, request=digest_of(sent)))
            if is_admitted:
                accepted = await self._accept(start, agent, body, uploads, user, roster.require(user))
        except RemitError as error:
            if error.code not in _FAULTS:
                raise
            refusal = refusal or error
        key = await self._deployment.keys.create_for_mission(user, id.mission)
        stored = ()
        if accepted and (files := accepted[2]):
            try:
                room = roster.require(user).storage_mib
                stored = await self._files.store(id, key, start.content.request, files, waiting, room)
            except RemitError as error:
                if error.code not in (*_FAULTS, "busy"):
                    raise
                accepted, refusal = None, error
        if accepted is None:
            assert refusal
            rejection = e.TaskEnded("rejected", refusal.code, TaskResult(error=refusal.message))
            return id, Start(roster.actor(user), start, rejection)
        start, terms, _ = accepted
        if stored:
            start = replace(start, content=replace(start.content, files=stored))
        if start.conversation:
            terms = await join_conversation(self._deployment, id, start, terms)
        return id, Start(roster.actor(user), under(terms, start, roster.require(user)))

    async def _accept(
        self,
        start: e.TaskStarted,
        agent: str | None,
        body: Body,
        uploads: Mapping[str, UploadedFile],
        id: str,
        user: User,
    ) -> tuple[e.TaskStarted, Terms, list[File | UploadedFile]]:
        rights = Rights(id, user, ())
        skill = (body.skill or "").strip()
        if (name := agent or body.agent) is None and not skill:
            raise RemitError("bad_request", "the body needs an 'agent' or a 'skill'")
        if name and body.agent is not None and body.agent.strip().casefold() != name.strip().casefold():
            raise RemitError(
                "bad_request", f"the body names the agent {quoted(body.agent)}, the subject {quoted(name)}"
            )
        card = await (self._card_with(skill, rights) if name is None else self._card(name.strip(), rights))
        rights.check_agent(card.name)
        skill = _spelling(skill, card) or skill
        inputs, files = extract_files(body.inputs, uploads)
        check_inputs(card, skill, inputs)
        via, limits = arriving(body.via, self._deployment.id, card.name, card.limits)
        content = replace(start.content, title=body.title or "", inputs=inputs, skill=skill)
        start = replace(start, agent=card.name, limits=limits, via=via, content=content, untrusted=body.untrusted)
        return start, stated_in(body), files

    async def _card(self, name: str, rights: Rights) -> Card:
        directory = self._deployment.directory
        if is_id(name) and (card := await directory.card(name)):
            return card
        cards = await self._cards(rights)
        if len(alike := [card for card in cards if card.name.casefold() == name.casefold()]) == 1:
            return alike[0]
        hint = suggestion(name, (card.name for card in cards))
        raise RemitError("unknown_agent", f"there is no agent {quoted(name)}; {hint}")

    async def _card_with(self, skill: str, rights: Rights) -> Card:
        cards = await self._cards(rights)
        if able := [card for card in cards if _spelling(skill, card)]:
            return min(able, key=lambda card: not card.version)
        hint = suggestion(skill, (found.name for card in cards for found in card.skills))
        raise RemitError("unknown_skill", f"no agent has the skill {quoted(skill)}; {hint}")

    async def _cards(self, rights: Rights) -> list[Card]:
        return [card for card in await self._deployment.directory.cards() if rights.has_agent(card.name)]

    async def _may_yet_register(self, agent: str, delivery: Delivery) -> bool:
        """Whether to wait for an unknown agent to be registered.

        Processes that start together race, and one may find a backlog for an agent that only another knows.
        """
        is_backlog = delivery.stored_at / 1e9 < self._started and time.time() < self._started + _GRACE_SECONDS
        return is_backlog and is_id(agent) and await self._deployment.directory.card(agent) is None


def generated_id(sequence: int, stored_at: int) -> str:
    """Return the id for a published mission that names none. It is the same on every delivery."""
    return hashlib.sha256(b"%d %d" % (sequence, stored_at)).hexdigest()[:12]


def _spelling(skill: str, card: Card) -> str | None:
    return next((found.name for found in card.skills if found.name.casefold() == skill.casefold()), None)


def _clear(agent: str | None) -> str:
    """Return a name that is safe in subjects and the clear envelope, where even a rejected mission's agent goes."""
    return agent if agent and is_id(agent) else "unknown"
