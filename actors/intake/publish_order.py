"""Keeps a conversation's missions in the order they were published, though missions are taken in concurrently."""

import asyncio
from contextlib import suppress

from ...broker import subjects
from ...broker.jetstream.mailbox import Delivery
from ...broker.jetstream.streams import Streams
from .body import field_in

_WAIT_SECONDS = 2


async def is_next(streams: Streams, delivery: Delivery) -> bool:
    """Whether all that was published before it in its conversation has been taken in. Waits a little for that.

    A message leaves its stream once it is taken in, so only those that are being handled are read.
    """
    if b'"conversation"' not in delivery.data or (conversation := field_in(delivery.data, "conversation")) is None:
        return True
    after = awaited = 0
    while (found := await streams.next(subjects.MISSIONS, delivery.subject, after)) and found.seq < delivery.sequence:
        after = found.seq
        awaited = after if field_in(found.data, "conversation") == conversation else awaited
    with suppress(TimeoutError):
        async with asyncio.timeout(_WAIT_SECONDS):
            while awaited and await streams.at(subjects.MISSIONS, awaited):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            return True
    return False
