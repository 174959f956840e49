"""Sends commands and work messages to their mailboxes, and opens sealed commands again."""

import asyncio

from cachetools import LRUCache
from msgspec import MsgspecError, json

from ...base.customers import service_of
from ...base.errors import RemitError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...events.crypto.sealing import Sealed
from ...events.ids import TaskId
from ...events.task import Task
from ...events.values import Value
from .commands import AnyCommand, Command
from .outbox import OutgoingCommand, WorkMessage, commands_to_send, notice_of, waiting_items, work_to_send

_REMEMBERED_NOTICES = 10_000
_FEW_NOTICES = 4


class SealedCommand(Value):
    """A command as it is stored in a mailbox, sealed with its mission's key."""

    v: int
    id: str
    to: TaskId
    sealed: Sealed
    due: int = 0


_decode_command = json.Decoder(AnyCommand).decode


class CommandBus:
    """Stores a task's outgoing messages on the broker, each on the subject that its receiver reads."""

    def __init__(self, deployment: Deployment) -> None:
        self._streams, self._keys, self._blobs = deployment.streams, deployment.keys, deployment.blobs
        self._directory = deployment.directory
        self._noticed: LRUCache[tuple[TaskId, int], set[str]] = LRUCache(_REMEMBERED_NOTICES, getsizeof=len)
        """By task and retry, the items whose notices this process has stored. Else each decision repeats them all."""

    async def send(self, outgoing: OutgoingCommand) -> None:
        """Seal the command and store it in its mailbox. It is dropped if its mission has no key any more."""
        if key := await self._keys.for_mission(outgoing.to.user, outgoing.to.mission):
            sealed = await self._blobs.seal(
                outgoing.to, key, json.encode(outgoing.command), place_of_command(outgoing.to, outgoing.id)
            )
            subject = subjects.timer(outgoing.agent) if outgoing.due else subjects.control(outgoing.agent)
            if grant := self._keys.grant:
                subject = subjects.granted(outgoing.to.user, grant, "letter")
            await self._streams.store(
                subject, json.encode(SealedCommand(1, outgoing.id, outgoing.to, sealed, outgoing.due)), outgoing.id
            )

    async def open(self, stored: SealedCommand) -> Command | None:
        """Unseal a command. Returns None if its mission has no key any more."""
        if (key := await self._keys.for_mission(stored.to.user, stored.to.mission)) is None:
            return None
        plain = await self._blobs.open(stored.to, key, stored.sealed, place_of_command(stored.to, stored.id))
        try:
            return _decode_command(plain)
        except MsgspecError:
            # Only someone with the key can have written it.
            raise RemitError("newer_format", "a command was written by a newer Remit: upgrade this one") from None

    async def send_outbox(self, task: Task, since: Task | None) -> None:
        """Send the task's commands, work message and notices, except those that it already had in the state `since`."""
        sending = [self.send(outgoing) for outgoing in commands_to_send(task, since)]
        if (work_message := work_to_send(task)) and work_message != work_to_send(since):
            sending.append(self._send_work(work_message))
        new = waiting = waiting_items(task)
        noticed = self._noticed.get((task.id, task.retries), set[str]()) if waiting else waiting
        if waiting:
            new = waiting - noticed - waiting_items(since if since and since.retries == task.retries else None)
        notices = [notice_of(task, item) for item in new]
        sending += [self._streams.store(subjects.NOTICE, json.encode(notice), notice.id) for notice in notices]
        if sending:
            await (sending[0] if len(sending) == 1 else asyncio.gather(*sending))
        if new and _FEW_NOTICES < len(noticed := noticed | new) <= _REMEMBERED_NOTICES:
            self._noticed[task.id, task.retries] = noticed

    async def tell_runner(self, task: Task) -> None:
        """Hint to the task's runner that it has a new commit.

        A runner that misses this finds out when it next appends.
        """
        if task.lease:
            await self._streams.announce(subjects.runner(task.lease.worker), json.encode(task.id))

    async def _send_work(self, work_message: WorkMessage) -> None:
        user = (await self._directory.roster()).get(work_message.to.user)
        queues = user and user.concurrency and not work_message.calls_off
        owner = service_of(work_message.to.user) or work_message.to.user  # Customers wait in their service's queue.
        subject = subjects.user_queue(owner) if queues else subjects.work(work_message.agent)
        if grant := self._keys.grant:
            subject = subjects.granted(work_message.to.user, grant, "work")
        await self._streams.store(subject, json.encode(work_message), work_message.id)


def place_of_command(to: TaskId, id: str) -> str:
    """Return the context that a command is sealed under. Its wording is a stored format."""
    return f"letter {to} {id}"
