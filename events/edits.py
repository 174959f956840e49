"""The stored edits that make up a record. For each field the highest clock wins, and other values stay as history.

An edit names the call that made it. Its rationale and approval stay in that mission's journal.
"""

import hashlib
from collections.abc import Callable, Iterable

from msgspec import MsgspecError, Raw, Struct, json

from ..base.errors import RemitError
from ..base.json import Json
from .crypto.sealing import Sealed
from .ids import Actor, RecordId
from .values import Value

FORMAT = 1
DELETED = "_deleted"
"""A field like any other, so that a deletion can be undone, and merges as edits do."""
MEMORIES = "agent-memory"
"""The module whose records are what agents remember."""
ENTITIES = "research-entities"
"""The module whose records are passages that research has read, with the names in them."""


class Edit(Value):
    """One change to a record: the clear envelope around its sealed values."""

    v: int
    id: str
    """The same for every attempt. Of two edits with one id, the one with the lower clock counts."""
    of: RecordId
    clock: int
    """Microseconds: never behind the wall clock, nor any edit of the record that its writer had seen."""
    device: str
    writer: str
    actor: Actor
    sealed: Sealed
    mission: str = ""
    task: str = ""
    call: str = ""
    undoes: tuple[str, ...] = ()


class Edited(Value):
    """The sealed content of an edit."""

    values: Json
    """Only the fields that it sets."""
    name: str = ""
    """The actor's, for display."""


class Signed(Struct, frozen=True, gc=False):
    """An edit as it was read, with the exact bytes that its signature covers."""

    edit: Edit
    signed: bytes
    signature: bytes


class OpenedEdit(Struct, frozen=True, gc=False):
    """An edit together with its decrypted content."""

    edit: Edit
    content: Edited


class _Stored(Struct, forbid_unknown_fields=True):
    edit: Raw
    signature: bytes


class _AnyFormat(Struct):
    v: int


_decode_stored, _decode_edit = json.Decoder(_Stored).decode, json.Decoder(Edit).decode
_DOMAIN = b"remit edit\n"


def place_of(record: RecordId, edit: str) -> str:
    return f"edit {record.user}.{record.module}.{record.record} {edit}"


def to_bytes(edit: Edit, sign: Callable[[bytes], bytes]) -> bytes:
    envelope = json.encode(edit)
    return json.encode(_Stored(Raw(envelope), sign(_DOMAIN + envelope)))


def from_bytes(data: bytes) -> Signed:
    """Decode a stored edit, or raise RemitError. The signature is yet to be checked."""
    try:
        stored = _decode_stored(data)
        if json.decode(stored.edit, type=_AnyFormat).v != FORMAT:
            raise RemitError("newer_format", "a record was edited by a newer Remit: upgrade this one")
        return Signed(_decode_edit(stored.edit), _DOMAIN + bytes(stored.edit), stored.signature)
    except (MsgspecError, UnicodeError, RecursionError):
        raise RemitError("damaged", "what is stored for a record is not an edit") from None


def in_order(entries: Iterable[OpenedEdit]) -> list[OpenedEdit]:
    """Sort edits oldest first and drop repeats. The order is the same on every device, however they arrived."""
    once: dict[str, OpenedEdit] = {}
    for entry in sorted(entries, key=lambda each: (each.edit.clock, each.edit.device, each.edit.id)):
        once.setdefault(entry.edit.id, entry)
    return list(once.values())


def values_of(ordered: Iterable[OpenedEdit]) -> Json:
    return {name: value for entry in ordered for name, value in entry.content.values.items()}


def id_from(seed: str) -> str:
    """Derive the id of a record or an edit that a repeated call must find again."""
    return hashlib.sha256(seed.encode()).hexdigest()[:16]
