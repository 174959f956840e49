"""Sealing letters into mailboxes, and opening them again."""

import asyncio
import secrets

from msgspec import MsgspecError, json

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...events.crypto.sealing import Sealed
from ...events.ids import TaskId
from ...events.task import Task
from ...events.values import Value
from ..sync.items import OUTBOX, CommandItem, Kept
from .commands import AnyCommand, Command
from .outbox import OutgoingCommand, WorkMessage, commands_to_send, notices_to_send, work_to_send


class SealedCommand(Value):
    """A letter as it is stored."""

    v: int
    id: str
    to: TaskId
    sealed: Sealed
    due: int = 0


_FORWARDED_BYTES = 200_000
_decode_command = json.Decoder(AnyCommand).decode


class CommandBus:
    def __init__(self, deployment: Deployment) -> None:
        self._streams, self._keys, self._blobs = deployment.streams, deployment.keys, deployment.blobs
        self._directory = deployment.directory

    async def send(self, outgoing: OutgoingCommand) -> None:
        if key := await self._keys.for_mission(outgoing.to.user, outgoing.to.mission):
            sealed = await self._blobs.seal(
                outgoing.to, key, json.encode(outgoing.command), _place(outgoing.to, outgoing.id)
            )
            subject = subjects.timer(outgoing.agent) if outgoing.due else subjects.control(outgoing.agent)
            if grant := self._keys.grant:
                subject = subjects.granted(outgoing.to.user, grant, "letter")
            await self._streams.store(
                subject, json.encode(SealedCommand(1, outgoing.id, outgoing.to, sealed, outgoing.due)), outgoing.id
            )

    async def forward(self, outgoing: OutgoingCommand, grant: str) -> None:
        """On a device: the letter waits for the next sync, which takes it to the worker of that grant."""
        to, grants = outgoing.to, await self._keys.grants(outgoing.to.user)
        if not (grant in grants.by_id and grants.is_live(grants.by_id[grant])):
            advice = "the device that gave it takes the mission up at its next sync"
            raise RemitError("conflict", f"the grant of mission {to.mission} has ended: {advice}")
        if len(plain := json.encode(outgoing.command)) > _FORWARDED_BYTES:
            raise RemitError("too_large", f"a command for a worker's mission is at most {_FORWARDED_BYTES:,} bytes")
        if key := await self._keys.for_mission(to.user, to.mission):
            parcel = json.encode(SealedCommand(1, outgoing.id, to, key.seal(plain, _place(to, outgoing.id))))
            await grants.sync_store.put(f"{OUTBOX}.{secrets.token_hex(8)}", Kept(1, CommandItem(grant, parcel)))

    async def open(self, parcel: SealedCommand) -> Command | None:
        """None if its mission has no key any more."""
        if (key := await self._keys.for_mission(parcel.to.user, parcel.to.mission)) is None:
            return None
        plain = await self._blobs.open(parcel.to, key, parcel.sealed, _place(parcel.to, parcel.id))
        try:
            return _decode_command(plain)
        except MsgspecError:
            # Only a holder of the key can have written it.
            raise RemitError("newer_format", "a command was written by a newer Remit: upgrade this one") from None

    async def send_outbox(self, task: Task, since: Task | None) -> None:
        sending = [self.send(outgoing) for outgoing in commands_to_send(task, since)]
        if (work_message := work_to_send(task)) and work_message != work_to_send(since):
            sending.append(self._work_message(work_message))
        notices = notices_to_send(task) - notices_to_send(since)
        sending += [self._streams.store(subjects.NOTICE, json.encode(notice), notice.id) for notice in notices]
        if sending:
            await (sending[0] if len(sending) == 1 else asyncio.gather(*sending))

    async def tell_runner(self, task: Task) -> None:
        """Only a hint to look now. A holder that misses it finds out when it next appends."""
        if task.lease:
            await self._streams.announce(subjects.runner(task.lease.worker), json.encode(task.id))

    async def _work_message(self, work_message: WorkMessage) -> None:
        user = (await self._directory.roster()).get(work_message.to.user)
        queues = user and user.concurrency and not work_message.calls_off
        subject = subjects.user_queue(work_message.to.user) if queues else subjects.work(work_message.agent)
        if grant := self._keys.grant:
            subject = subjects.granted(work_message.to.user, grant, "work")
        await self._streams.store(subject, json.encode(work_message), work_message.id)


def _place(to: TaskId, id: str) -> str:
    return f"letter {to} {id}"
