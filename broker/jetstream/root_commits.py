"""The commits of missions' root tasks, as mailboxes that all processes share."""

from collections.abc import Awaitable, Callable

from ...events.ids import ROOT, TaskId
from .. import subjects
from .mailbox import Delivery, Mailbox
from .streams import Streams

_LEASE_SECONDS = 10


async def _leave(_: Delivery) -> None:
    """The handler of a mailbox that is created and never started."""


class RootCommits(Mailbox):
    """Delivers the commits of one shard's root tasks, from the moment that its consumer was first created."""

    def __init__(self, streams: Streams, shard: int, handle: Callable[[Delivery], Awaitable[None]] = _leave) -> None:
        stream, subject = subjects.log_stream(shard), subjects.log(shard, TaskId("*", "*", ROOT))
        super().__init__(streams, stream, "schedules", handle, lease_seconds=_LEASE_SECONDS, subject=subject)
        self._config["config"]["deliver_policy"] = "new"

    async def mark(self) -> None:
        """Creates the consumer, so that no later commit is missed, whenever the mailbox is started."""
        await self._create()
