"""Copies recorded files and earlier turns into the scratch deployment, under its keys."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from ...broker.deployment import Deployment
from ...broker.stores.journal import CommitOrigin, Head
from ...events.ids import TaskId
from ...events.values import FileRef
from ...projections.audit.verify import files_in
from .recordings import Recording


async def copy_files(deployment: Deployment, recording: Recording, value: object, to: TaskId) -> dict[str, str]:
    """Store the files that `value` names for the mission `to`. Returns each copy's blob by that of its original."""
    copies: dict[str, str] = {}
    for file in {file.blob: file for file in files_in(value)}.values():
        key = await deployment.keys.for_mission(to.user, to.mission)
        assert key is not None
        copy = await deployment.blobs.put_file(to, key, file.name, file.media_type, recording.content_of(file))
        copies[file.blob] = copy.blob
    return copies


async def copy_turns(deployment: Deployment, turns: Iterable[Recording]) -> dict[str, str]:
    """Store ended missions commit by commit, under their own ids. Returns what `copy_files` does, for them all."""
    missions, copies = {each.history.root: each for each in turns}, dict[str, str]()
    keys = {root: await deployment.keys.create_for_mission(root.user, root.mission) for root in missions}
    for root, each in missions.items():
        events = tuple(entry.events for chain in each.history.chains.values() for entry in chain)
        copies |= await copy_files(deployment, each, events, root)
    for root, each in missions.items():
        for task in each.history.tasks:
            head: Head | None = Head()
            for entry in each.history.chains[task]:
                assert head is not None
                was, events = entry.commit.envelope, with_blobs(entry.events, copies)
                origin = CommitOrigin(entry.actor, was.cause, was.agent, was.hop, was.trace)
                head = await deployment.journal.append(root.relative(task), head, keys[root], origin, was.clock, events)
    return copies


def with_blobs(value: Any, copies: Mapping[str, str]) -> Any:
    if isinstance(value, FileRef):
        return replace(value, blob=copies.get(value.blob, value.blob))
    if isinstance(value, Struct):
        return replace(value, **{name: with_blobs(field, copies) for name, field in asdict(value).items()})
    return tuple(with_blobs(item, copies) for item in value) if isinstance(value, tuple) else value
