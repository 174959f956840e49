"""The verbs through which a zero-knowledge user's devices pair and sync."""

from typing import Any, TypeVar

from msgspec import ValidationError, convert, json, to_builtins

from ...actors.sync.server import SyncServer
from ...api.common import EmptyReply, Request
from ...api.devices import (
    DeviceClaimRequest,
    DeviceReply,
    DevicesReply,
    DeviceVerbs,
    IdentityRequest,
    SealedKeyReply,
    StatementRequest,
    SyncBatchReply,
    SyncPullRequest,
    SyncPushReply,
    SyncPushRequest,
    WelcomeReply,
)
from ...api.grants import GrantAuditReply, GrantAuditRequest, GrantVerbs, NamedWorkersReply
from ...base.errors import RemitError
from ...broker import subjects
from ...broker.sync.grants import Use
from ...events.crypto.grants import NamedWorker
from ...events.crypto.identity import Identity, Statement
from ...events.ids import checked_id
from .binding import handles
from .caller import Caller
from .paging import Document

T = TypeVar("T")

_SHOWN_REFUSALS = 50
_USES_A_PAGE = 200


@handles(GrantVerbs.worker_list)
async def workers(caller: Caller, request: Request) -> NamedWorkersReply:
    await _server(caller, request).identity()
    return {"workers": to_builtins(await caller.deployment.directory.scan(subjects.named_worker("*"), NamedWorker))}


@handles(GrantVerbs.grant_audit)
async def audit(caller: Caller, request: GrantAuditRequest) -> GrantAuditReply:
    await _server(caller, request).identity()
    subject = subjects.sync(caller.id, f"audit.{'*' if request.id is None else checked_id(request.id)}.*")
    uses, after = list[Use](), request.after
    while len(uses) < _USES_A_PAGE and (stored := await caller.deployment.streams.next(subjects.SYNC, subject, after)):
        uses.append(json.decode(stored.data, type=Use))
        after = stored.seq
    return {"audit": to_builtins(uses), "next": after if len(uses) == _USES_A_PAGE else None}


@handles(DeviceVerbs.device_enrol)
async def enrol(caller: Caller, request: IdentityRequest) -> EmptyReply:
    await _server(caller, request).enrol(_read(request.identity, Identity), _read(request.statement, Statement))
    return {}


@handles(DeviceVerbs.device_pair)
async def pair(caller: Caller, request: StatementRequest) -> EmptyReply:
    await _server(caller, request).deposit(_read(request.statement, Statement))
    return {}


@handles(DeviceVerbs.device_claim)
async def claim(caller: Caller, request: DeviceClaimRequest) -> SealedKeyReply:
    return to_builtins(await _server(caller, request).claim(request.key, is_recovery=request.recovery))


@handles(DeviceVerbs.device_unpair)
async def unpair(caller: Caller, request: StatementRequest) -> EmptyReply:
    await _server(caller, request).unpair(_read(request.statement, Statement))
    return {}


@handles(DeviceVerbs.device_erase)
async def erase(caller: Caller, request: StatementRequest) -> EmptyReply:
    await _server(caller, request).erase(_read(request.statement, Statement))
    return {}


@handles(DeviceVerbs.device_list)
async def listing(caller: Caller, request: Request) -> DevicesReply:
    server = _server(caller, request)
    devices: list[DeviceReply] = [
        {"device": device, "name": member.voucher.name, "paired": not await server.is_unpaired(device)}
        for device, member in (await server.members()).items()
    ]
    return {"devices": devices, "refused": to_builtins((await server.sync_store.refusals())[-_SHOWN_REFUSALS:])}


@handles(DeviceVerbs.sync_hello)
async def hello(caller: Caller, request: IdentityRequest) -> WelcomeReply:
    signing = _read(request.identity, Identity).signing
    return to_builtins(await _server(caller, request).greet(signing, _read(request.statement, Statement)))


@handles(DeviceVerbs.sync_push)
async def push(caller: Caller, request: SyncPushRequest) -> SyncPushReply:
    data = _read(request.data, bytes)
    refused = await _server(caller, request).push(request.device, request.piece, data, is_last=request.last)
    return {"refused": to_builtins(refused, str_keys=True)}


@handles(DeviceVerbs.sync_pull)
async def pull(caller: Caller, request: SyncPullRequest) -> SyncBatchReply | Document:
    batch = await _server(caller, request).pull(request.device, request.after, with_own=request.own)
    return to_builtins(batch) if request.offset is None else Document.of(json.encode(batch))


def _server(caller: Caller, request: Request) -> SyncServer:
    if request.owner not in (None, caller.id):
        raise RemitError("forbidden", "only their user may reach devices")
    return SyncServer(caller.deployment, caller.id)


def _read(value: Any, kind: type[T]) -> T:
    try:
        return convert(value, kind)
    except ValidationError as error:
        raise RemitError("bad_request", f"this is not what a device sends: {error}") from None
