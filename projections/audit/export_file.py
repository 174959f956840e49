"""Defines the export file, which holds one mission, and reads it back checked, with no broker.

docs/reference/format.md describes it.
"""

import codecs
import hashlib
import io
from collections.abc import Iterator
from typing import BinaryIO, TypeVar

from msgspec import Raw, Struct, json
from msgspec.structs import replace

from ...base.errors import DamagedError, RemitError
from ...base.json import Json
from ...broker.stores.journal import Head, JournalEntry
from ...events.crypto import commit as commits
from ...events.crypto.attestation import BAD_JSON, read_attested
from ...events.crypto.commit import Commit, UnreadableError
from ...events.crypto.sealing import Key
from ...events.crypto.signing import Certificate, verifies
from ...events.definition import Definition
from ...events.ids import TaskId
from ...events.values import Value

T = TypeVar("T")

KIND = "export"
_LONGEST_LINE = 96 * 2**20
"""The largest message that NATS takes fits, in base64."""
_MOST_PADDING = 2**16
PART_BYTES = 3 * 2**17


class Manifest(Value):
    """The signed first line of an export, which names all that follows.

    It holds no time and no process, so that every `serve` makes the same bytes and any can send a chunk.
    """

    user: str
    mission: str
    roots: tuple[bytes, ...]
    certificates: tuple[Certificate, ...]
    heads: dict[str, tuple[int, str]]
    """By task, the position and hash of its last commit. The lines follow in the order of these fields."""
    blobs: tuple[str, ...]
    definitions: dict[str, str]
    """By agent version, the SHA-256 of its definition."""
    key: str = ""
    """The SHA-256 of the data key, if the key and the definitions follow."""
    parted: tuple[str, ...] = ()
    """The blobs that take several lines."""

    @property
    def version(self) -> int:
        """The oldest format that can hold the export."""
        return 2 if self.parted else 1


class BlobLine(Value):
    """A line of an export with one sealed blob, or a part of one. An empty part ends a blob."""

    blob: bytes


class KeyLine(Value):
    """The line with the mission's data key, in an export with content."""

    key: bytes


class DefinitionLine(Value):
    """A line with the definition of one agent version, in an export with content."""

    definition: Raw


class Export(Struct, frozen=True):
    """A mission as read from an export file that passed every check."""

    root: str
    """The signing root that vouches for it."""
    manifest: Manifest
    tasks: dict[str, list[JournalEntry]]
    """Opened if there is a `key`, and otherwise with blank content. Their heads have no `sequence`."""
    blobs: dict[str, bytes]
    key: Key | None
    definitions: dict[str, Definition]


def load_export(data: bytes | BinaryIO, trusted_root: str | None = None, *, large_files: bool = True) -> Export:
    """Check an export file and read it, a line at a time. Without `large_files` those are checked, and left empty.

    Raises DamagedError, or RemitError "altered", "untrusted" or "newer_format", at the first flaw.
    """
    rest = _lines(io.BytesIO(data) if isinstance(data, bytes) else data)
    first = next(rest, b"").removeprefix(codecs.BOM_UTF8)
    root, manifest = read_attested(KIND, first, Manifest)
    if trusted_root not in (None, root):
        raise RemitError("untrusted", f"it is signed by the root {root}, not by the one that was pinned")
    reader = _Reader(manifest, rest)
    chains = {task: list(reader.chain(task)) for task in manifest.heads}
    blobs = {hash: reader.blob(hash, keeps_parts=large_files) for hash in manifest.blobs}
    key, definitions = None, dict[str, Definition]()
    if manifest.key:
        key = Key(reader.part(KeyLine, manifest.key, "the data key").key)
        for version, hash in manifest.definitions.items():
            stored = reader.part(DefinitionLine, hash, f"the definition of agent version {version}").definition
            try:
                definitions[version] = json.decode(stored, type=Definition)
            except BAD_JSON:
                raise _newer(f"the definition of agent version {version}") from None
    reader.end()
    tasks = {task: [_entry(commit, key, blobs) for commit in chain] for task, chain in chains.items()}
    return Export(root, manifest, tasks, blobs, key, definitions)


