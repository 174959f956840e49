"""The verbs by which people see and change what agents remember of them."""

import heapq
import itertools
import secrets

from ...actors.admin.erasure import erase_record
from ...api.common import Request
from ...api.memory import (
    ForgottenReply,
    MemoryForgetRequest,
    MemoryListRequest,
    MemoryNotesRequest,
    MemoryPage,
    MemoryReply,
    MemoryVerbs,
    NotesReply,
)
from ...base.errors import RemitError, suggestion
from ...base.text import quoted
from ...broker import subjects
from ...broker.stores.command_keys import KeyedCommand
from ...broker.stores.records import Author
from ...events.definition import Card
from ...events.edits import id_from
from ...events.ids import RecordId, checked_id
from ...events.policy.rights import Rights
from ...projections.replies import timestamp
from ...tools.memory.names import GROUP, MEMORIES, NOTES, READ_NOTES
from ...tools.memory.store import Memory, keep
from ...tools.memory.view import current_view, notes_for
from .binding import handles
from .caller import Caller
from .opening import opening

_OVERTAKEN = "overtaken: the notes changed in the meantime, so nothing was written; read them again"


@handles(MemoryVerbs.memory_list)
async def list_(caller: Caller, request: MemoryListRequest) -> MemoryPage:
    _require_owner(caller, request)
    await caller.require_key()
    async with opening("memories"):
        view = await current_view(caller.deployment, caller.id, MEMORIES)
    clock, _, id = (request.after or f"{2**63}-").partition("-")
    if not (clock.isdecimal() and len(clock) < 20):
        raise RemitError("bad_request", "after: this is not the `next` of an earlier page")
    agent = None if request.agent is None else checked_id(request.agent, "agent")
    after, wanted = (int(clock), id), (each for each in view.memories.values() if agent in (None, each.agent))
    places = heapq.nlargest(request.limit + 1, (place for each in wanted if (place := (each.clock, each.id)) < after))
    if agent and not (places or request.after):
        await _card(caller, agent)
    items = [_shape(view.memories[id], f"{clock}-{id}") for clock, id in places[: request.limit]]
    return {"memories": items, "next": items[-1]["cursor"] if len(places) > request.limit else None}


@handles(MemoryVerbs.memory_forget)
async def forget(caller: Caller, request: MemoryForgetRequest) -> ForgottenReply:
    _require_owner(caller, request)
    id = RecordId(caller.id, MEMORIES, checked_id(request.id).lower())
    if await caller.deployment.streams.next(subjects.RECORDS, subjects.record(id, ">"), 0) is None:
        raise RemitError("not_found", f"there is no memory {quoted(request.id)}")
    await erase_record(caller.deployment, id, caller.roster.actor(caller.id), wait=False)
    return {"forgotten": id.record}


@handles(MemoryVerbs.memory_notes)
async def notes(caller: Caller, request: MemoryNotesRequest) -> NotesReply:
    """Read the notes, or with `text` replace them and erase their earlier wording."""
    _require_owner(caller, request)
    await caller.require_key()
    agent, text = checked_id(request.agent, "agent"), _tidied(request.text or "")
    earlier = await notes_for(caller.deployment, caller.id, agent)
    if text or not earlier:
        card = await _card(caller, agent)
        if text and card.version and not await _reads_notes(caller, card):
            raise RemitError("bad_request", f"the agent {quoted(agent)} reads no notes; it needs memory = true")
    if request.text is None:
        return {"agent": agent, "text": earlier[-1].text if earlier else ""}
    before = _tidied(request.before["text"]) if request.before else None
    asked = {"agent": agent, "text": text, "before": before}
    command = await caller.deployment.command_keys.command(caller.id, request.key, asked) if request.key else None
    if not (command and await command.is_done()):
        await _replace_notes(caller, agent, text, before, command)
    await _erase_replaced_notes(caller, agent)
    return {"agent": agent, "text": text}


async def _replace_notes(
    caller: Caller, agent: str, text: str, before: str | None, command: KeyedCommand | None
) -> None:
    """Store new notes. Each wording takes the first unused id of a series, so of two rival ones only one is stored."""
    deployment, view = caller.deployment, await current_view(caller.deployment, caller.id, NOTES)
    series = (id_from(f"notes {deployment.id} {agent} {n}") for n in itertools.count())
    id, earlier = next(id for id in series if not view.has_had(id)), view.of_agent(agent)
    now = earlier[-1].text if earlier else ""
    if before is not None and now not in (before, text):
        raise RemitError("conflict", _OVERTAKEN)
    id, edit = (await command.bind(id), command.id) if command else (id, secrets.token_hex(8))
    memory = Memory(id, agent, text, clock=earlier[-1].clock if earlier else 0)
    try:
        is_kept = await keep(deployment, caller.id, NOTES, memory, Author(caller.roster.actor(caller.id)), edit)
    except RemitError as error:
        if error.code != "conflict":
            raise
        is_kept = False
    # Without `before`, it counts as having come just before the one that took its id.
    if not is_kept and before is not None:
        raise RemitError("conflict", _OVERTAKEN)
    if command:
        await command.mark_done()


async def _erase_replaced_notes(caller: Caller, agent: str) -> None:
    found, actor = await notes_for(caller.deployment, caller.id, agent), caller.roster.actor(caller.id)
    for each in found[:-1] if found and found[-1].text else found:
        await erase_record(caller.deployment, RecordId(caller.id, NOTES, each.id), actor, wait=False)


def _tidied(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").strip()


async def _card(caller: Caller, agent: str) -> Card:
    rights = Rights(caller.id, caller.user, ())
    known = {card.name: card for card in await caller.deployment.directory.cards() if rights.has_agent(card.name)}
    if agent not in known:
        raise RemitError("not_found", f"there is no agent {quoted(agent)}; {suggestion(agent, known)}")
    return known[agent]


async def _reads_notes(caller: Caller, card: Card) -> bool:
    definition = await caller.deployment.directory.definition(card.version)
    return any((tool.group, tool.spec.name) == (GROUP, READ_NOTES) for tool in definition.tools)


def _require_owner(caller: Caller, request: Request) -> None:
    if request.owner not in (None, caller.id):
        raise RemitError("forbidden", "memories and notes are read and changed by their owner alone")


def _shape(memory: Memory, cursor: str) -> MemoryReply:
    return {
        "id": memory.id,
        "agent": memory.agent,
        "text": memory.text,
        "untrusted": memory.untrusted,
        "mission": memory.mission,
        "about": list(memory.about),
        "created": timestamp(memory.clock),
        "cursor": cursor,
    }
