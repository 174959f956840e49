"""Putting an archive's messages onto a broker."""

import asyncio
from collections.abc import Iterable

from msgspec import json
from nats import errors

from ...base.errors import RemitError
from .. import subjects
from ..deployment import MOST_SHARDS, create_streams, stream_configs
from ..jetstream.streams import NO_CONSUMER, NO_STREAM, JetStreamReply, Streams
from ..stores.restore_marker import Restoration, last_restoration, note_restoration
from ..stores.schedules import ALARM, DEFINITION
from .archive import ArchivedMessage

_BATCH_MESSAGES, _BATCH_BYTES = 64, 1 << 20


async def make_room(streams: Streams, shards: int, restoration: Restoration, *, replace: bool) -> int:
    """Empties the streams and marks a restore as unfinished. Returns the number of replicas."""
    # The deployment that is replaced may have more journal streams than the backup.
    names = [config["name"] for config in stream_configs(max(shards, MOST_SHARDS))]
    infos = {name: await streams.manage(f"STREAM.INFO.{name}", tolerate=(NO_STREAM,)) for name in names}
    states = [info.state for info in infos.values()]
    logs = [name for name in map(subjects.log_stream, range(MOST_SHARDS)) if not infos[name].error]
    misfits = logs if len(logs) != shards else []
    earlier = await last_restoration(streams)
    if any(state.messages for state in states) and not (replace or (earlier and not earlier.finished)):
        raise RemitError("conflict", "this broker already holds a Remit deployment; --replace deletes it for good")
    if await _is_in_use(streams):
        raise RemitError("conflict", "a worker or `serve` is running on this broker: stop them all first")
    await create_streams(streams, shards)
    await note_restoration(streams, restoration)
    # Not purged, as a purged stream still suppresses the ids it has seen. One that was never used keeps its settings.
    used = [name for name, state in zip(names, states, strict=True) if state.last_seq or name in misfits]
    for name in sorted(used, key=lambda name: name == subjects.KEYS):  # The note goes last.
        await streams.manage(f"STREAM.DELETE.{name}", tolerate=(NO_STREAM,))
    replicas = await create_streams(streams, shards)
    await note_restoration(streams, restoration)
    return replicas


async def _is_in_use(streams: Streams) -> bool:
    """Whether a worker or `serve` runs. Each pulls from the control mailbox, but for a moment between two pulls."""
    for _ in range(3):
        info = await streams.manage(f"CONSUMER.INFO.{subjects.CONTROL}.remit", tolerate=(NO_STREAM, NO_CONSUMER))
        if info.error or info.num_waiting:
            return not info.error
        await asyncio.sleep(0.1)
    return False


async def refill(streams: Streams, messages: Iterable[ArchivedMessage], replicas: int) -> None:
    """Stores the archive's messages in order, and an alarm for each schedule."""
    batch: list[tuple[str, bytes]] = []
    size, stream = 0, ""
    for message in messages:
        data = message.data
        if message.subject == subjects.DEPLOYMENT:
            data = json.encode(json.decode(data) | {"replicas": replicas})
        if message.stream == subjects.SCHEDULES and message.subject.endswith(f".{DEFINITION}"):
            await streams.store(subjects.alarm(*message.subject.split(".")[2:4]), ALARM)
        if message.stream != stream:
            # This waits until a new stream has its leader.
            stream = message.stream
            await streams.store(message.subject, data, "restore")
            continue
        batch.append((message.subject, data))
        size += len(data)
        if len(batch) == _BATCH_MESSAGES or size >= _BATCH_BYTES:
            await _store_in_order(streams, batch)
            batch, size = [], 0
    await _store_in_order(streams, batch)


async def _store_in_order(streams: Streams, batch: list[tuple[str, bytes]]) -> None:
    """Nothing is sent twice, since that could store a commit twice or behind its successor."""
    try:
        answers = await asyncio.gather(*(streams.connection.ask(subject, data) for subject, data in batch))
        failures = (json.decode(answer, type=JetStreamReply).error for answer in answers)
        cause = next((failure.description for failure in failures if failure), None)
    except errors.Error:
        cause = "it does not answer"
    if cause is not None:
        raise RemitError("broker", f"the broker did not store the backup ({cause}); run `remit restore` again")
