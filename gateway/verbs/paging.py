"""Fits replies to a size limit by paging, cutting or chunking them, so that a client can still get all of it."""

import base64
import hashlib
from typing import Any

from msgspec import Struct, json

from ...base.errors import RemitError
from ...base.json import Json

_SHORTEST_CUT = 200
"""Longer than any id or cursor."""
_FREE_FORM = ("data", "arguments", "inputs", "extra", "input_schema", "output_schema")
"""Values of any shape, which can be large without holding one long text or list."""


class Document(Struct, frozen=True):
    """Bytes that are sent in chunks."""

    content: bytes
    about: Json

    @classmethod
    def of(cls, content: bytes, **about: str) -> "Document":
        return cls(content, {**about, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()})

    def chunk(self, offset: int, room: int) -> Json:
        size, end = len(self.content), chunk_end(self.about, offset, room)
        data = base64.b64encode(self.content[offset:end]).decode()
        return self.about | {"data": data, "offset": offset, "next": end if end < size else None}


def chunk_end(about: Json, offset: int, room: int) -> int:
    """Where the chunk that begins at `offset` must end to fit `room`."""
    if offset > (size := about["size"]):
        raise RemitError("bad_request", f"offset: {offset} is past the end, which is at {size}")
    spare = room - size_of(about | {"data": "", "offset": size, "next": [size, None]})
    if spare < 4:
        raise _too_large(room)
    return min(offset + spare // 4 * 3, size)


def size_of(value: Any) -> int:
    return len(json.encode(value))


def page(key: str, items: list[Json], next: str | None, room: int) -> Json:
    """A page with as many items as fit, and at least one. Each item has a `cursor`."""
    used = size_of({key: [], "next": next})
    for count, item in enumerate(items):
        used += size_of(item) + 1
        if count and used + size_of(item["cursor"]) > room:
            return {key: items[:count], "next": items[count - 1]["cursor"]}
    return {key: items, "next": next}


def fitted(reply: Json, room: int) -> Json:
    """The reply itself, or else one marked as cut, with its longest texts and lists shortened."""
    shorter, keep = reply, room
    while size_of(shorter) > room:
        if (keep := keep // 2) == 0:
            raise _too_large(room)
        shorter = _shortened(reply, keep) | {"cut": True}
    return shorter


def cut_text(text: str, keep: int) -> str:
    return text if len(text) <= keep else f"{text[:keep]}[cut: {len(text)} characters in all]"


def _shortened(value: Any, keep: int) -> Any:
    match value:
        case str():
            return cut_text(value, max(keep, _SHORTEST_CUT))
        case list() | tuple():
            return [_shortened(item, keep) for item in value[:keep]]
        case dict():
            return {key: (_free_form if key in _FREE_FORM else _shortened)(item, keep) for key, item in value.items()}
        case _:
            return value


def _free_form(value: Any, keep: int) -> Any:
    """The whole value, or one marked as cut: a part of a proposal's arguments must never pass for all."""
    if isinstance(value, str):
        return _shortened(value, keep)
    text, keep = json.encode(value).decode(), max(keep, _SHORTEST_CUT)
    return value if len(text) <= keep else {"cut": cut_text(text, keep)}


def _too_large(room: int) -> RemitError:
    return RemitError("too_large", f"the reply cannot be shortened to {room} bytes; raise the broker's max_payload")
