"""Seals a file in pieces, so that neither its writer nor its reader holds all of it.

docs/reference/format.md describes the format.
"""

import os
from collections.abc import Iterator

from msgspec import MsgspecError, msgpack

from ...base.errors import RemitError
from ..ids import TaskId
from ..values import Value
from .sealing import ALGORITHM, Key, Sealed

PIECE_BYTES = 256 << 10
_KIND = b"remit file"
_VERSION = 2
_HEADER_BYTES = len(_KIND) + 1 + 16
_NONCE_BYTES, _TAG_BYTES = 12, 16


class _WholeFile(Value):
    """Version 1, which is sealed in one piece."""

    v: int
    sealed: Sealed


class FileSealer:
    """Seals one file. Store `header`, then what `seal` gives for each part of the content, then what `end` gives."""

    def __init__(self, id: TaskId, key: Key) -> None:
        self.header = _KIND + bytes([_VERSION]) + os.urandom(16)
        self._id, self._key, self._count, self._rest = id, key, 0, bytearray()

    def seal(self, content: bytes) -> Iterator[bytes]:
        for at in range(0, len(content), PIECE_BYTES):
            self._rest += content[at : at + PIECE_BYTES]
            if len(self._rest) >= PIECE_BYTES:
                yield self._piece()

    def end(self) -> bytes:
        """The rest of the content, and the empty piece that marks the end."""
        return (self._piece() if self._rest else b"") + self._piece()

    def _piece(self) -> bytes:
        sealed = self._key.seal(bytes(self._rest[:PIECE_BYTES]), _place(self._id, self.header, self._count))
        del self._rest[:PIECE_BYTES]
        self._count += 1
        return len(sealed.data).to_bytes(4) + sealed.nonce + sealed.data


class FileOpener:
    """Opens one file of either version. Give `open` its sealed bytes, cut anywhere, and then call `end`."""

    def __init__(self, id: TaskId, key: Key) -> None:
        self._id, self._key, self._count, self._rest = id, key, 0, bytearray()
        self._header, self._has_ended = b"", False

    def open(self, data: bytes) -> Iterator[bytes]:
        rest = self._rest
        rest += data
        if not self._header:
            if len(rest) < _HEADER_BYTES or not rest.startswith(_KIND):
                return
            if rest[len(_KIND)] > _VERSION:
                raise RemitError("newer_format", "the file was stored by a newer Remit: upgrade this one")
            self._header = bytes(rest[:_HEADER_BYTES])
            del rest[:_HEADER_BYTES]
        while len(rest) >= (start := 4 + _NONCE_BYTES):
            if self._has_ended or (size := int.from_bytes(rest[:4])) > PIECE_BYTES + _TAG_BYTES:
                raise _altered()
            if len(rest) < start + size:
                return
            sealed = Sealed(ALGORITHM, self._key.id, bytes(rest[4:start]), bytes(rest[start : start + size]))
            del rest[: start + size]
            content = self._key.open(sealed, _place(self._id, self._header, self._count))
            self._count, self._has_ended = self._count + 1, not content
            if content:
                yield content

    def end(self) -> bytes:
        """The content that `open` has not given. Raises if the file is not whole."""
        if self._header:
            if self._rest or not self._has_ended:
                raise _altered()
            return b""
        try:
            sealed = msgpack.decode(self._rest, type=_WholeFile).sealed
        except MsgspecError:
            raise _altered() from None
        return self._key.open(sealed, f"file {self._id.user}.{self._id.mission}")


def _place(id: TaskId, header: bytes, number: int) -> str:
    return f"piece {header.hex()} {number} {id.user}.{id.mission}"


def _altered() -> RemitError:
    return RemitError("unsealable", "its file does not open: it was cut or altered")
