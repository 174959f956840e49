"""The commits of missions' first tasks, as mailboxes that all processes share."""

from collections.abc import Awaitable, Callable

from ...events.ids import ROOT, TaskId
from .. import subjects
from .mailbox import Delivery, Mailbox
from .streams import Streams

_LEASE_SECONDS = 10


async def _leave(_: Delivery) -> None:
    """For a mailbox that is made and never started."""


class RootCommits(Mailbox):
    """Those of one shard, from the moment that its consumer was first made."""

    def __init__(self, streams: Streams, shard: int, handle: Callable[[Delivery], Awaitable[None]] = _leave) -> None:
        stream, subject = subjects.log_stream(shard), subjects.log(shard, TaskId("*", "*", ROOT))
        super().__init__(streams, stream, "schedules", handle, lease_seconds=_LEASE_SECONDS, subject=subject)
        self._config["config"]["deliver_policy"] = "new"

    async def mark(self) -> None:
        """No commit after this is missed, whenever the mailbox is started."""
        await self._create()
