"""One queue for each user, of which only so many messages are out at a time. Any process may be handed them."""

from collections.abc import Awaitable, Callable

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from .. import subjects
from .mailbox import Delivery
from .streams import NO_CONSUMER, Streams

_GROUP = "remit"
_AGAIN_SECONDS = 5


async def open_queue(streams: Streams, user: str, at_once: int) -> None:
    # Pushed to one shared subject, so that a thousand users cost no process a thousand pulls.
    config = {"durable_name": user, "filter_subject": subjects.turn(user), "ack_policy": "explicit"}
    config |= {"deliver_subject": subjects.TURN_DELIVERY, "deliver_group": _GROUP}
    config |= {"max_ack_pending": at_once, "max_deliver": -1, "ack_wait": _AGAIN_SECONDS * 10**9}
    request = {"stream_name": subjects.TURNS, "config": config}
    await streams.manage(f"CONSUMER.DURABLE.CREATE.{subjects.TURNS}.{user}", request)


async def queue_length(streams: Streams, user: str) -> int:
    """Those that wait and those that are out."""
    info = await streams.manage(f"CONSUMER.INFO.{subjects.TURNS}.{user}", tolerate=(NO_CONSUMER,))
    return info.num_pending + info.num_ack_pending


async def subscribe_to_turns(streams: Streams, take: Callable[[Delivery], Awaitable[None]]) -> Subscription:
    async def receive(message: Msg) -> None:
        await take(Delivery(streams, message))

    return await streams.connection.subscribe(subjects.TURN_DELIVERY, _GROUP, receive)
