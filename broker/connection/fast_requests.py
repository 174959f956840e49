"""A faster path through nats-py for the journal's requests.

Its own path costs each request a random token, a timer and three task switches, which was a third of a worker's time.
Like `client_patches.py`, this uses nats-py's private members.
"""

import asyncio
import itertools
import time
from collections.abc import Callable, Sequence

from nats import errors
from nats.aio.client import Client

from .subscriptions import Subscription, as_unreachable

Listener = Callable[[bytes, bytes, bytes, bytes | None], None]
"""Given subject, reply subject, data and raw headers. It runs in the read loop, so it must not raise."""

ANSWER_SECONDS = 4
_SWEEP_SECONDS = 0.25
_LINGER_SECONDS = 0.005
_EARLY_BYTES = 32_768
"""So much is written without waiting for the event loop's next pass, so that the broker works meanwhile."""


class FastClient(Client):
    """The client of nats-py, with requests and subscriptions that need no task or timer of their own."""

    def __init__(self) -> None:
        super().__init__()
        self._listeners: dict[int, Listener] = {}
        self._asked: dict[bytes, tuple[asyncio.Future[bytes], float]] = {}
        self._numbers = itertools.count()
        self._answers_at = b""
        self._writes_soon = self._writes_later = self._sweeps = False

    async def listen(self, subject: str, listener: Listener) -> Subscription:
        """Subscribes a function that is called straight from the read loop. Raises RemitError "unreachable"."""
        with as_unreachable():
            opened = await self.subscribe(subject)
        sid = opened._id  # pyright: ignore[reportPrivateUsage]
        self._listeners[sid] = listener
        return Subscription(opened, lambda: self._listeners.pop(sid, None))

    async def open_fast_requests(self) -> None:
        """Subscribes to the inbox for replies. Call it once, before the first `ask`."""
        self._loop, inbox = asyncio.get_running_loop(), self.new_inbox()
        self._answers_at = inbox.encode()
        await self.listen(f"{inbox}.*", self._answered)

    def ask(
        self,
        subject: str,
        data: bytes,
        header: bytes = b"",
        *,
        after: Sequence[tuple[str, bytes, bytes]] = (),
        answer: asyncio.Future[bytes] | None = None,
    ) -> asyncio.Future[bytes]:
        """Sends a request. `header` is checked lines, or none. The reply goes to `answer`, or to a new future.

        `after` is the subject, data and header of messages that go directly before it, and get no reply.
        Without a reply the future fails with nats-py's errors, so it is for use within `broker/`.
        """
        reply, answer = b"%b.%d" % (self._answers_at, next(self._numbers)), answer or self._loop.create_future()
        frame = _frame(subject, data, header, reply)
        self._asked[reply] = (answer, time.monotonic() + ANSWER_SECONDS)
        self._queue(b"".join([*itertools.starmap(_frame, after), frame]) if after else frame)
        if not self._sweeps:
            self._sweeps = True
            self._loop.call_later(_SWEEP_SECONDS, self._sweep)
        return answer

    def tell(self, subject: str, data: bytes, reply: str = "", *, linger: bool = False) -> None:
        """Publishes, or drops the message if there is no connection. With `linger`, it waits to share a write."""
        if self.is_connected and len(data) <= self._max_payload:
            self._queue(_frame(subject, data, b"", reply.encode()), linger)

    def _queue(self, frame: bytes, linger: bool = False) -> None:
        self._pending.append(frame)
        self._pending_data_size += len(frame)
        if self._pending_data_size > _EARLY_BYTES:
            self.write_now()
        elif self._writes_soon:
            return
        elif not linger:
            self._writes_soon = True
            self._loop.call_soon(self.write_now)
        elif not self._writes_later:
            self._writes_later = True
            self._loop.call_later(_LINGER_SECONDS, self._write_lingering)

    def _write_lingering(self) -> None:
        self._writes_later = False
        self.write_now()

    def write_now(self) -> None:
        """Hands what is queued to the socket, without waiting for the event loop's next pass."""
        self._writes_soon = False
        if self._pending and self.is_connected and self._transport is not None:
            frames, self._pending, self._pending_data_size = self._pending, [], 0
            try:
                self._transport.write(b"".join(frames))
            except RuntimeError:  # The socket has closed, which the read loop is about to find.
                return

    def _answered(self, subject: bytes, reply: bytes, data: bytes, headers: bytes | None) -> None:
        if (asked := self._asked.pop(subject, None)) and not asked[0].done():
            asked[0].set_result(data) if data else asked[0].set_exception(errors.NoRespondersError())

    def _sweep(self) -> None:
        """Fails the requests that have timed out or lost their connection. One timer serves them all."""
        now = time.monotonic() if self.is_connected else float("inf")
        for reply in list(itertools.takewhile(lambda reply: self._asked[reply][1] < now, self._asked)):
            if not (answer := self._asked.pop(reply)[0]).done():
                answer.set_exception(errors.TimeoutError())
        self._sweeps = bool(self._asked)
        if self._sweeps:
            self._loop.call_later(_SWEEP_SECONDS, self._sweep)

    async def _process_msg(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        if listener := self._listeners.get(sid):
            listener(subject, reply, data, headers)
        else:
            await super()._process_msg(sid, subject, reply, data, headers)


def _frame(subject: str, data: bytes, header: bytes, reply: bytes = b"") -> bytes:
    if not header:
        return b"PUB %b %b %d\r\n%b\r\n" % (one_word(subject), reply, len(data), data)
    size = len(header) + 14
    fields = (one_word(subject), reply, size, size + len(data), header, data)
    return b"HPUB %b %b %d %d\r\nNATS/1.0\r\n%b\r\n\r\n%b\r\n" % fields


def one_word(subject: str) -> bytes:
    if (encoded := subject.encode()).split() != [encoded]:
        raise errors.BadSubjectError
    return encoded
