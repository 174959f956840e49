"""What travels between a device and its server. Stored bytes travel as they are, each with the key that it needs."""

from typing import Literal

from ...events.crypto.grants import EndingItem, GrantItem
from ...events.crypto.identity import Statement
from ...events.crypto.sealing import Sealed
from ...events.crypto.signing import Certificate
from ...events.definition import Definition
from ...events.values import Value

AHEAD_MICROSECONDS = 120 * 10**6
"""How far an edit's clock may be ahead of the server's."""
PIECE_BYTES = 256_000
MOST_PIECES = 1000
PAIRING_SECONDS = 600
OUTBOX = "outbox"
"""Where letters for workers wait on a device's shelf."""

Cursor = dict[str, int]
"""By stream: the last sequence that was dealt with."""


class Voucher(Value, tag="voucher"):
    """The user's word that a deployment is their device."""

    name: str
    roots: tuple[bytes, ...]

    @property
    def device(self) -> str:
        return self.roots[0].hex()[:16] if self.roots else ""


class Unpairing(Value, tag="unpairing"):
    device: str


class Spare(Value, tag="spare"):
    """The user's key, under the key of a code."""

    sealed: Sealed
    is_recovery: bool


class Erasure(Value, tag="erasure"):
    of: Literal["mission", "record", "schedule", "user"]
    names: tuple[str, ...] = ()


class WriterItem(Value, tag="writer"):
    certificate: Certificate


class EditItem(Value, tag="edit"):
    data: bytes
    key: bytes


class CommitItem(Value, tag="commit"):
    data: bytes
    key: bytes
    blobs: tuple[bytes, ...] = ()


class ScheduleItem(Value, tag="schedule"):
    id: str
    part: Literal["definition", "state"]
    data: bytes
    key: bytes


class DefinitionItem(Value, tag="definition"):
    version: str
    sealed: Sealed


class FileItem(Value, tag="file"):
    id: str
    clock: int
    sealed: Sealed


class ErasureItem(Value, tag="erasure"):
    order: Statement


class ServedDefinitionItem(Value, tag="served_definition"):
    """Of an agent that a worker ran. The server knows it anyway, and a commit names its hash."""

    definition: Definition


class OfferItem(Value, tag="offer"):
    grant: str
    key: bytes
    """The grant's, for its worker."""
    reserve: bytes


class LentItem(Value, tag="lent"):
    grant: str
    data: bytes
    of: tuple[str, ...] = ()
    """A module, a record and its key's id; or nothing, for the key of the grant's mission or schedule."""


class CommandItem(Value, tag="letter"):
    grant: str
    parcel: bytes


Item = (
    WriterItem
    | EditItem
    | CommitItem
    | ScheduleItem
    | DefinitionItem
    | FileItem
    | ErasureItem
    | ServedDefinitionItem
    | GrantItem
    | EndingItem
    | OfferItem
    | LentItem
    | CommandItem
)


class Kept(Value):
    """An item that has no other place."""

    v: int
    item: Item


class SyncBatch(Value, tag="batch"):
    v: int
    items: list[Item]
    cursor: Cursor
    more: bool


def place_of_spare(user: str) -> str:
    return f"spare key {user}"


def place_of_definition(user: str, version: str) -> str:
    return f"definition {user} {version}"
