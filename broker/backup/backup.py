"""Copying a running deployment's streams into an archive, in an order that leaves nothing dangling."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from datetime import datetime
from typing import BinaryIO

from ...base.errors import RemitError
from ...events.crypto.sealing import Key
from .. import subjects
from ..deployment import Deployment, stream_configs
from ..jetstream.streams import Stored, Streams
from .archive import ArchivedMessage, ArchiveHeader, ArchiveWriter, Published

DERIVED = (
    subjects.WORK,
    subjects.USER_QUEUES,
    subjects.NOTICES,
    subjects.NOTIFICATIONS,
    subjects.ALARMS,
    subjects.SNAPSHOTS,
)
"""Their messages follow from what is stored, and mean something only to the consumers of the broker they are on."""

_AT_ONCE = 32
_BLOBS_AT_ONCE = 4
"""Their messages are large, and a broker drops a client for which too much is waiting."""
_MOST_PASSES = 20


async def write_backup(deployment: Deployment, key: Key, file: BinaryIO) -> Counter[str]:
    """Writes the archive, and returns how many messages of each stream were copied.

    What a message needs is stored before it, and so is read after it: a mailbox's message is removed only once the
    journal has its effect, and a commit follows its blobs, its agent's definition and its keys.
    """
    streams, shards, copied = deployment.streams, deployment.manifest.shards, Counter[str]()
    manifest = await streams.last(subjects.KEYS, subjects.DEPLOYMENT)
    archive = ArchiveWriter(file)
    archive.add(ArchiveHeader(time.time_ns() // 1000, shards))
    # A trigger that no `serve` has taken yet is in the clear, which nothing in a backup may be.
    configs = [config for config in stream_configs(shards) if config["name"] not in (*DERIVED, subjects.TRIGGERS)]
    mailboxes = [config["name"] for config in configs if config.get("retention") == "workqueue"]
    logs = [subjects.log_stream(shard) for shard in range(shards)]
    rest = [config["name"] for config in configs if config["name"] not in (*mailboxes, *logs, subjects.KEYS)]
    for stream in (*mailboxes, *logs, *rest, subjects.KEYS):
        async for stored in _read(streams, stream, follows_changes=stream not in mailboxes):
            if stored.subject == subjects.RESTORE:
                continue
            copied[stream] += 1
            if stream == subjects.MISSIONS:
                at, headers = _nanoseconds(stored.time), _headers(stored.hdrs)
                archive.add(Published.of(stored.subject, stored.seq, at, stored.data, headers, key))
            else:
                archive.add(ArchivedMessage(stream, stored.subject, stored.data))
    if await streams.last(subjects.KEYS, subjects.DEPLOYMENT) != manifest:
        raise RemitError("conflict", "the deployment key was rotated during the backup; make it again")
    archive.close(key)
    return copied


async def _read(streams: Streams, stream: str, *, follows_changes: bool) -> AsyncIterator[Stored]:
    """Reads up to the message that was last at the start. If any was deleted meanwhile, reads on to its successor."""
    after, at_once = 0, _BLOBS_AT_ONCE if stream == f"OBJ_{subjects.BLOBS}" else _AT_ONCE
    for _ in range(_MOST_PASSES):
        last, has_gaps = await streams.last_sequence(stream), False
        while after < last:
            wanted = range(after + 1, min(after + at_once, last) + 1)
            found = [each for each in await asyncio.gather(*(streams.at(stream, n) for n in wanted)) if each]
            for stored in found:
                yield stored
            after, has_gaps = wanted[-1], has_gaps or len(found) < len(wanted)
            if not found:
                following = await streams.next(stream, ">", after)
                after = min(following.seq - 1, last) if following else last
        if not (follows_changes and has_gaps):
            return


def _nanoseconds(text: str) -> int:
    """Parses the time exactly, which a datetime cannot do."""
    whole, _, fraction = text.removesuffix("Z").partition(".")
    return int(datetime.fromisoformat(f"{whole}Z").timestamp()) * 10**9 + int(fraction.ljust(9, "0"))


def _headers(raw: bytes) -> dict[str, str]:
    lines = (line.partition(":") for line in raw.decode(errors="replace").split("\r\n")[1:])
    return {name.strip(): value.strip() for name, colon, value in lines if colon}
