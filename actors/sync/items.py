"""What travels between a device and its server. Stored bytes travel as they are, each with the key that it needs."""

from typing import Literal

from ...events.crypto.grants import EndingItem, GrantItem
from ...events.crypto.identity import Statement
from ...events.crypto.sealing import Sealed
from ...events.crypto.signing import Certificate
from ...events.definition import Definition
from ...events.values import Value
from ..grants.items import CommandItem, LentItem, OfferItem

AHEAD_MICROSECONDS = 120 * 10**6
"""How far an edit's clock may be ahead of the server's."""
PIECE_BYTES = 256_000
MOST_PIECES = 1000
PAIRING_SECONDS = 600

Cursor = dict[str, int]
"""By stream: the last sequence that was dealt with. By "stream sequence": the parts of its blobs that were."""


class Voucher(Value, tag="voucher"):
    """The user's word that a deployment is their device."""

    name: str
    roots: tuple[bytes, ...]

    @property
    def device(self) -> str:
        return self.roots[0].hex()[:16] if self.roots else ""


class Unpairing(Value, tag="unpairing"):
    """The user's order to shut a device out."""

    device: str


class Spare(Value, tag="spare"):
    """The user's key, under the key of a code."""

    sealed: Sealed
    is_recovery: bool


class Erasure(Value, tag="erasure"):
    """The user's order to erase a mission, a record, a schedule or all their data."""

    of: Literal["mission", "record", "schedule", "user"]
    names: tuple[str, ...] = ()


class WriterItem(Value, tag="writer"):
    """The certificate of a writer whose signatures follow."""

    certificate: Certificate


class EditItem(Value, tag="edit"):
    """One edit of a record, with its wrapped key."""

    data: bytes
    key: bytes


class CommitItem(Value, tag="commit"):
    """One commit of a task, with its mission's wrapped key and the files that it names."""

    data: bytes
    key: bytes
    blobs: tuple[bytes, ...] = ()
    parted: tuple[str, ...] = ()
    """The hashes of its large blobs, which have come ahead of it."""


class BlobPartItem(Value, tag="blob_part"):
    """A part of a large blob, with the commit that names it, which shows that its sender may store it."""

    commit: CommitItem
    blob: str
    number: int
    data: bytes


class ScheduleItem(Value, tag="schedule"):
    """The definition or the state of a schedule, with its wrapped key."""

    id: str
    part: Literal["definition", "state"]
    data: bytes
    key: bytes


class DefinitionItem(Value, tag="definition"):
    """One version of a user's own agent, sealed."""

    version: str
    sealed: Sealed


class FileItem(Value, tag="file"):
    """One of the files that define a user's own agents, sealed."""

    id: str
    clock: int
    sealed: Sealed


class ErasureItem(Value, tag="erasure"):
    """An `Erasure` under the user's signature."""

    order: Statement


class ServedDefinitionItem(Value, tag="served_definition"):
    """The definition of an agent that a worker ran. The server knows it anyway, and a commit names its hash."""

    definition: Definition


Item = (
    WriterItem
    | EditItem
    | CommitItem
    | BlobPartItem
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
    """An item that is stored in the sync store, for want of a stream of its own."""

    v: int
    item: Item


class SyncBatch(Value, tag="batch"):
    """The items of one push or pull, with the cursor from which to go on."""

    v: int
    items: list[Item]
    cursor: Cursor
    more: bool


def place_of_spare(user: str) -> str:
    return f"spare key {user}"


def place_of_definition(user: str, version: str) -> str:
    return f"definition {user} {version}"
