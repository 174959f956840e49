"""One queue for each user, of which only so many messages are out at a time. Any process may be handed them."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress

from .. import subjects
from ..connection.subscriptions import BrokerMessage, Subscription
from .mailbox import Delivery
from .stall import StallWatch, replace_leader
from .streams import NO_CONSUMER, Streams

_GROUP = "remit"
_AGAIN_SECONDS = 5
LOOK_SECONDS = _AGAIN_SECONDS + 1
"""Between two looks at a queue, a stalled leader has tried again."""
_WATCHED_AT_ONCE = 64
_LOOKS = 6


async def open_queue(streams: Streams, user: str, at_once: int) -> None:
    """Creates or updates the user's queue, of which `at_once` messages may be unacknowledged; -1 is no limit."""
    # Pushed to one shared subject, so that a thousand users cost no process a thousand pulls.
    config = {"durable_name": user, "filter_subject": subjects.user_queue(user), "ack_policy": "explicit"}
    config |= {"deliver_subject": subjects.USER_QUEUE_DELIVERY, "deliver_group": _GROUP}
    config |= {"max_ack_pending": at_once, "max_deliver": -1, "ack_wait": _AGAIN_SECONDS * 10**9}
    request = {"stream_name": subjects.USER_QUEUES, "config": config}
    await streams.manage(f"CONSUMER.DURABLE.CREATE.{subjects.USER_QUEUES}.{user}", request)


async def queue_length(streams: Streams, user: str) -> int:
    """Counts the user's messages that wait, and those that are delivered and not yet acknowledged."""
    info = await streams.manage(f"CONSUMER.INFO.{subjects.USER_QUEUES}.{user}", tolerate=(NO_CONSUMER,))
    return info.num_pending + info.num_ack_pending


async def subscribe_to_user_queues(streams: Streams, take: Callable[[Delivery], Awaitable[None]]) -> Subscription:
    async def receive(message: BrokerMessage) -> None:
        await take(Delivery(streams, message))

    return await streams.connection.receive(subjects.USER_QUEUE_DELIVERY, receive, group=_GROUP)


class UserQueueWatch:
    """Finds the users' queues that stall on a cluster, and gives each a new leader.

    A working queue delivers its unacknowledged messages again and again. So it looks only at queues that hold messages
    and have lately delivered none to this process, and at a few of those at a time, however many users there are.
    """

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._heard: set[str] = set()
        self._watched: dict[str, StallWatch] = {}
        self._looks = 0

    def heard_from(self, user: str) -> None:
        self._heard.add(user)
        self._watched.pop(user, None)

    async def look(self) -> None:
        """Call it every `LOOK_SECONDS`. Raises RemitError."""
        if not self._streams.may_be_stale:
            return
        if self._looks % _LOOKS == 0:
            holding = await self._streams.subjects(subjects.USER_QUEUES, subjects.user_queue("*"))
            silent = [*{subject.rpartition(".")[2] for subject in holding} - self._heard]
            chosen = random.sample(silent, min(len(silent), _WATCHED_AT_ONCE))
            self._watched, self._heard = {user: StallWatch() for user in chosen}, set()
        self._looks += 1
        await asyncio.gather(*(self._look_at(user, watch) for user, watch in self._watched.items()))

    async def _look_at(self, user: str, watch: StallWatch) -> None:
        consumer = f"{subjects.USER_QUEUES}.{user}"
        # A queue without a leader does not answer, and must not hold up the looks at the others.
        with suppress(TimeoutError):
            async with asyncio.timeout(LOOK_SECONDS):
                info = await self._streams.manage(f"CONSUMER.INFO.{consumer}", tolerate=(NO_CONSUMER,))
            if not info.error and watch.is_stalled(info.delivered):
                await replace_leader(self._streams, consumer)
