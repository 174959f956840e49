"""Subjects and streams that are not Remit's: taking their messages, and publishing on them."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from cachetools import TTLCache

from ...base.errors import RemitError
from ...base.json import Json
from ...base.patterns import covers, overlap
from .. import subjects
from ..connection.subscriptions import as_unreachable
from .mailbox import Delivery, Mailbox
from .streams import NO_CONSUMER, NO_STREAM, Streams

_AT_ONCE = 16
_KNOWN_SECONDS = 5


class ListenerSource(NamedTuple):
    """Where a listener's messages are stored. Without `config`, the stream is its own, and may not exist yet."""

    stream: str
    subject: str
    config: Json | None

    def has(self, subject: str) -> bool:
        """Whether a message that is published on this subject would be among them."""
        stored = self.config.get("subjects", ()) if self.config else [self.subject]
        return overlap(subject, self.subject or ">") and any(overlap(subject, each) for each in stored)


async def find_source(streams: Streams, listener: str, stream: str, subject: str) -> ListenerSource:
    """Find the named stream, or else the one that stores the subject. Raises RemitError "config"."""
    if stream:
        if (config := await _config_of(streams, stream)) is None:
            raise RemitError("config", f"there is no stream {stream} in Remit's account")
        is_fed = config.get("sources") or config.get("mirror") or config.get("subject_transform")
        if subject and not is_fed and not any(overlap(subject, each) for each in config.get("subjects", ())):
            raise RemitError("config", f"the stream {stream} does not store {subject}")
        return ListenerSource(stream, subject, config)
    own = subjects.listener_stream(listener)
    if (config := await _storing(streams, subject, but=own)) is None:
        return ListenerSource(own, subject, None)
    name = config["name"]
    if name.startswith(subjects.listener_stream("")):
        advice = "for several listeners to share a subject, store it in a stream of yours"
        raise RemitError("config", f"{name}, which is another listener's own stream, stores {subject}; {advice}")
    if not any(covers(each, subject) for each in config["subjects"]):
        advice = f'to take that part, add stream = "{name}"'
        raise RemitError("config", f"the stream {name} stores only a part of {subject}; {advice}")
    if config["retention"] == "workqueue":
        advice = f'if that is meant, add stream = "{name}"'
        raise RemitError(
            "config", f"{name} is a work queue, so Remit would remove the messages that it takes; {advice}"
        )
    return ListenerSource(name, subject, config)


async def open_source(
    streams: Streams,
    listener: str,
    source: ListenerSource,
    handle: Callable[[Delivery], Awaitable[None]],
    *,
    from_start: bool,
    replicas: int,
    lease_seconds: float,
) -> Mailbox:
    """Return the listener's mailbox, not yet started. A stream that exists gets a consumer, and no other change."""
    if source.config is None:
        # Without acknowledgements, a request on the subject still gets its own service's reply first.
        config = {"name": source.stream, "subjects": [source.subject], "retention": "interest", "no_ack": True}
        if (old := await _config_of(streams, source.stream)) is None:
            config |= {"storage": "file", "num_replicas": replicas}
            await streams.manage(f"STREAM.CREATE.{source.stream}", config)
        elif old["subjects"] != config["subjects"]:
            await streams.manage(f"STREAM.UPDATE.{source.stream}", old | config)
    name, retention = f"remit-{listener}", source.config and source.config["retention"]
    known = await streams.manage(f"CONSUMER.INFO.{source.stream}.{name}", tolerate=(NO_CONSUMER,))
    # A consumer's start cannot be changed, and a work queue allows only one.
    start = known.config.get("deliver_policy") or ("all" if from_start or retention in (None, "workqueue") else "new")
    # Its own stream may still hold messages of an earlier `subject`.
    stream, subject = source.stream, source.subject if source.config else None
    return Mailbox(
        streams, stream, name, handle, lease_seconds=lease_seconds, subject=subject, start=start, own_limit=_AT_ONCE
    )


async def is_gone(streams: Streams, source: ListenerSource) -> bool:
    """Whether the broker says that the stream does not exist."""
    try:
        return await _config_of(streams, source.stream) is None
    except RemitError:
        return False


class OutsidePublisher:
    """Publishes a message, and waits until a stream has stored it if there is one for its subject."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._confirms: TTLCache[str, bool] = TTLCache(64, _KNOWN_SECONDS)

    async def publish(self, subject: str, data: bytes, id: str, headers: dict[str, str]) -> None:
        """Raises RemitError. A stream drops a repeat of `id` within its duplicate window."""
        if not (confirms := self._confirms.get(subject)):
            config = await _storing(self._streams, subject)
            confirms = self._confirms[subject] = config is not None and not config.get("no_ack")
        if confirms:
            await self._streams.store(subject, data, id, headers)
            return
        with as_unreachable():
            await self._streams.connection.publish(subject, data, headers=headers | {"Nats-Msg-Id": id})
            await self._streams.connection.flush()


async def _storing(streams: Streams, subject: str, but: str = "") -> Json | None:
    names = [name for name in (await streams.manage("STREAM.NAMES", {"subject": subject})).streams or () if name != but]
    return await _config_of(streams, names[0]) if names else None


async def _config_of(streams: Streams, stream: str) -> Json | None:
    return (await streams.manage(f"STREAM.INFO.{stream}", tolerate=(NO_STREAM,))).config or None
