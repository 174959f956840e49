"""The verbs by which people see and erase the entities that research has kept for them."""

from ...actors.admin.erasure import erase_record
from ...api.common import PageRequest, Request
from ...api.entities import (
    EntityForgetRequest,
    EntityListRequest,
    EntityPage,
    EntityPassage,
    EntityReply,
    EntityRequest,
    EntitySummary,
    EntityVerbs,
    ErasedReadingsReply,
    ListedEntity,
)
from ...base.errors import RemitError
from ...base.text import quoted
from ...events.edits import ENTITIES
from ...events.ids import RecordId
from ...projections.replies import timestamp
from ...tools.research.entities.view import EntityView
from .binding import handles
from .caller import Caller
from .opening import opening

_RELATED = 30


@handles(EntityVerbs.entity_list)
async def list_(caller: Caller, request: EntityListRequest) -> EntityPage:
    view, start = await _view(caller, request), _start(request)
    keys = sorted(view.keys(request.query), key=lambda key: (-view.count(key), key))
    items: list[ListedEntity] = [
        {
            "name": each.name,
            "kind": each.kind,
            "passages": len(each.evidence),
            "spellings": each.spellings,
            "cursor": str(n),
        }
        for n, each in enumerate(map(view.entity, keys[start : start + request.limit]), start + 1)
    ]
    return {"entities": items, "next": items[-1]["cursor"] if len(keys) > start + request.limit else None}


@handles(EntityVerbs.entity_get)
async def get(caller: Caller, request: EntityRequest) -> EntityReply:
    view, start = await _view(caller, request), _start(request)
    if not (keys := view.matching(request.name)):
        raise RemitError("not_found", f"research has not read of {quoted(request.name)}")
    entity = view.entity(keys[0])
    related: list[EntitySummary] = [
        {"name": mention.name, "kind": mention.kind, "passages": count}
        for mention, count in view.related(entity.evidence, entity.key)[:_RELATED]
    ]
    items: list[EntityPassage] = [
        {
            "text": passage.text,
            "url": page.url,
            "title": page.title,
            "agent": page.agent,
            "mission": page.mission,
            "created": timestamp(page.clock),
            "cursor": str(n),
        }
        for n, (page, passage) in enumerate(entity.evidence[start : start + request.limit], start + 1)
    ]
    next = items[-1]["cursor"] if len(entity.evidence) > start + request.limit else None
    return {
        "name": entity.name,
        "kind": entity.kind,
        "spellings": entity.spellings,
        "related": related,
        "passages": items,
        "next": next,
    }


@handles(EntityVerbs.entity_forget)
async def forget(caller: Caller, request: EntityForgetRequest) -> ErasedReadingsReply:
    view = await _view(caller, request)
    ids = [each.id for each in view.items.values() if each.url == request.url.strip()]
    for id in ids:
        await erase_record(
            caller.deployment, RecordId(caller.id, ENTITIES, id), caller.roster.actor(caller.id), wait=False
        )
    return {"forgotten": len(ids)}


async def _view(caller: Caller, request: Request) -> EntityView:
    if request.owner not in (None, caller.id):
        raise RemitError("forbidden", "entities are read and erased by their owner alone")
    await caller.require_key()
    async with opening("entities"):
        return await EntityView.current(caller.deployment, caller.id, ENTITIES)


def _start(request: PageRequest) -> int:
    if not ((after := request.after or "0").isdecimal() and len(after) < 10):
        raise RemitError("bad_request", "after: this is not the `next` of an earlier page")
    return int(after)