def verify_export(data: bytes | BinaryIO, trusted_root: str | None = None) -> Json:
    pinned = trusted_root is not None
    try:
        export = load_export(data, trusted_root, large_files=False)
    except RemitError as error:
        place = {"task": error.task, "position": error.position} if isinstance(error, DamagedError) else {}
        return {"ok": False, "pinned": pinned, "problem": {"code": error.code, "message": error.message} | place}
    manifest = export.manifest
    about = {"root": export.root, "user": manifest.user, "mission": manifest.mission, "content": bool(export.key)}
    counts = {"commits": sum(map(len, export.tasks.values())), "tasks": len(export.tasks), "blobs": len(export.blobs)}
    return {"ok": True, "pinned": pinned} | about | counts


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """The file's lines, whatever an editor or a checkout did to their ends."""
    while line := file.readline(_LONGEST_LINE + 1):
        if len(line) > _LONGEST_LINE:
            raise RemitError("altered", f"it is no export: a line is longer than {_LONGEST_LINE // 2**20} MiB")
        for each in io.BytesIO(line.replace(b"\r\n", b"\n").replace(b"\r", b"\n")):
            yield each.rstrip()


class _Reader:
    def __init__(self, manifest: Manifest, lines: Iterator[bytes]) -> None:
        self._manifest, self._lines, self._number = manifest, lines, 1
        self._writers = {
            each.writer: each.public_key for each in manifest.certificates if each.is_issued_by(manifest.roots)
        }

    def chain(self, task: str) -> Iterator[Commit]:
        id, previous = TaskId(self._manifest.user, self._manifest.mission, task), ""
        length, head = self._manifest.heads[task]
        for position in range(1, length + 1):
            commit = self._commit(task, position)
            commits.check_link(id, position, previous, commit.envelope)
            previous = commit.hash
            yield commit
        if previous != head:
            raise DamagedError(task, length, "the commit there is not the one that the manifest names")

    def blob(self, hash: str, *, keeps_parts: bool) -> bytes:
        name = f"blob {hash[:12]}"
        if hash not in self._manifest.parted:
            return self.part(BlobLine, hash, name).blob
        parts, digest, is_last = list[bytes](), hashlib.sha256(), False
        while part := self.part(BlobLine, None, name).blob:
            if is_last or len(part) > PART_BYTES:
                raise self._altered(name)
            digest.update(part)
            is_last = len(part) < PART_BYTES
            if keeps_parts:
                parts.append(part)
        if digest.hexdigest() != hash:
            raise RemitError("altered", f"{name}, which ends in line {self._number}, is cut or altered")
        return b"".join(parts)

    def part(self, kind: type[T], hash: str | None, name: str) -> T:
        if (line := self._next()) is None:
            raise RemitError("altered", f"the file is cut before line {self._number}, which is {name}")
        try:
            part = json.decode(line, type=kind)
        except BAD_JSON:
            pass
        else:
            (field,) = kind.__struct_fields__  # pyright: ignore[reportAttributeAccessIssue]
            if json.encode(part) == line and hash in (None, hashlib.sha256(getattr(part, field)).hexdigest()):
                return part
        raise self._altered(name)

    def _altered(self, name: str) -> RemitError:
        return RemitError("altered", f"line {self._number}, which is {name}, is cut or altered")

    def end(self) -> None:
        for count, line in enumerate(self._lines):
            if line or count > _MOST_PADDING:
                raise RemitError("altered", f"line {self._number + 1} was added: the manifest does not name it")

    def _commit(self, task: str, position: int) -> Commit:
        if (line := self._next()) is None:
            raise DamagedError(task, position, f"the file is cut before line {self._number}")
        try:
            commit = commits.from_bytes(line)
        except UnreadableError as found:
            if verifies(self._writers.get(found.writer, b""), found.signature, found.signed):
                raise _newer(f"task {task} at position {position}") from None
            raise DamagedError(task, position, f"line {self._number} is cut or altered") from None
        if commits.to_bytes(commit) != line or not commit.is_signed_by(self._writers.get(commit.envelope.writer, b"")):
            raise DamagedError(task, position, f"the signature in line {self._number} does not match")
        return commit

    def _next(self) -> bytes | None:
        self._number += 1
        return next(self._lines, None)


def _entry(commit: Commit, key: Key | None, blobs: dict[str, bytes]) -> JournalEntry:
    envelope, sealed = commit.envelope, commit.envelope.sealed
    if sealed.blob:
        sealed = replace(sealed, data=blobs.get(sealed.blob, b""))
    plain = (
        key.open(sealed, commits.place_of(envelope.id, envelope.position)) if key and not envelope.is_blank else None
    )
    try:
        opened = commits.join(envelope, plain)
    except (*BAD_JSON, KeyError, ValueError):
        raise _newer(f"task {envelope.task} at position {envelope.position}") from None
    return JournalEntry(Head(envelope.position, commit.hash, 0, envelope.clock), commit, *opened)


def _newer(what: str) -> RemitError:
    return RemitError("newer_format", f"{what} was written by a newer Remit: upgrade this one")
