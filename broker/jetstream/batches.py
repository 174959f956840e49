"""Sending the conditional appends of many tasks to one stream as an atomic batch, which the broker syncs together.

Nothing waits for company: a batch is what gathered while the write before it was under way. A batch that is refused,
or whose answer is lost, is sent again one append at a time. That is safe because each is conditional.
"""

import asyncio
import os
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct, json
from nats import errors

from ..connection.client_patches import Connection
from ..connection.fast_requests import one_word

SINCE = (2, 15)
"""Older servers have no batches, or sync each message of one."""
LARGEST_MESSAGE = 32_768
"""A larger one goes by itself: it would gain little, and hold up the others."""
_MOST_MESSAGES = 256
"""By default the server takes 1,000."""
_FEWEST_UNREPLICATED = 12
"""A stream without replicas stages each batch in files of its own, which costs about as much as this many appends."""
_ENOUGH_TO_BEGIN = 24
"""An idle stream gets so many at once. If all tasks were in one batch, process and broker would only take turns."""
_PATIENCE_SECONDS = 0.25
"""How long appends wait behind a write that is not answered."""


class _Append(NamedTuple):
    subject: str
    data: bytes
    header: bytes
    answer: asyncio.Future[Any]


class _Acknowledgement(Struct):
    seq: int = 0
    """Of the batch's last message. The others lie directly before it."""
    count: int = 0
    """Missing from a refusal, and where the server took the messages for single ones."""


_decode_acknowledgement = json.Decoder(_Acknowledgement).decode


class Batcher:
    """Gathers one process's conditional appends to a stream that allows atomic batches."""

    def __init__(self, connection: Connection, replicas: int) -> None:
        self._connection, self._loop = connection, asyncio.get_running_loop()
        self._fewest = _FEWEST_UNREPLICATED if replicas == 1 else 2
        self._gathered: list[_Append] = []
        self._under_way: asyncio.Future[Any] | None = None
        self._next_send: asyncio.Handle | None = None

    def ask(self, subject: str, data: bytes, header: bytes) -> asyncio.Future[bytes | int]:
        """As the connection's `ask`, but the answer is the message's sequence if it was stored in a batch."""
        answer = self._loop.create_future()
        one_word(subject)  # Later, its error would reach the wrong caller.
        self._gathered.append(_Append(subject, data, header, answer))
        if not self._under_way and len(self._gathered) >= _ENOUGH_TO_BEGIN:
            self._send()
        elif self._next_send is None:
            loop, send = self._loop, self._send
            self._next_send = loop.call_later(_PATIENCE_SECONDS, send) if self._under_way else loop.call_soon(send)
        return answer

    def _send(self) -> None:
        if self._next_send:
            self._next_send.cancel()
        gathered = [append for append in self._gathered if not append.answer.done()]
        self._gathered, self._next_send, self._under_way = [], None, None
        for start in range(0, len(gathered), _MOST_MESSAGES):
            self._send_together(gathered[start : start + _MOST_MESSAGES])
        self._connection.write_now()

    def _send_together(self, appends: list[_Append]) -> None:
        firsts: dict[str, _Append] = {}
        rivals = [append for append in appends if firsts.setdefault(append.subject, append) is not append]
        if len(firsts) < self._fewest or not self._connection.is_connected:
            self._send_singly(appends)
            self._under_way = appends[-1].answer
            self._under_way.add_done_callback(self._go_on)
            return
        batch, id = list(firsts.values()), os.urandom(12).hex().encode()
        messages = [
            (subject, data, b"%b\r\nNats-Batch-Id: %b\r\nNats-Batch-Sequence: %d" % (header, id, number))
            for number, (subject, data, header, _) in enumerate(batch, 1)
        ]
        subject, data, header = messages.pop()
        self._under_way = self._connection.ask(subject, data, header + b"\r\nNats-Batch-Commit: 1", after=messages)
        self._under_way.add_done_callback(partial(self._answered, batch))
        self._send_singly(rivals)

    def _send_singly(self, appends: list[_Append]) -> None:
        for subject, data, header, answer in appends:
            if answer.done():
                continue
            if self._connection.is_connected:
                self._connection.ask(subject, data, header, answer=answer)
            else:
                answer.set_exception(errors.TimeoutError())

    def _answered(self, batch: list[_Append], answer: asyncio.Future[bytes]) -> None:
        stored = _Acknowledgement() if answer.exception() else _decode_acknowledgement(answer.result())
        if stored.count == len(batch):
            for sequence, append in enumerate(batch, stored.seq - len(batch) + 1):
                if not append.answer.done():
                    append.answer.set_result(sequence)
        else:
            self._send_singly(batch)
        self._go_on(answer)

    def _go_on(self, answer: asyncio.Future[Any]) -> None:
        if answer is self._under_way:
            self._send()
