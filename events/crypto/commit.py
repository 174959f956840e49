"""A commit as it is stored: `{"commit": <envelope>, "signature": ...}`, one JetStream message.

This is the only place where events turn into bytes and back.
"""

import hashlib
from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw, Struct, json
from msgspec.structs import replace

from ...base.errors import DamagedError
from ..ids import Actor, TaskId
from ..types import EVENT_TYPES, Event, GrantLacking, TaskStarted
from ..values import Value
from .sealed_quotes import without_sealed
from .sealing import Sealed
from .signing import verifies

FORMAT = 1

if TYPE_CHECKING:
    AnyEvent = Event
else:
    AnyEvent = reduce(or_, EVENT_TYPES)

UNSEALED = "none"


class Envelope(Value, gc=False):
    """The signed body of a commit: its place in the chain, who wrote it, its clear events and their sealed content.

    Like events, it is never part of a cycle, so the collector is spared the thousands that a batch holds.
    """

    v: int
    user: str
    """Whom the actor acts for: the mission's owner."""
    mission: str
    task: str
    position: int
    """Counted from 1."""
    previous: str
    """The SHA-256 of the envelope before; empty for the first."""
    clock: int
    """A hybrid clock in microseconds: never behind the wall clock, the writer's last commit or the task's."""
    device: str
    writer: str
    actor: Actor
    agent: str
    hop: int
    cause: str
    """The id of the message whose handling led to this commit."""
    trace: str
    events: tuple[AnyEvent, ...]
    sealed: Sealed

    @property
    def id(self) -> TaskId:
        return TaskId(self.user, self.mission, self.task)

    @property
    def is_blank(self) -> bool:
        """Whether it was written without a key, which only the news that a grant is lacking may be."""
        return self.sealed.alg == UNSEALED and [*map(type, self.events)] in (
            [GrantLacking],
            [TaskStarted, GrantLacking],
        )


class Commit(Struct, frozen=True, gc=False):
    """One signed append to a task's journal."""

    envelope: Envelope
    signed: bytes
    """The envelope exactly as stored, which is what is hashed and signed."""
    signature: bytes

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.signed).hexdigest()

    def is_signed_by(self, public_key: bytes) -> bool:
        return verifies(public_key, self.signature, self.signed)


class UnreadableError(Exception):
    """Bytes that are no commit of a format this version knows."""

    def __init__(self, writer: str = "", signed: bytes = b"", signature: bytes = b"") -> None:
        # Where these are present and the signature holds, the commit is newer than this code, not damaged.
        self.writer, self.signed, self.signature = writer, signed, signature


class _Stored(Struct, forbid_unknown_fields=True, gc=False):
    commit: Raw
    signature: bytes


class _AnyFormat(Struct):
    writer: str


_encode = json.Encoder().encode
_decode_stored = json.Decoder(_Stored).decode
_decode_envelope = json.Decoder(Envelope).decode
_decode_parts = json.Decoder(list[Raw]).decode
_decode_name = json.Decoder(str).decode
_BLANK: dict[type[Event], Any] = {
    kind: field.default for kind in EVENT_TYPES for field in msgspec.structs.fields(kind) if field.name == "content"
}
_DECODE_CONTENT = {kind: json.Decoder(type(blank)).decode for kind, blank in _BLANK.items()}
_NULL = Raw(b"null")
_BAD_JSON = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError)


def place_of(id: TaskId, position: int) -> str:
    """Name the place that a commit's sealed part is bound to."""
    return f"commit {id} {position}"


def split(actor: Actor, events: Sequence[Event]) -> tuple[Actor, tuple[Event, ...], bytes]:
    """Separate what stays clear from what is sealed.

    Returns the clear actor and events, and the bytes to seal: the display name, then each event's content or null.
    """
    parts, clear = [_encode(actor.name)], list(events)
    for index, event in enumerate(events):
        if decode := _DECODE_CONTENT.get(kind := type(event)):
            parts.append(part := _encode(getattr(event, "content")))  # noqa: B009
            decode(part)  # Types are checked only on reading, and a commit that cannot be read is there for good.
            clear[index] = replace(event, content=_BLANK[kind])
        else:
            parts.append(b"null")
    return Actor(actor.kind, actor.id), tuple(clear), b"[%b]" % b",".join(parts)


def without_content(event: Event) -> Event:
    blank = _BLANK.get(type(event))
    return event if blank is None else replace(event, content=blank)


def join(envelope: Envelope, plain: bytes | None) -> tuple[Actor, tuple[Event, ...]]:
    """Undoes `split` and upgrades old events. Without the opened bytes, name and content stay blank."""
    if plain is None:
        return envelope.actor, tuple([event.upgraded() for event in envelope.events])
    name, *parts = _decode_parts(without_sealed(plain))
    events: list[Event] = []
    for event, part in zip(envelope.events, parts, strict=True):
        opened = event if part == _NULL else replace(event, content=_DECODE_CONTENT[type(event)](part))
        events.append(opened.upgraded())
    return replace(envelope.actor, name=_decode_name(name)), tuple(events)


def sign(envelope: Envelope, signer: Callable[[bytes], bytes]) -> Commit:
    signed = _encode(envelope)
    return Commit(envelope, signed, signer(signed))


def to_bytes(commit: Commit) -> bytes:
    return _encode(_Stored(Raw(commit.signed), commit.signature))


def from_bytes(data: bytes) -> Commit:
    try:
        stored = _decode_stored(data)
    except _BAD_JSON:
        raise UnreadableError from None
    signed = bytes(stored.commit)
    try:
        envelope = _decode_envelope(signed)
        if envelope.v == FORMAT:
            return Commit(envelope, signed, stored.signature)
    except _BAD_JSON:
        pass
    try:
        writer = json.decode(signed, type=_AnyFormat).writer
    except _BAD_JSON:
        raise UnreadableError from None
    raise UnreadableError(writer, signed, stored.signature)


def check_link(id: TaskId, position: int, previous: str, envelope: Envelope) -> None:
    """Raises unless `envelope` is the commit at `position` of task `id`, following the hash `previous`."""
    if envelope.task != id.task or envelope.mission != id.mission or envelope.user != id.user:
        raise DamagedError(id.task, position, "the commit there belongs to another task")
    if envelope.position > position:
        raise DamagedError(id.task, position, f"the commit is missing; the next one is {envelope.position}")
    if envelope.position < position:
        raise DamagedError(id.task, position, f"the commit there was written for position {envelope.position}")
    if envelope.previous != previous:
        raise DamagedError(id.task, position, "the commit there does not follow the one before")
