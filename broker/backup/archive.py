"""The file format of a backup: a line with its version, then frames. The last frame authenticates all before it."""

import hashlib
import re
from collections.abc import Iterator
from typing import BinaryIO

from msgspec import MsgspecError, msgpack

from ...base.errors import RemitError
from ...events.crypto.sealing import Key, Sealed
from ...events.values import Value
from ..home import KEY_FILE

FORMAT = 1
_FIRST_LINE = re.compile(rb"remit backup (\d+)\n")
_LARGEST_FRAME = 65 << 20
"""No NATS server takes a message above 64 MiB."""
_PLACE = "backup"


class ArchiveHeader(Value, tag="opening"):
    """The first frame: when the backup began, and how many shards the journal has."""

    began: int
    """Like every time here: microseconds since 1970."""
    shards: int


class ArchivedMessage(Value, tag="message"):
    """One message of a stream, exactly as it was stored."""

    stream: str
    subject: str
    data: bytes


class Published(Value, tag="published"):
    """A mission that was not taken in yet. It is clear on the broker, so the backup seals its body and headers."""

    subject: str
    sequence: int
    stored_at: int
    """In nanoseconds. With `sequence`, it decides the id of a mission that names none."""
    sealed: Sealed

    @classmethod
    def of(cls, subject: str, sequence: int, at: int, body: bytes, headers: dict[str, str], key: Key) -> "Published":
        return cls(subject, sequence, at, key.seal(msgpack.encode((body, headers)), f"{_PLACE} {subject}"))

    def open(self, key: Key) -> tuple[bytes, dict[str, str]]:
        return msgpack.decode(key.open(self.sealed, f"{_PLACE} {self.subject}"), type=tuple[bytes, dict[str, str]])


class _Closing(Value, tag="closing"):
    sha256: bytes
    sealed: Sealed
    """The same hash. The clear one tells damage from a wrong key, and this one cannot be made without the key."""


Frame = ArchiveHeader | ArchivedMessage | Published
_decode = msgpack.Decoder(Frame | _Closing).decode


class ArchiveWriter:
    """Writes frames to a file. The archive is valid only once `close` has added its sealed checksum."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._hash = file, hashlib.sha256()
        self._write(b"remit backup %d\n" % FORMAT)

    def add(self, frame: Frame | _Closing) -> None:
        data = msgpack.encode(frame)
        self._write(len(data).to_bytes(4) + data)

    def close(self, key: Key) -> None:
        digest = self._hash.digest()
        self.add(_Closing(digest, key.seal(digest, _PLACE)))

    def _write(self, data: bytes) -> None:
        self._hash.update(data)
        self._file.write(data)


def read_archive(file: BinaryIO, key: Key) -> Iterator[Frame]:
    """Yields the frames from the file's start. Trust none until the iteration has ended without an error."""
    file.seek(0)
    if (first := _FIRST_LINE.fullmatch(file.readline(32))) is None:
        raise RemitError("bad_archive", "this file is not a Remit backup")
    if int(first[1]) != FORMAT:
        raise RemitError("newer_format", f"this backup has format {int(first[1])}, which needs a newer Remit")
    hash = hashlib.sha256(first[0])
    while True:
        altered = RemitError("bad_archive", f"the backup is damaged in the part that begins at byte {file.tell()}")
        if (size := int.from_bytes(prefix := _take(file, 4))) > _LARGEST_FRAME:
            raise altered
        try:
            frame = _decode(data := _take(file, size))
        except (MsgspecError, UnicodeError, RecursionError):
            raise altered from None
        if isinstance(frame, _Closing):
            return _check(frame, hash.digest(), key, goes_on=bool(file.read(1)))
        hash.update(prefix + data)
        yield frame


def _take(file: BinaryIO, size: int) -> bytes:
    if len(data := file.read(size)) < size:
        raise RemitError("bad_archive", f"the backup is cut off or damaged: it ends early, after {file.tell()} bytes")
    return data


def _check(closing: _Closing, digest: bytes, key: Key, *, goes_on: bool) -> None:
    if closing.sha256 != digest or goes_on:
        raise RemitError("bad_archive", "the backup is damaged: it does not match its checksum")
    if closing.sealed.key != key.id:
        raise RemitError(
            "wrong_key",
            f"wrong deployment key: copy {KEY_FILE} from the deployment that made this backup. "
            f"If its key was rotated since, the right one is there as {f'{KEY_FILE}.{closing.sealed.key:.16}'!r}",
        )
    try:
        is_authentic = key.open(closing.sealed, _PLACE) == digest
    except RemitError:
        is_authentic = False
    if not is_authentic:
        raise RemitError("bad_archive", "the backup was altered: its checksum is not the one that was sealed")
