"""Makes the export of one mission from the journal."""

import hashlib
from collections.abc import AsyncIterator, Callable

from msgspec import Raw, json

from ...base.errors import RemitError
from ...broker.deployment import Deployment
from ...broker.stores.blob_chunks import in_chunks
from ...broker.stores.missions import read_mission
from ...events.crypto import commit as commits
from ...events.ids import TaskId
from ...events.types import AgentChanged, TaskClaimed
from .export_file import KIND, PART_BYTES, BlobLine, DefinitionLine, KeyLine, Manifest
from .verify import files_in

MAX_BYTES = 120 * 2**20
"""Of all but the large files, which are never held whole."""
_LARGE_FILE_BYTES = 2**20


async def export_mission(deployment: Deployment, root: TaskId, *, content: bool) -> bytes | None:
    """Return the export file's bytes, or None if there is no such mission."""
    read = await prepare_export(deployment, root, content=content)
    return read and b"".join([part async for part in read()])


async def prepare_export(
    deployment: Deployment, root: TaskId, *, content: bool
) -> Callable[[], AsyncIterator[bytes]] | None:
    """Return what yields the export file's bytes, the same each time, or None if there is no such mission."""
    key = await deployment.keys.for_mission(root.user, root.mission)
    found = await read_mission(deployment.journal, root, key, thorough=True)
    if not (chains := {task: entries for task, entries in found.items() if entries}):
        return None
    if content and key is None:
        raise RemitError("conflict", f"the key of mission {root.mission} is gone, and its content with it")
    entries = [entry for chain in chains.values() for entry in chain]
    events = tuple(event for entry in entries for event in entry.events)
    lines: list[bytes | str] = []  # A large file stands there as its hash.
    size = 0

    def add(line: bytes) -> None:
        nonlocal size
        lines.append(line + b"\n")
        if (size := size + len(line) + 1) > MAX_BYTES:
            raise RemitError("too_large", f"the export of mission {root.mission} exceeds {MAX_BYTES >> 20} MiB")

    for entry in entries:
        add(commits.to_bytes(entry.commit))
    blobs = sorted(({e.commit.envelope.sealed.blob for e in entries} | {f.blob for f in files_in(events)}) - {""})
    parted = sorted({file.blob for file in files_in(events) if file.size > _LARGE_FILE_BYTES})
    for hash in blobs:
        if hash in parted:
            lines.append(hash)
        else:
            add(json.encode(BlobLine(await deployment.blobs.get_sealed(root, hash))))
    claimed = {event.version for event in events if isinstance(event, TaskClaimed)}
    versions = sorted(claimed | {event.after for event in events if isinstance(event, AgentChanged)})
    read = deployment.directory.definition  # A server has neither the key nor the definitions of a device's mission.
    definitions = {each: json.encode(await read(each), order="sorted") for each in versions if key}
    secret = key.reveal() if key and content else None
    if secret:
        add(json.encode(KeyLine(secret)))
        for definition in definitions.values():
            add(json.encode(DefinitionLine(Raw(definition))))
    writers = sorted({entry.commit.envelope.writer for entry in entries})
    certificates = tuple(filter(None, [await deployment.keys.certificate_of(writer) for writer in writers]))
    manifest = Manifest(
        user=root.user,
        mission=root.mission,
        roots=tuple(dict.fromkeys([*deployment.manifest.roots, *(each.root for each in certificates)])),  # Devices too.
        certificates=certificates,
        heads={task: (chain[-1].head.position, chain[-1].head.hash) for task, chain in chains.items()},
        blobs=tuple(blobs),
        definitions={version: hashlib.sha256(stored).hexdigest() for version, stored in definitions.items()},
        key=hashlib.sha256(secret).hexdigest() if secret else "",
        parted=tuple(parted),
    )
    first = await deployment.keys.attest(KIND, manifest) + b"\n"

    async def read_all() -> AsyncIterator[bytes]:
        for line in (first, *lines):
            if isinstance(line, bytes):
                yield line
                continue
            async for part in in_chunks(deployment.blobs.read_sealed(root, line), PART_BYTES):
                yield json.encode(BlobLine(part)) + b"\n"
            yield json.encode(BlobLine(b"")) + b"\n"

    return read_all
