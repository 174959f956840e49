"""The note that a restore leaves. Until it says "finished", no other process opens the deployment."""

from msgspec import json

from ...base.errors import RemitError
from ...events.values import Value
from .. import subjects
from ..jetstream.streams import NO_STREAM, Streams


class Restoration(Value):
    """The stored note that a restore has begun or finished on this broker."""

    v: int
    id: str
    """New each time, because sequences are, so that views from before are not trusted."""
    finished: bool = False


async def last_restoration(streams: Streams) -> Restoration | None:
    if (await streams.manage(f"STREAM.INFO.{subjects.KEYS}", tolerate=(NO_STREAM,))).error:
        return None
    stored = await streams.last(subjects.KEYS, subjects.RESTORE)
    return json.decode(stored.data, type=Restoration) if stored else None


async def note_restoration(streams: Streams, restoration: Restoration) -> None:
    await streams.store(subjects.RESTORE, json.encode(restoration))


async def require_no_restore(streams: Streams) -> None:
    if (found := await last_restoration(streams)) and not found.finished:
        raise RemitError("restoring", "a restore on this broker has not finished: wait, or run `remit restore` again")
