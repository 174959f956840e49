"""The commits of missions' root tasks, as mailboxes that all processes share."""

from collections.abc import Awaitable, Callable

from ...events.ids import ROOT, TaskId
from .. import subjects
from .mailbox import Delivery, Mailbox
from .streams import NO_CONSUMER, Streams

_LEASE_SECONDS = 10


async def _leave(_: Delivery) -> None:
    """The handler of a mailbox that is created and never started."""


class RootCommits(Mailbox):
    """Delivers the commits of one shard's root tasks, from the moment that its consumer was first created."""

    def __init__(
        self,
        streams: Streams,
        shard: int,
        name: str,
        handle: Callable[[Delivery], Awaitable[None]] = _leave,
        user: str = "*",
    ) -> None:
        stream, subject = subjects.log_stream(shard), subjects.log(shard, TaskId(user, "*", ROOT))
        super().__init__(streams, stream, name, handle, lease_seconds=_LEASE_SECONDS, subject=subject, start="new")

    async def mark(self) -> None:
        """Creates the consumer, so that no later commit is missed, whenever the mailbox is started."""
        await self._create()

    async def remove(self) -> None:
        """Deletes the consumer, if there is one."""
        await self._streams.manage(f"CONSUMER.DELETE.{self._consumer}", tolerate=(NO_CONSUMER,))


def ended_by(commit: Delivery) -> TaskId | None:
    """The mission that this commit of a root task ends, if it does."""
    return subjects.task_in(commit.subject) if b'"task_ended/' in commit.data else None
