"""The verbs through which a zero-knowledge user's devices pair and sync."""

from typing import Annotated, Any, TypeVar

from msgspec import Meta, ValidationError, convert, json, to_builtins

from ...actors.sync.items import MOST_PIECES
from ...actors.sync.server import SyncServer
from ...base.errors import RemitError
from ...base.json import Json
from ...broker import subjects
from ...broker.sync.grants import Use
from ...events.crypto.grants import NamedWorker
from ...events.crypto.identity import Identity, Statement
from ...events.ids import checked_id
from .caller import Caller, Verbs
from .paging import Document
from .requests import Name, Offset, Request

T = TypeVar("T")

_SHOWN_REFUSALS = 50
_USES_A_PAGE = 200


class Order(Request, frozen=True, kw_only=True):
    statement: Json


class Introduction(Order, frozen=True, kw_only=True):
    identity: Json


class Claim(Request, frozen=True, kw_only=True):
    key: Name
    recovery: bool = False


class Push(Request, frozen=True, kw_only=True):
    device: Name
    data: str
    piece: Annotated[int, Meta(ge=0, le=MOST_PIECES - 1)] = 0
    last: bool = True


class Pull(Request, frozen=True, kw_only=True):
    device: Name
    after: dict[str, Annotated[int, Meta(ge=0, le=2**62)]] = {}
    own: bool = False
    offset: Offset | None = 0


class Audit(Request, frozen=True, kw_only=True):
    id: Name | None = None
    after: Annotated[int, Meta(ge=0, le=2**62)] = 0


async def workers(caller: Caller, request: Request) -> Json:
    await _hub(caller, request).identity()
    return {"workers": to_builtins(await caller.deployment.directory.scan(subjects.named_worker("*"), NamedWorker))}


async def audit(caller: Caller, request: Audit) -> Json:
    await _hub(caller, request).identity()
    subject = subjects.sync(caller.id, f"audit.{'*' if request.id is None else checked_id(request.id)}.*")
    uses, after = list[Use](), request.after
    while len(uses) < _USES_A_PAGE and (stored := await caller.deployment.streams.next(subjects.SYNC, subject, after)):
        uses.append(json.decode(stored.data, type=Use))
        after = stored.seq
    return {"audit": to_builtins(uses), "next": after if len(uses) == _USES_A_PAGE else None}


async def enrol(caller: Caller, request: Introduction) -> Json:
    await _hub(caller, request).enrol(_read(request.identity, Identity), _read(request.statement, Statement))
    return {}


async def pair(caller: Caller, request: Order) -> Json:
    await _hub(caller, request).deposit(_read(request.statement, Statement))
    return {}


async def claim(caller: Caller, request: Claim) -> Json:
    return to_builtins(await _hub(caller, request).claim(request.key, is_recovery=request.recovery))


async def unpair(caller: Caller, request: Order) -> Json:
    await _hub(caller, request).unpair(_read(request.statement, Statement))
    return {}


async def erase(caller: Caller, request: Order) -> Json:
    await _hub(caller, request).erase(_read(request.statement, Statement))
    return {}


async def listing(caller: Caller, request: Request) -> Json:
    hub = _hub(caller, request)
    devices = [
        {"device": device, "name": member.voucher.name, "paired": not await hub.is_unpaired(device)}
        for device, member in (await hub.members()).items()
    ]
    return {"devices": devices, "refused": to_builtins((await hub.sync_store.refusals())[-_SHOWN_REFUSALS:])}


async def hello(caller: Caller, request: Introduction) -> Json:
    signing = _read(request.identity, Identity).signing
    return to_builtins(await _hub(caller, request).greet(signing, _read(request.statement, Statement)))


async def push(caller: Caller, request: Push) -> Json:
    data = _read(request.data, bytes)
    refused = await _hub(caller, request).push(request.device, request.piece, data, is_last=request.last)
    return {"refused": to_builtins(refused, str_keys=True)}


async def pull(caller: Caller, request: Pull) -> Json | Document:
    batch = await _hub(caller, request).pull(request.device, request.after, with_own=request.own)
    return to_builtins(batch) if request.offset is None else Document.of(json.encode(batch))


def _hub(caller: Caller, request: Request) -> SyncServer:
    if request.owner not in (None, caller.id):
        raise RemitError("forbidden", "only their user may reach devices")
    return SyncServer(caller.deployment, caller.id)


def _read(value: Any, kind: type[T]) -> T:
    try:
        return convert(value, kind)
    except ValidationError as error:
        raise RemitError("bad_request", f"this is not what a device sends: {error}") from None


VERBS: Verbs = {
    "device_enrol": (Introduction, enrol),
    "device_pair": (Order, pair),
    "device_claim": (Claim, claim),
    "device_unpair": (Order, unpair),
    "device_erase": (Order, erase),
    "device_list": (Request, listing),
    "worker_list": (Request, workers),
    "grant_audit": (Audit, audit),
    "sync_hello": (Introduction, hello),
    "sync_push": (Push, push),
    "sync_pull": (Pull, pull),
}
