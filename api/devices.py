"""The verbs through which a zero-knowledge user's devices pair and sync.

Statements, identities and batches are signed or sealed by the device, and their formats are those of `actors/sync`.
"""

from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta

from ..base.json import Json
from .common import EmptyReply, Name, Offset, Request
from .verb import Verb, VerbGroup

_LAST_PIECE = 999


class StatementRequest(Request, frozen=True, kw_only=True):
    """An order that the user's key has signed."""

    statement: Json


class IdentityRequest(StatementRequest, frozen=True, kw_only=True):
    """A signed statement, with the user's public keys."""

    identity: Json


class DeviceClaimRequest(Request, frozen=True, kw_only=True):
    """`key` is the id of a pairing or recovery code's key, which says nothing of the code."""

    key: Name
    recovery: bool = False


class SyncPushRequest(Request, frozen=True, kw_only=True):
    """One piece of a signed batch, in base64."""

    device: Name
    data: str
    piece: Annotated[int, Meta(ge=0, le=_LAST_PIECE)] = 0
    last: bool = True


class SyncPullRequest(Request, frozen=True, kw_only=True):
    """`after` is the cursor of the batch before. With `own`, what the device itself wrote is included."""

    device: Name
    after: dict[str, Annotated[int, Meta(ge=0, le=2**62)]] = {}
    own: bool = False
    offset: Offset | None = 0


class SealedKeyReply(TypedDict):
    """The user's key, sealed under the key of a code."""

    alg: str
    key: str
    nonce: str
    data: NotRequired[str]
    blob: NotRequired[str]


class DeviceReply(TypedDict):
    """A device that is, or once was, paired."""

    device: str
    name: str
    paired: bool


class RefusalReply(TypedDict):
    """Something that a device sent and the server did not store."""

    v: int
    at: int
    device: str
    what: str
    code: str
    message: str


class DevicesReply(TypedDict):
    """A user's devices, and the latest refusals."""

    devices: list[DeviceReply]
    refused: list[RefusalReply]


class WelcomeReply(TypedDict):
    """What a device needs before it syncs, or else the order by which its user was erased."""

    v: int
    epoch: NotRequired[str]
    now: NotRequired[int]
    vouchers: NotRequired[list[Json]]
    erasure: NotRequired[Json]


class SyncPushReply(TypedDict):
    """The items of a batch that were refused, by their number."""

    refused: dict[str, RefusalReply]


class SyncBatchReply(TypedDict):
    """Changes that a device does not have yet."""

    type: str
    v: int
    items: list[Json]
    cursor: dict[str, int]
    more: bool


class DeviceVerbs(VerbGroup):
    """Pairing and syncing, for Remit's own devices."""

    device_enrol = Verb(
        IdentityRequest, EmptyReply, "Make the caller a zero-knowledge user.", errors=("not_found", "conflict")
    )
    device_pair = Verb(
        StatementRequest,
        EmptyReply,
        "Deposit the user's key under a pairing or recovery code.",
        errors=("not_found", "conflict"),
    )
    device_claim = Verb(
        DeviceClaimRequest,
        SealedKeyReply,
        "Fetch the key that was deposited under a code.",
        errors=("not_found", "conflict"),
    )
    device_unpair = Verb(StatementRequest, EmptyReply, "Unpair a device.", errors=("not_found", "conflict"))
    device_erase = Verb(
        StatementRequest, EmptyReply, "Erase on the server what a device has erased.", errors=("not_found", "conflict")
    )
    device_list = Verb(Request, DevicesReply, "List the caller's devices.", errors=("not_found", "conflict"))
    sync_hello = Verb(IdentityRequest, WelcomeReply, "Begin a sync.", errors=("not_found", "conflict"))
    sync_push = Verb(SyncPushRequest, SyncPushReply, "Send a device's changes.", errors=("not_found", "conflict"))
    sync_pull = Verb(
        SyncPullRequest,
        SyncBatchReply,
        "Fetch the changes that a device lacks.",
        errors=("not_found", "conflict"),
        in_chunks=True,
    )
