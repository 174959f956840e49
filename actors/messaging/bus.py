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
_decode_letter = json.Decoder(AnyCommand).decode


class CommandBus:
    def __init__(self, deployment: Deployment) -> None:
        self._streams, self._keys, self._blobs = deployment.streams, deployment.keys, deployment.blobs
        self._directory = deployment.directory

    async def send(self, mail: OutgoingCommand) -> None:
        if key := await self._keys.for_mission(mail.to.user, mail.to.mission):
            sealed = await self._blobs.seal(mail.to, key, json.encode(mail.letter), _place(mail.to, mail.id))
            subject = subjects.timer(mail.agent) if mail.due else subjects.control(mail.agent)
            if grant := self._keys.grant:
                subject = subjects.granted(mail.to.user, grant, "letter")
            await self._streams.store(
                subject, json.encode(SealedCommand(1, mail.id, mail.to, sealed, mail.due)), mail.id
            )

    async def forward(self, mail: OutgoingCommand, grant: str) -> None:
        """On a device: the letter waits for the next sync, which takes it to the worker of that grant."""
        to, grants = mail.to, await self._keys.grants(mail.to.user)
        if not (grant in grants.by_id and grants.is_live(grants.by_id[grant])):
            advice = "the device that gave it takes the mission up at its next sync"
            raise RemitError("conflict", f"the grant of mission {to.mission} has ended: {advice}")
        if len(plain := json.encode(mail.letter)) > _FORWARDED_BYTES:
            raise RemitError("too_large", f"a command for a worker's mission is at most {_FORWARDED_BYTES:,} bytes")
        if key := await self._keys.for_mission(to.user, to.mission):
            parcel = json.encode(SealedCommand(1, mail.id, to, key.seal(plain, _place(to, mail.id))))
            await grants.shelf.put(f"{OUTBOX}.{secrets.token_hex(8)}", Kept(1, CommandItem(grant, parcel)))

    async def open(self, parcel: SealedCommand) -> Command | None:
        """None if its mission has no key any more."""
        if (key := await self._keys.for_mission(parcel.to.user, parcel.to.mission)) is None:
            return None
        plain = await self._blobs.open(parcel.to, key, parcel.sealed, _place(parcel.to, parcel.id))
        try:
            return _decode_letter(plain)
        except MsgspecError:
            # Only a holder of the key can have written it.
            raise RemitError("newer_format", "a command was written by a newer Remit: upgrade this one") from None

    async def send_owed(self, task: Task, since: Task | None) -> None:
        sending = [self.send(mail) for mail in commands_to_send(task, since)]
        if (wake := work_to_send(task)) and wake != work_to_send(since):
            sending.append(self._wake(wake))
        notices = notices_to_send(task) - notices_to_send(since)
        sending += [self._streams.store(subjects.NOTICE, json.encode(notice), notice.id) for notice in notices]
        if sending:
            await (sending[0] if len(sending) == 1 else asyncio.gather(*sending))

    async def tell_holder(self, task: Task) -> None:
        """Only a hint to look now. A holder that misses it finds out when it next appends."""
        if task.lease:
            await self._streams.announce(subjects.holder(task.lease.worker), json.encode(task.id))

    async def _wake(self, wake: WorkMessage) -> None:
        user = (await self._directory.roster()).get(wake.to.user)
        queues = user and user.concurrency and not wake.calls_off
        subject = subjects.turn(wake.to.user) if queues else subjects.work(wake.agent)
        if grant := self._keys.grant:
            subject = subjects.granted(wake.to.user, grant, "work")
        await self._streams.store(subject, json.encode(wake), wake.id)


def _place(to: TaskId, id: str) -> str:
    return f"letter {to} {id}"
