"""The few JetStream operations that Remit is built on.

None gives up while the broker is away or cannot store; a caller that cannot wait sets its own time limit.
Reads go to the stream's leader, because a direct get can be stale on a cluster. Even so, a leader that was cut off
and replaced answers for some seconds more. What a read finds is true, but what it misses may exist.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime
from typing import Any, TypeVar

import structlog
from msgspec import Struct, json
from nats import errors

from ...base.errors import RemitError
from ..connection.client_patches import Connection
from .batches import LARGEST_MESSAGE, Batcher

log = structlog.get_logger()
T = TypeVar("T")

STALE_SECONDS = 30
"""A leader that has lost its majority steps down within 20."""
_LOST_RACE = (10071, 10164)
NO_STREAM, NO_CONSUMER = 10059, 10014
_NO_MESSAGE = 10037
NOT_DELETED = (10043, 10057)
_HEADROOM = 4096
"""For headers, which the server counts towards its limit and nats-py does not."""
_PAGE_OVERLAP = 10_000
"""Subjects that are emptied between two pages move the later ones forward, and those must not be missed."""


class Stored(Struct):
    """One message as JetStream returns it on request."""

    subject: str
    seq: int
    data: bytes = b""
    hdrs: bytes = b""
    time: str = ""

    @property
    def timestamp(self) -> float:
        return datetime.fromisoformat(self.time).timestamp()


class _Failure(Struct):
    code: int = 0
    err_code: int = 0
    description: str = ""


class _State(Struct, frozen=True):
    last_seq: int = 0
    messages: int = 0
    subjects: dict[str, int] = {}


class Delivered(Struct, frozen=True):
    """How far a consumer has got, as the server reports it."""

    stream_seq: int = 0
    consumer_seq: int = 0
    """How many deliveries are on record, repeated ones included."""
    last_active: str = ""
    """When the leader last handed out a message."""


class JetStreamReply(Struct):
    """The fields that Remit reads, of any JetStream reply."""

    error: _Failure | None = None
    seq: int = 0
    message: Stored | None = None
    state: _State = _State()
    config: dict[str, Any] = {}
    created: str = ""
    streams: list[str] | None = None
    total: int = 0
    """Of all pages."""
    delivered: Delivered = Delivered()
    num_pending: int = 0
    num_ack_pending: int = 0
    num_waiting: int = 0


_decode_answer = json.Decoder(JetStreamReply).decode


class Streams:
    """Writes, reads and deletes the messages of any stream, retrying while the broker is away."""

    def __init__(self, connection: Connection, batchers: dict[str, Batcher] | None = None) -> None:
        self.connection = connection
        self.batchers = batchers or {}
        """For the journal streams that take batches, by what their subjects have before the task's id."""
        self.trouble: str | None = None
        """Why the broker refused the latest write, until one succeeds."""
        self._warned_at = 0.0

    @property
    def max_message(self) -> int:
        return self.connection.max_payload - _HEADROOM

    @property
    def may_be_stale(self) -> bool:
        """Whether a read can miss a message that exists, as it can on a cluster."""
        return bool(self.connection.server_info.get("cluster"))

    async def insist(self, read: Callable[[], Awaitable[T]], found: Callable[[T], object] = bool) -> T:
        """Reads what should exist. On a cluster, its absence is believed only when no stale leader can be left."""
        for _ in range(STALE_SECONDS * 4):
            if found(value := await read()) or not self.may_be_stale:
                return value
            await asyncio.sleep(0.25)
        return await read()

    async def store(
        self, subject: str, data: bytes, id: str | None = None, headers: dict[str, str] | None = None
    ) -> None:
        """Appends a message. JetStream drops a repeat of the same `id` within the stream's duplicate window."""
        lines = [f"Nats-Msg-Id: {id}"] if id else []
        lines += [f"{name}: {value}" for name, value in headers.items()] if headers else []
        await self._write(subject, data, "\r\n".join(lines).encode())

    async def store_after(self, subject: str, data: bytes, expected: int) -> int | None:
        """Stores only if the subject's last message has the sequence `expected`, 0 for none.

        None means a conflict, possibly with an earlier try of this very write whose answer was lost.
        """
        header = b"Nats-Expected-Last-Subject-Sequence: %d" % expected
        batcher = self.batchers.get(subject.rsplit(".", 3)[0]) if len(data) <= LARGEST_MESSAGE else None
        return await self._write(subject, data, header, batcher)

    async def store_once(self, stream: str, subject: str, data: bytes) -> bytes:
        """Stores `data` unless the subject has a message already. Returns the data that it then holds."""
        while await self.store_after(subject, data, 0) is None:
            if first := await self.last(stream, subject):
                return first.data
            await asyncio.sleep(0.01)
        return data

    async def last(self, stream: str, subject: str) -> Stored | None:
        return await self._get(stream, {"last_by_subj": subject})

    async def at(self, stream: str, sequence: int) -> Stored | None:
        return await self._get(stream, {"seq": sequence})

    async def next(self, stream: str, subject: str, after: int) -> Stored | None:
        return await self._get(stream, {"seq": after + 1, "next_by_subj": subject})

    async def scan(self, stream: str, subject: str) -> AsyncIterator[Stored]:
        """Yields the messages on these subjects. Each costs a request, so use it only for small sets."""
        after = 0
        while found := await self.next(stream, subject, after):
            after = found.seq
            yield found

    async def subjects(self, stream: str, pattern: str) -> list[str]:
        """Lists the matching subjects that hold messages. The broker gives 100,000 at a time."""
        found, offset = dict[str, int](), 0
        while True:
            page = await self.manage(f"STREAM.INFO.{stream}", {"subjects_filter": pattern, "offset": offset})
            found |= page.state.subjects
            if not page.state.subjects or offset + len(page.state.subjects) >= page.total:
                return list(found)
            offset += max(len(page.state.subjects) - _PAGE_OVERLAP, 1)

    async def delete_before(self, stream: str, subject: str, sequence: int, *, erase: bool = False) -> None:
        """Deletes the subject's messages below `sequence`, oldest first. `erase` overwrites them on disk."""
        refused = 0
        while (first := await self.next(stream, subject, 0)) and first.seq < sequence:
            # The server has one code for "already gone" and "could not".
            if first.seq == refused:
                raise RemitError("broker", f"the broker did not delete message {first.seq} of {stream}")
            request = {"seq": first.seq, "no_erase": not erase}
            if (await self.manage(f"STREAM.MSG.DELETE.{stream}", request, tolerate=NOT_DELETED)).error:
                refused = first.seq

    async def last_sequence(self, stream: str) -> int:
        return (await self.manage(f"STREAM.INFO.{stream}")).state.last_seq

    async def manage(self, operation: str, request: object = None, *, tolerate: tuple[int, ...] = ()) -> JetStreamReply:
        """Calls the JetStream API. Errors with a code in `tolerate` are returned, and others raised."""
        data = b"" if request is None else json.encode(request)
        while True:
            answer = await self._request(f"$JS.API.{operation}", data, b"")
            if (error := answer.error) is None or error.err_code in tolerate:
                return answer
            if error.code != 503:
                raise RemitError("broker", f"the broker refused {operation}: {error.description}")
            await self._pause(error.description)

    async def announce(self, subject: str, data: bytes, reply: str = "") -> None:
        """Publishes without waiting for an acknowledgement, so the message may be lost."""
        self.connection.tell(subject, data, reply)

    async def _get(self, stream: str, request: object) -> Stored | None:
        return (await self.manage(f"STREAM.MSG.GET.{stream}", request, tolerate=(_NO_MESSAGE,))).message

    async def _write(self, subject: str, data: bytes, header: bytes, batcher: Batcher | None = None) -> int | None:
        if len(data) > self.max_message:
            raise RemitError("too_large", f"{len(data)} bytes exceed the broker's limit of {self.max_message}")
        while True:
            answer = await self._request(subject, data, header, batcher)
            if answer.error is None:
                self.trouble = None
                return answer.seq
            if answer.error.err_code in _LOST_RACE:
                return None
            # What the broker refuses would take every batch that it joins down with it.
            self.trouble, batcher = answer.error.description, None
            await self._pause(self.trouble)

    async def _request(
        self, subject: str, data: bytes, header: bytes, batcher: Batcher | None = None
    ) -> JetStreamReply:
        while True:
            if self.connection.is_connected:
                try:
                    answer = await (batcher or self.connection).ask(subject, data, header)
                    return JetStreamReply(seq=answer) if isinstance(answer, int) else _decode_answer(answer)
                except (errors.TimeoutError, errors.NoRespondersError) as error:
                    await self._pause(type(error).__name__)
            elif self.connection.is_closed:
                raise RemitError("unreachable", "the connection to the broker is closed")
            else:
                await asyncio.sleep(0.05)

    async def _pause(self, cause: str) -> None:
        if time.monotonic() - self._warned_at > 10:
            self._warned_at = time.monotonic()
            log.warning("waiting for the broker", cause=cause)
        await asyncio.sleep(0.2)
