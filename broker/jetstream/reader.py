"""Reading one stream in order, in batches.

The reader's own position is the only state that counts. Its consumer is disposable: at any doubt, it is replaced
by one that starts after that position.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Self

import structlog
from msgspec import Struct, json
from nats import errors

from ...base.errors import RemitError
from .. import subjects
from .streams import NO_CONSUMER, Streams

log = structlog.get_logger()

BATCH_MESSAGES = 512
BATCH_BYTES = 1 << 20
_SECOND = 10**9
_HEARTBEAT_SECONDS = 2
_IDLE_HEARTBEAT_SECONDS = 8
"""While nobody waits, a lost consumer may go unnoticed for longer. Heartbeats are much of an idle broker's work."""
_PULL_SECONDS = 20
_ABANDONED_SECONDS = 30
"""After this, the server removes the consumer of a reader that was killed."""
_TIMEOUT_SECONDS = 0.3
_GATHER_SECONDS = 0.2
"""While nobody waits, messages are left to gather this long. One at a time, they cost both ends twice as much."""
_CLOSE_SECONDS = 1


class StreamMessage(Struct, frozen=True, gc=False):
    """A message read from a stream, with its sequence number there."""

    subject: str
    seq: int
    time: int
    """When the broker stored it, in microseconds."""
    data: bytes


class Batch(Struct, frozen=True):
    """Every message of a stream with `after` < sequence <= `through`."""

    after: int
    through: int
    messages: list[StreamMessage]


