"""The verbs `erase`, and `takeout` for what no other verb gives of a user's data."""

import asyncio
from contextlib import aclosing
from functools import partial
from typing import cast

from msgspec import json

from ...actors.admin.erasure import erase_mission, erase_record, erase_user
from ...api.common import Request
from ...api.erasure import EraseReply, EraseRequest, ErasureVerbs, TakeoutRequest
from ...base.errors import RemitError
from ...base.json import Json
from ...broker import subjects
from ...broker.jetstream.snapshot import read_stream
from ...broker.stores.missions import read_mission
from ...broker.stores.records import Record
from ...events.ids import RecordId, TaskId, checked_id
from ...events.values import FileRef
from ...projections.audit.verify import files_in
from ...projections.replies import plain, timestamp
from .binding import handles
from .caller import Caller
from .paging import Document, LongDocument

_ANSWER_SECONDS = 25
_PAGE_RECORDS = 200
_PAGE_BYTES = 4 << 20

_erasing: dict[tuple[str, str], asyncio.Task[Json]] = {}
"""By deployment and user. Erasing a user can outlast a request, and the next one then joins it."""


@handles(ErasureVerbs.erase)
async def erase(caller: Caller, request: EraseRequest) -> EraseReply:
    _require_owner(caller, request, "erase")
    deployment, actor = caller.deployment, caller.roster.actor(caller.id)
    if request.everything == (request.id is not None):
        raise RemitError("bad_request", "give either 'id' or 'everything'")
    if request.id is None:
        if (running := _erasing.get(name := (deployment.id, caller.id))) is None:
            running = _erasing[name] = asyncio.create_task(erase_user(deployment, caller.id, actor))
            running.add_done_callback(lambda _: _erasing.pop(name))
        done, _ = await asyncio.wait([running], timeout=_ANSWER_SECONDS)
        return cast(EraseReply, {"user": caller.id, "done": bool(done)} | (running.result() if done else {}))
    module, slash, rest = request.id.partition("/")
    if not slash:
        forks = await erase_mission(deployment, id := TaskId(caller.id, checked_id(request.id)), actor)
        reply: EraseReply = {"mission": id.mission, "done": True}
        return {**reply, "forks": forks} if forks else reply
    record = RecordId(caller.id, checked_id(module, "module").lower(), checked_id(rest))
    if await deployment.streams.next(subjects.RECORDS, subjects.record(record, ">"), 0) is None:
        raise RemitError("not_found", f"there is no record {record}")
    await erase_record(deployment, record, actor)
    return {"record": str(record), "done": True}


@handles(ErasureVerbs.takeout)
async def takeout(caller: Caller, request: TakeoutRequest) -> Document | LongDocument:
    _require_owner(caller, request, "take out")
    await caller.require_key()
    if request.id is None:
        return Document.of(await _records(caller, request.after))
    deployment, root = caller.deployment, TaskId(caller.id, checked_id(request.id))
    key = await deployment.keys.for_mission(root.user, root.mission)
    if key and request.blob:
        return LongDocument(partial(deployment.blobs.read_file, root, key, FileRef("", "", 0, request.blob)))
    if request.blob:
        raise RemitError("not_found", f"mission {root.mission} has no such file")
    chains = await read_mission(deployment.journal, root, key) if key else {}
    files = files_in(tuple(entry.events for entries in chains.values() for entry in entries))
    return Document.of(json.encode({"files": list({file.blob: plain(file) for file in files}.values())}))


def _require_owner(caller: Caller, request: Request, verb: str) -> None:
    if request.owner not in (None, caller.id):
        raise RemitError("forbidden", f"only its owner may {verb} a user's data")


async def _records(caller: Caller, after: int) -> bytes:
    """One page of the caller's records as JSON, in the order of their first keys."""
    deployment, keys = caller.deployment, subjects.record(RecordId(caller.id, "*", "*"), "key.*")
    page, size, next = list[Json](), 0, None
    # One consumer finds the keys. Asked for the next one singly, the broker would search all records each time.
    async with aclosing(read_stream(deployment.streams, (subjects.RECORDS, keys), after)) as batches:
        async for stored in (message async for batch in batches for message in batch.messages):
            record = await deployment.records.load_by_key(stored)
            first = [subjects.record(record.id, f"key.{key}") for key in record.keys][:1]
            if record.entries and first == [stored.subject]:
                page.append(_with_history(record))
                size += len(json.encode(page[-1]))
            if len(page) == _PAGE_RECORDS or size > _PAGE_BYTES:
                next = stored.seq
                break
    return json.encode({"records": page, "next": next})


def _with_history(record: Record) -> Json:
    history = [
        {name: plain(getattr(each.edit, name)) for name in ("id", "device", "mission", "task", "call", "undoes")}
        | {"time": timestamp(each.edit.clock), "values": each.content.values}
        | {"actor": plain(each.edit.actor) | {"name": each.content.name}}
        for each in record.history
    ]
    return {"module": record.id.module, "id": record.id.record, "values": record.values, "history": history}
