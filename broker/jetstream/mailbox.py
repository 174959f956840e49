"""Taking messages from a work queue, and keeping them for as long as their handler runs."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterable

import structlog

from ...base.errors import RemitError
from ..connection.subscriptions import BrokerMessage
from .stall import StallWatch, replace_leader
from .streams import NO_CONSUMER, STALE_SECONDS, Streams

log = structlog.get_logger()

_BATCH = 64
_LOOKS = 3
_YIELD_SECONDS = 0.1
_SECOND = 10**9


class Delivery:
    """One delivery of a stored message. If its handler returns without an answer, it comes again after a lease."""

    __slots__ = ("_streams", "behind", "count", "data", "headers", "reply", "sequence", "stored_at", "subject")

    def __init__(self, streams: Streams, message: BrokerMessage) -> None:
        self._streams, self.reply = streams, message.reply
        self.subject, self.data, self.headers = message.subject, message.data, message.headers or {}
        # $JS.ACK.[domain.account.]stream.consumer.count.sequence.consumer_sequence.time.pending
        tokens = message.reply.split(".")
        count, sequence, _, stored_at, behind = tokens[4:9] if len(tokens) == 9 else tokens[6:11]
        self.count, self.sequence, self.stored_at = int(count), int(sequence), int(stored_at)
        self.behind = int(behind)
        """How many new messages were left waiting behind this one."""

    async def ack(self) -> None:
        await self._streams.announce(self.reply, b"+ACK")

    async def drop(self) -> bool:
        """Acknowledges a message whose mission, task or call was not found. Returns False if it will come again.

        On a cluster that may have been a stale read, until the message is older than any stale leader's knowledge.
        """
        is_young = time.time() - self.stored_at / _SECOND < STALE_SECONDS
        if self._streams.may_be_stale and (is_young or self.count < _LOOKS):
            await self.again_in(min(self.count, 5))
            return False
        await self.ack()
        return True

    async def again_in(self, seconds: float) -> None:
        """Hands the message back, to be delivered again after that time."""
        await self._streams.announce(self.reply, b'-NAK {"delay": %d}' % (seconds * _SECOND) if seconds else b"-NAK")

    async def keep(self) -> None:
        """Renews the lease on the message."""
        await self._streams.announce(self.reply, b"+WPI")


class Mailbox:
    """A durable consumer that all processes share. Each message starts its handler at once; none waits here."""

    def __init__(
        self,
        streams: Streams,
        stream: str,
        name: str,
        handle: Callable[[Delivery], Awaitable[None]],
        *,
        lease_seconds: float,
        subject: str | None = None,
        start: str = "all",
        shared_limit: int = -1,
        own_limit: int = 256,
        yields: bool = False,
    ) -> None:
        """`shared_limit` caps the unacknowledged messages of all processes, and `own_limit` those of this one.

        With `start="new"`, it gets only what is stored after its consumer was first created.
        A mailbox that `yields` takes a message now and then, and beyond that only what the others leave waiting.
        """
        self.lease_seconds = lease_seconds
        """As the broker has it, which the process that started last decides."""
        self._streams, self._handle, self._own_limit = streams, handle, own_limit
        self._consumer, self._yields = f"{stream}.{name}", yields
        config = {"durable_name": name, "ack_policy": "explicit", "max_deliver": -1, "max_waiting": 4096}
        config |= {"ack_wait": int(lease_seconds * _SECOND), "max_ack_pending": shared_limit, "deliver_policy": start}
        self._config = {"stream_name": stream, "config": config | ({"filter_subject": subject} if subject else {})}
        self._inbox = streams.connection.new_inbox()
        self._running: dict[asyncio.Task[None], tuple[Delivery, float]] = {}
        self._has_room, self._has_work = asyncio.Event(), asyncio.Event()
        self._pull_ended = asyncio.Event()
        self._pulls = self._awaited = self._backlog = 0
        self._stalls = StallWatch()
        self._refused = False
        self._closed = False

    @property
    def handlers(self) -> Collection[asyncio.Task[None]]:
        return self._running.keys()

    async def start(self) -> None:
        await self._create()
        self._subscription = await self._streams.connection.receive(f"{self._inbox}.*", self._receive)
        self._pulling = asyncio.create_task(self._pull())
        self._keeping = asyncio.create_task(self._keep())

    async def close(self) -> None:
        """Takes nothing new. Handlers that are running go on."""
        self._closed = True
        self._pulling.cancel()
        with contextlib.suppress(Exception):
            await asyncio.wait_for(self._subscription.drain(), 1)

    async def finish(self, seconds: float) -> None:
        """Waits that long for the handlers, then cancels them."""
        if self._running:
            await asyncio.wait(self._running, timeout=seconds)
        for task in (tasks := [self._keeping, *self._running]):
            task.cancel()
        await asyncio.wait(tasks, timeout=1)

    async def _create(self) -> None:
        await self._streams.manage(f"CONSUMER.DURABLE.CREATE.{self._consumer}", self._config)

    async def _pull(self) -> None:
        checked_at = time.monotonic()
        while not self._closed:
            while len(self._running) >= self._own_limit:
                self._has_room.clear()
                await self._has_room.wait()
            answered = await self._pull_once()
            if self._yields and self._awaited <= 0 and not self._backlog:
                await asyncio.sleep(_YIELD_SECONDS)
            if self._refused or not answered or time.monotonic() - checked_at > self.lease_seconds:
                await asyncio.sleep(0.1 if self._refused else 0)
                await self._check_consumer()
                checked_at = time.monotonic()

    async def _pull_once(self) -> bool:
        # A frozen process's open pull would swallow its own redeliveries, so a pull ends well within a lease.
        seconds = min(self.lease_seconds / 3, 2.5)
        self._pulls += 1
        wanted = max(self._backlog, 1) if self._yields else _BATCH
        self._awaited = min(wanted, _BATCH, self._own_limit - len(self._running))
        self._backlog, self._refused = 0, False
        self._pull_ended.clear()
        request = b'{"batch": %d, "expires": %d}' % (self._awaited, seconds * _SECOND)
        await self._streams.announce(
            f"$JS.API.CONSUMER.MSG.NEXT.{self._consumer}", request, f"{self._inbox}.{self._pulls}"
        )
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds + 0.25):
                await self._pull_ended.wait()
        return self._pull_ended.is_set()

    async def _check_consumer(self) -> None:
        try:
            answer = await self._streams.manage(f"CONSUMER.INFO.{self._consumer}", tolerate=(NO_CONSUMER,))
            if answer.error:
                await self._create()
                return
            self.lease_seconds = answer.config["ack_wait"] / _SECOND
            if self._streams.may_be_stale and self._stalls.is_stalled(answer.delivered):
                await replace_leader(self._streams, self._consumer)
        except RemitError as error:
            log.warning("a mailbox is not available", mailbox=self._consumer, cause=error.message)
            await asyncio.sleep(1)

    async def _receive(self, message: BrokerMessage) -> None:
        if not message.reply.startswith("$JS.ACK."):
            if message.subject == f"{self._inbox}.{self._pulls}":
                self._refused = (message.headers or {}).get("Status") != "408"
                self._pull_ended.set()
            return
        self._stalls.got_message()
        delivery = Delivery(self._streams, message)
        if self._closed:
            await delivery.again_in(0)
            return
        task = asyncio.create_task(self._run(delivery))
        self._running[task] = (delivery, time.monotonic())
        task.add_done_callback(self._forget)
        self._has_work.set()
        # The broker does not count the messages that are due again, and those come in bunches.
        self._backlog = delivery.behind if delivery.count == 1 else _BATCH
        self._awaited -= 1
        if self._awaited <= 0:
            self._pull_ended.set()

    async def _run(self, delivery: Delivery) -> None:
        try:
            await self._handle(delivery)
        except RemitError as error:
            log.error("a message was not handled and will come again", mailbox=self._consumer, code=error.code)
        except Exception:
            log.exception("a message was not handled and will come again", mailbox=self._consumer)

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        self._has_room.set()

    async def _keep(self) -> None:
        while True:
            if not self._running:
                self._has_work.clear()
                await self._has_work.wait()
            await asyncio.sleep(min(self.lease_seconds / 8, 0.5))
            now = time.monotonic()
            for task, (delivery, kept_at) in list(self._running.items()):
                if now - kept_at > self.lease_seconds / 5 and task in self._running:
                    self._running[task] = (delivery, now)
                    await delivery.keep()


@contextlib.asynccontextmanager
async def started(mailboxes: Iterable[Mailbox]) -> AsyncGenerator[None]:
    """Run the mailboxes within the block. At its end, their handlers get a second to finish."""
    running: list[Mailbox] = []
    try:
        for mailbox in mailboxes:
            await mailbox.start()
            running.append(mailbox)
        yield
    finally:
        await asyncio.gather(*(mailbox.close() for mailbox in running))
        await asyncio.gather(*(mailbox.finish(1) for mailbox in running))