class StreamReader:
    """Collects a stream's messages until they are taken, and stops reading while it is `full`."""

    def __init__(
        self,
        streams: Streams,
        source: int | tuple[str, str],
        after: int,
        on_message: Callable[["StreamReader", StreamMessage], None],
    ) -> None:
        """`source` is a journal's shard, or a stream and the subjects wanted from it."""
        self._is_filtered = not isinstance(source, int)
        self.stream, self._filter = (
            (subjects.log_stream(source), subjects.all_logs(source)) if isinstance(source, int) else source
        )
        self.taken = self.position = after
        self._streams = streams
        self._on_message = on_message
        self._messages: list[StreamMessage] = []
        self._bytes = 0
        self._waiters: dict[asyncio.Future[None], int] = {}
        self._changed = asyncio.Event()
        self._consumer = ""
        self._trusted = self._heard = False
        self._delivered = self._requested = self._hurries = 0
        self._pending = 0
        """How many more the broker held at the last delivery."""

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *_: object) -> None:
        await stop(self._task)
        if self._streams.connection.is_connected:
            with suppress(TimeoutError, RemitError, errors.Error):
                await asyncio.wait_for(self._delete_consumer(), _CLOSE_SECONDS)

    @property
    def full(self) -> bool:
        return len(self._messages) >= BATCH_MESSAGES or self._bytes >= BATCH_BYTES

    @contextmanager
    def hurried(self) -> Iterator[None]:
        """Turns batching off: within this block each message arrives as soon as it is stored."""
        self._hurries += 1
        if self._hurries == 1:
            self._changed.set()
        try:
            yield
        finally:
            self._hurries -= 1

    def take(self) -> Batch:
        if self.full:
            self._changed.set()
        batch = Batch(self.taken, self.position, self._messages)
        self.taken, self._messages, self._bytes = self.position, [], 0
        return batch

    def seek(self, after: int) -> None:
        """Drops what was not taken, and goes on after another sequence."""
        self.taken = self.position = after
        self._messages, self._bytes = [], 0
        self._abandon_consumer()

    async def catch_up(self) -> None:
        """Returns once all that was stored before the call has arrived. Someone must `take` meanwhile."""
        last = await self._last_sequence()
        if self.position < last:
            if not self._waiters:
                self._changed.set()
            arrived = asyncio.get_running_loop().create_future()
            self._waiters[arrived] = last
            try:
                await arrived
            finally:
                del self._waiters[arrived]

    async def _last_sequence(self) -> int:
        if not self._is_filtered:
            return await self._streams.last_sequence(self.stream)
        last = await self._streams.last(self.stream, self._filter)
        return last.seq if last else 0

    async def _run(self) -> None:
        while True:
            try:
                async with self._fresh_consumer() as inbox:
                    await self._read(inbox)
            except (RemitError, errors.Error) as error:
                cause = error.message if isinstance(error, RemitError) else type(error).__name__
                log.warning("cannot read the journal", stream=self.stream, cause=cause)
                for arrived in self._waiters:
                    if not arrived.done():
                        arrived.set_exception(RemitError("broker", f"cannot read the journal: {cause}"))
                await asyncio.sleep(_HEARTBEAT_SECONDS)

    @asynccontextmanager
    async def _fresh_consumer(self) -> AsyncIterator[str]:
        await self._delete_consumer()
        connection = self._streams.connection
        name = self._consumer = f"feed-{os.urandom(8).hex()}"
        self._trusted, self._delivered, self._requested = True, 0, 0
        config = {
            "name": name,
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": self.position + 1,
            "ack_policy": "none",
            "inactive_threshold": _ABANDONED_SECONDS * _SECOND,
            "mem_storage": True,
            "num_replicas": 1,
        } | ({"filter_subject": self._filter} if self._is_filtered else {})
        await self._streams.manage(
            f"CONSUMER.CREATE.{self.stream}.{name}", {"stream_name": self.stream, "config": config}
        )

        def receive(subject: bytes, reply: bytes, data: bytes, headers: bytes | None) -> None:
            if self._trusted and self._consumer == name:
                self._heard = True
                if reply.startswith(b"$JS.ACK."):
                    self._receive(subject, reply, data)
                else:
                    self._receive_status(headers or b"")

        subscription = await connection.listen(connection.new_inbox(), receive)
        try:
            yield subscription.subject
        finally:
            self._trusted = False
            await subscription.unsubscribe()

    async def _delete_consumer(self) -> None:
        if self._consumer:
            await self._streams.manage(f"CONSUMER.DELETE.{self.stream}.{self._consumer}", tolerate=(NO_CONSUMER,))
            self._consumer = ""

    async def _read(self, inbox: str) -> None:
        seen = self.position
        while self._trusted:
            self._changed.clear()
            if not self._requested and not self.full:
                if self._waiters or self._hurries:
                    self._pull(inbox, BATCH_MESSAGES - len(self._messages), waits=True)
                elif self.position == seen:
                    self._pull(inbox, 1, waits=True)
                else:
                    if not self._pending:
                        await self._changed_within(_GATHER_SECONDS)
                        self._changed.clear()
                    seen = self.position
                    self._pull(inbox, BATCH_MESSAGES - len(self._messages), waits=False)
            awaited, before, self._heard = bool(self._waiters), self.position, False
            if self._trusted and not await self._changed_within(
                _TIMEOUT_SECONDS if awaited else self._heartbeat_seconds * 1.5
            ):
                if self._requested and awaited and self.position == before:
                    await self._explain_silence()
                elif self._requested and not self._heard:
                    self._abandon_consumer()

    @property
    def _heartbeat_seconds(self) -> int:
        return _HEARTBEAT_SECONDS if self._waiters or self._hurries else _IDLE_HEARTBEAT_SECONDS

    async def _changed_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
        return self._changed.is_set()

    def _pull(self, inbox: str, batch: int, *, waits: bool) -> None:
        connection = self._streams.connection
        pull = {"batch": batch, "max_bytes": max(BATCH_BYTES, 2 * connection.max_payload), "expires": _SECOND // 200}
        if waits:
            pull |= {"expires": _PULL_SECONDS * _SECOND, "idle_heartbeat": self._heartbeat_seconds * _SECOND}
        self._requested = batch
        connection.tell(f"$JS.API.CONSUMER.MSG.NEXT.{self.stream}.{self._consumer}", json.encode(pull), inbox)

    async def _explain_silence(self) -> None:
        """Finds out why nothing arrives: the consumer is gone, or the awaited messages were deleted."""
        before, waiting = self.position, list(self._waiters)
        last = await self._last_sequence()
        following = await self._streams.insist(
            lambda: self._streams.next(self.stream, self._filter, before), lambda found: found or last <= before
        )
        if self.position != before:
            return
        if following:
            self._abandon_consumer()
        else:
            self.position = max(before, last)
            _release(waiting)

    def _receive(self, subject: bytes, reply: bytes, data: bytes) -> None:
        tokens = reply.split(b".")
        # With a domain and an account, the same fields stand two places further on.
        seq, count, time, self._pending = map(int, tokens[5:9] if len(tokens) == 9 else tokens[7:11])
        if count != self._delivered + 1:
            self._abandon_consumer()
            return
        self._delivered = count
        self._requested = max(self._requested - 1, 0)
        if not self._requested:
            self._changed.set()
        if seq > self.position:
            delivery = StreamMessage(subject.decode(errors="replace"), seq, time // 1000, data)
            self._messages.append(delivery)
            self._bytes += len(data)
            self.position = seq
            self._on_message(self, delivery)
            if self._waiters:
                _release([arrived for arrived, last in self._waiters.items() if last <= seq])

    def _receive_status(self, headers: bytes) -> None:
        status = headers[9:12]  # After "NATS/1.0 ".
        if status == b"100":
            if b"Nats-Last-Consumer:" in headers and b"Nats-Last-Consumer: %d\r" % self._delivered not in headers:
                self._abandon_consumer()
        elif status == b"408" or (status == b"409" and b"Nats-Pending-Messages" in headers):
            self._requested = 0  # The pull ran out of time or bytes.
            self._changed.set()
        else:
            self._abandon_consumer()

    def _abandon_consumer(self) -> None:
        self._trusted = False
        self._changed.set()


async def stop(task: asyncio.Task[None]) -> None:
    """Cancels a task and waits until it has ended."""
    # On Python 3.11, `wait_for` swallows a cancellation that comes together with its result.
    while task.cancel():
        await asyncio.wait([task], timeout=0.05)


def _release(waiters: list[asyncio.Future[None]]) -> None:
    for arrived in waiters:
        if not arrived.done():
            arrived.set_result(None)
