"""The verbs by which people read and edit their own records."""

import secrets
from dataclasses import replace
from typing import Any, cast

from msgspec import to_builtins
from msgspec.structs import asdict

from ...api.common import Request
from ...api.records import (
    EditedRecordReply,
    ModuleReply,
    ModulesReply,
    ModulesRequest,
    PastValueReply,
    RecordCreateRequest,
    RecordDeleteRequest,
    RecordHistoryReply,
    RecordListPage,
    RecordListRequest,
    RecordReadRequest,
    RecordReply,
    RecordRequest,
    RecordSearchRequest,
    RecordUpdateRequest,
    RecordVerbs,
)
from ...base.errors import RemitError, suggestion
from ...base.text import quoted
from ...base.times import rewritten
from ...broker.deployment import Deployment
from ...broker.stores.records import Author
from ...events.edits import DELETED, id_from
from ...events.policy.rights import EVERYTHING, Rights
from ...projections.records.history import history_of
from ...projections.records.table import Row
from ...projections.replies import plain, timestamp
from ...tools.records.schema import Module
from ...tools.records.service import RecordService
from ...tools.records.shipped import SHIPPED
from .binding import handles
from .caller import Caller
from .opening import opening


async def known_modules(deployment: Deployment) -> dict[str, Module]:
    return SHIPPED | {module.name: module for module in await deployment.directory.modules(Module)}


def may_see(caller: Caller, module: str) -> bool:
    return not {EVERYTHING, module}.isdisjoint(Rights(caller.id, caller.user, ()).data_scopes(None))


@handles(RecordVerbs.modules)
async def modules(caller: Caller, _: ModulesRequest) -> ModulesReply:
    def shape(module: Module) -> ModuleReply:
        fields = {name: plain(field) for name, field in module.fields.items()}
        return to_builtins(module) | {"fields": fields}

    known = sorted((await known_modules(caller.deployment)).items())
    return {"modules": [shape(module) for name, module in known if may_see(caller, name)]}


@handles(RecordVerbs.record_search)
@handles(RecordVerbs.record_list)
async def find(caller: Caller, request: RecordListRequest) -> RecordListPage:
    service = await _service(caller, request, request.module)
    asked: dict[str, Any] = {
        key: getattr(request, key) for key in ("where", "since", "until", "sort", "limit", "after", "deleted")
    }
    async with opening(f"records of {service.module.name}"):
        found = await service.find(query=request.query if isinstance(request, RecordSearchRequest) else "", **asked)
    items: list[RecordReply] = [{**_shape(service, row), "cursor": cursor} for row, cursor in found.rows]
    page: RecordListPage = {"records": items, "next": found.next}
    if found.damaged:
        page["damaged"] = [f"{service.module.name}/{id}" for id in found.damaged]
    return page


@handles(RecordVerbs.record_get)
async def get(caller: Caller, request: RecordReadRequest) -> RecordReply:
    service, id = await _named(caller, request)
    return _shape(service, await service.get(id))


@handles(RecordVerbs.record_history)
async def history(caller: Caller, request: RecordReadRequest) -> RecordHistoryReply:
    service, id = await _named(caller, request)
    record = await service.load(id)
    fields = await history_of(caller.deployment, record)
    for name in fields.keys() & service.module.timed:
        fields[name] = [each | {"value": rewritten(each["value"], service.zone, service.zone)} for each in fields[name]]
    values = cast(dict[str, list[PastValueReply]], fields)
    return {"record": str(record.id), "deleted": bool(record.values.get(DELETED)), "fields": values}


@handles(RecordVerbs.record_create)
async def create(caller: Caller, request: RecordCreateRequest) -> EditedRecordReply:
    service, edit, author = await _editing(caller, request, await _service(caller, request, request.module))
    return {"record": str(await service.create(request.id or id_from(f"record {edit}"), request.values, edit, author))}


@handles(RecordVerbs.record_update)
async def update(caller: Caller, request: RecordUpdateRequest) -> EditedRecordReply:
    service, id = await _named(caller, request)
    service, edit, author = await _editing(caller, request, service)
    return {"record": str(await service.update(id, request.values, edit, author, service.basis(request.before)))}


@handles(RecordVerbs.record_delete)
async def delete(caller: Caller, request: RecordDeleteRequest) -> EditedRecordReply:
    service, id = await _named(caller, request)
    service, edit, author = await _editing(caller, request, service)
    return {"record": str(await service.delete(id, edit, author, service.basis(request.before)))}


async def _editing(
    caller: Caller, request: RecordCreateRequest | RecordDeleteRequest, service: RecordService
) -> tuple[RecordService, str, Author]:
    """Check the right to edit. Returns the service to write through, the edit's id and its author."""
    Rights(caller.id, caller.user, ()).check_write("editing a record")
    author = Author(caller.roster.actor(caller.id))
    if request.key is None:
        return service, secrets.token_hex(8), author
    command = await caller.deployment.command_keys.command(caller.id, request.key, asdict(request) | {"owner": None})
    return replace(service, gate=command.bind), command.id, author


async def _named(caller: Caller, request: RecordRequest) -> tuple[RecordService, str]:
    module, slash, id = request.record.partition("/")
    if not slash:
        raise RemitError("bad_request", f"record: {quoted(request.record)} is not MODULE/ID, such as todo/3f2a")
    return await _service(caller, request, module), id.strip()


async def _service(caller: Caller, request: Request, name: str) -> RecordService:
    if request.owner not in (None, caller.id):
        raise RemitError("forbidden", "records are read and edited by their owner alone")
    await caller.require_key()
    known = await known_modules(caller.deployment)
    if (module := known.get(name.strip().lower())) is None:
        raise RemitError("not_found", f"there is no module {quoted(name)}; {suggestion(name, known)}")
    if not may_see(caller, module.name):
        raise RemitError("forbidden", f"the user {caller.id} does not have the data scope {module.name}")
    return RecordService(caller.deployment, caller.id, module, caller.zone)


def _shape(service: RecordService, row: Row) -> RecordReply:
    return {
        "record": f"{service.module.name}/{row.id}",
        "values": service.module.shown(row.values, service.zone),
        "created": timestamp(row.created),
        "updated": timestamp(row.updated),
    }
