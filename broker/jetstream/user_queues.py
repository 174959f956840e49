"""One queue for each user, of which only so many messages are out at a time. Any process may be handed them."""

from collections.abc import Awaitable, Callable

from .. import subjects
from ..connection.subscriptions import BrokerMessage, Subscription
from .mailbox import Delivery
from .streams import NO_CONSUMER, Streams

_GROUP = "remit"
_AGAIN_SECONDS = 5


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
