"""A device's side: getting the user's key, and syncing with the server, which it does not trust."""

import base64
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from msgspec import convert, json, to_builtins
from msgspec.structs import replace

from ...base.errors import RemitError
from ...base.json import Json
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.sync.grants import Held
from ...broker.sync.sync_state import PROGRESS, KnownDevice, Refusal, SyncStore
from ...events import edits
from ...events.crypto.grants import Ending, EndingItem, Grant
from ...events.crypto.identity import Person, key_of_code, new_code
from ...events.crypto.sealing import Key, Sealed
from ...events.ids import SYSTEM, TaskId
from ...events.values import Value
from ..grants.forwarding import OUTBOX, ForwardedCommand, forward
from ..grants.items import LentItem, OfferItem
from ..grants.key_wrapping import opening_items
from ..grants.missions import is_spent
from ..grants.receiving import take_order
from ..messaging.commands import Tick
from ..messaging.outbox import OutgoingCommand
from . import items as i
from . import remote_erasure
from .changes import ChangeReader
from .receiver import SyncReceiver
from .server import Welcome, epoch_of

_KEYS_AT_ONCE = 200
_TAKEOVER_TRIES = 4
_BESIDE_CHANGES = (i.WriterItem, i.BlobPartItem, i.DefinitionItem, i.ServedDefinitionItem, OfferItem, LentItem)


class RemoteServer(Protocol):
    """The API, as the user."""

    user: str

    async def request(self, verb: str, /, **fields: Any) -> Json: ...

    async def document(self, verb: str, **fields: Any) -> bytes: ...


class SyncProgress(Value):
    """How far a device has sent and received, so that its next sync goes on from there."""

    v: int
    epochs: tuple[str, ...] = ()
    sent: i.Cursor = {}
    received: i.Cursor = {}
    is_whole: bool = False
    """Whether it has once read all that the server holds, its own writes included."""


@dataclass
class SyncOutcome:
    """What one sync sent, received and was refused, for the user to see."""

    sent: int = 0
    received: int = 0
    restamped: int = 0
    refused: list[Refusal] = field(default_factory=list[Refusal])
    is_erased: bool = False


class Device:
    """A deployment that holds a zero-knowledge user's key. It pairs other devices, and syncs with the server."""

    def __init__(self, deployment: Deployment, server: RemoteServer, person: Person, name: str) -> None:
        self.deployment, self.server, self.person = deployment, server, person
        self._voucher = i.Voucher(name, deployment.manifest.roots)
        self._sync_store = SyncStore(deployment.streams, person.user)
        self._stamp = 0

    @classmethod
    async def open(cls, deployment: Deployment, server: RemoteServer, name: str) -> Self:
        if not await SyncStore(deployment.streams, server.user).is_device():
            raise RemitError("not_found", f"this device no longer holds the key of {server.user}")
        return cls(deployment, server, Person(server.user, await deployment.keys.require_user(server.user)), name)

    @classmethod
    async def first(cls, deployment: Deployment, server: RemoteServer, name: str) -> tuple[Self, str]:
        """Make the user's key on their first device. Returns the device and the recovery code."""
        await _require_unused(deployment, server.user)
        person, code = Person(server.user, Key.generate()), new_code()
        recovery = person.state(_spare(person, code, is_recovery=True))
        await server.request("device_enrol", identity=_packed(person.identity), statement=_packed(recovery))
        return await cls(deployment, server, person, name)._settle(), code

    @classmethod
    async def join(
        cls, deployment: Deployment, server: RemoteServer, name: str, code: str, *, is_recovery: bool
    ) -> Self:
        if not await SyncStore(deployment.streams, server.user).is_device():
            await _require_unused(deployment, server.user)
        opener = key_of_code(code)
        sealed = convert(await server.request("device_claim", key=opener.id, recovery=is_recovery), Sealed)
        person = Person(server.user, opener.unwrap(sealed, i.place_of_spare(server.user)))
        return await cls(deployment, server, person, name)._settle()

    async def _settle(self) -> Self:
        if not await self.deployment.keys.settle_user(self.person.user, self.person.key):
            raise _in_use(self.person.user)
        await self._sync_store.put_once(PROGRESS, SyncProgress(1))
        return self

    async def pair(self) -> str:
        """Return a code with which the next device can join."""
        await self._greet()
        await self._order("device_pair", _spare(self.person, code := new_code(), is_recovery=False))
        return code

    async def unpair(self, device: str) -> None:
        await self._greet()
        await self._order("device_unpair", i.Unpairing(device))

    async def erase_user(self) -> None:
        """Erase the user on the server and here. The other devices follow."""
        if (await self._greet()).erasure is None:
            await self._order("device_erase", i.Erasure("user"))
        await remote_erasure.erase_user(self.deployment, self.person.user)

    async def sync(self) -> SyncOutcome:
        person, outcome, welcome = self.person, SyncOutcome(), await self._greet()
        if welcome.erasure and welcome.erasure.read(i.Erasure, person.user, person.identity.signing).of == "user":
            await remote_erasure.erase_user(self.deployment, person.user)
            return SyncOutcome(is_erased=True)
        vouchers = self._vouchers_in(welcome)
        await self._sync_store.note_devices([KnownDevice(1, each.name, each.roots) for each in vouchers])
        epochs = (welcome.epoch, await epoch_of(self.deployment))
        progress = await self._sync_store.get(PROGRESS, SyncProgress)
        if progress is None or progress.epochs != epochs:
            progress = SyncProgress(1, epochs)
        progress = await self._receive(progress, outcome)
        grants = await self.deployment.keys.grants(person.user)
        own = [each for each in list(grants.by_id.values()) if each.device == self.deployment.id]
        own = [each for each in own if not await grants.is_settled(each)]
        for grant in own:
            if grant.is_expired or (
                grant.mission and await is_spent(self.deployment, TaskId(person.user, grant.mission))
            ):
                await self.end_grant(grant.id)
        # Asked before sending, so that a worker never starts before the commit that hands it the mission.
        ready = [each for each in own if await self._sync_store.get(f"grant.{each.id}.unsent", Held)]
        progress = await self._send(progress, welcome.now, outcome)
        for grant in ready:
            await self._open_grant(grant, outcome)
        async for stored in self.deployment.streams.scan(subjects.SYNC, subjects.sync(person.user, f"{OUTBOX}.*")):
            await self._push_items([json.decode(stored.data, type=ForwardedCommand).item], outcome)
            await self._sync_store.erase(subjects.sync_name_in(stored.subject))
        if ended := [grant for grant in own if grant.id in grants.ended]:
            await self._send(await self._take_back(ended, progress, outcome), welcome.now, outcome)
        return outcome

    async def end_grant(self, id: str) -> None:
        grants = await self.deployment.keys.grants(self.person.user)
        if id not in grants.by_id:
            raise RemitError("not_found", "there is no such grant; `remit grant ls` lists them")
        if id not in grants.ended:
            await take_order(self.deployment, self.person.identity, EndingItem(self.person.state(Ending(id))))

    async def push_commit(self, data: bytes) -> bool:
        """Offer a commit to the server. Returns whether its journal has taken it."""
        return not await self.push(await self._collector().alone(data))

    async def _open_grant(self, grant: Grant, outcome: SyncOutcome) -> None:
        items = await self._collector().lent_schedule(grant) if grant.schedule else []
        async for item in opening_items(self.deployment, self.person, grant):
            items.append(item)
            if len(items) == _KEYS_AT_ONCE:
                await self._push_items(items, outcome)
                items = []
        await self._push_items(items, outcome)
        if grant.mission and (await self.deployment.keys.grants(self.person.user)).is_live(grant):
            # Any command has the worker send the task's whole outbox, its work message included.
            first = OutgoingCommand(f"grant {grant.id}", TaskId(self.person.user, grant.mission), "", Tick(SYSTEM))
            await forward(self.deployment, first, grant.id)
        await self._sync_store.erase(f"grant.{grant.id}.unsent")

    async def _take_back(self, grants: list[Grant], progress: SyncProgress, outcome: SyncOutcome) -> SyncProgress:
        from ..grants.reclaim import Reclaimer
        from ..runtime import temporary_runtime

        async with temporary_runtime(self.deployment) as runtime:
            for grant in grants:
                for _ in range(_TAKEOVER_TRIES):
                    progress = await self._receive(progress, outcome)
                    if await Reclaimer(self, runtime, grant).take_back():
                        break
        return progress

    async def _push_items(self, items: list[i.Item], outcome: SyncOutcome) -> None:
        _count(outcome, "sent", items, await self.push(i.SyncBatch(1, items, {}, more=False)))

    def _vouchers_in(self, welcome: Welcome) -> list[i.Voucher]:
        return [each.read(i.Voucher, self.person.user, self.person.identity.signing) for each in welcome.vouchers]

    def _collector(self) -> ChangeReader:
        return ChangeReader(self.deployment, self.person.user, self.person, self._voucher.roots.__contains__)

    async def _receive(self, progress: SyncProgress, outcome: SyncOutcome) -> SyncProgress:
        person, device = self.person, self._voucher.device
        while True:
            asked = {"device": device, "after": progress.received, "own": not progress.is_whole}
            batch = json.decode(await self.server.document("sync_pull", **asked), type=i.SyncBatch)
            if batch.items:
                # Asked after the batch was made, so that it has every device that wrote a part of it.
                roots = {root for voucher in self._vouchers_in(await self._greet()) for root in voucher.roots}
                refused = await SyncReceiver(self.deployment, person.identity, person.key, roots).accept(
                    batch.items, ""
                )
                _count(outcome, "received", batch.items, refused)
            is_whole = progress.is_whole or not batch.more
            progress = await self._keep(progress, replace(progress, received=batch.cursor, is_whole=is_whole))
            if not batch.more:
                return progress

    async def _send(self, progress: SyncProgress, now: int, outcome: SyncOutcome) -> SyncProgress:
        while True:
            batch = await self._collector().batch(progress.sent)
            refused = await self.push(batch) if batch.items else {}
            _count(outcome, "sent", batch.items, refused)
            early = [batch.items[place] for place, refusal in refused.items() if refusal.code == "clock_ahead"]
            for item in early:
                if isinstance(item, i.EditItem):
                    await self._restamp(edits.from_bytes(item.data).edit, now)
                    outcome.restamped += 1
            progress = await self._keep(progress, replace(progress, sent=batch.cursor))
            if not (batch.more or early):
                return progress

    async def push(self, batch: i.SyncBatch) -> dict[int, Refusal]:
        data = json.encode(self.deployment.keys.state(batch, self.person.user))
        starts, reply = range(0, len(data), i.PIECE_BYTES), {}
        if len(starts) > i.MOST_PIECES:
            raise RemitError("too_large", "one step of a mission has more files than a sync can carry; erase it")
        for piece, start in enumerate(starts):
            text = base64.b64encode(data[start : start + i.PIECE_BYTES]).decode()
            sent = {"device": self._voucher.device, "piece": piece, "last": start == starts[-1], "data": text}
            reply = await self.server.request("sync_push", **sent)
        refused = convert(reply["refused"], dict[int, Refusal], str_keys=True)
        return {place: refusal for place, refusal in refused.items() if 0 <= place < len(batch.items)}

    async def _restamp(self, edit: edits.Edit, now: int) -> None:
        """Replace an edit that the server refused as ahead of its clock. Of two with one id, the lower clock counts."""
        deployment, writer = self.deployment, self.deployment.writer
        seen = [entry.edit.clock for entry in (await deployment.records.load(edit.of)).history]
        self._stamp = max(now, self._stamp, *(clock for clock in seen if clock < now + i.AHEAD_MICROSECONDS)) + 1
        if self._stamp >= edit.clock:
            raise RemitError("unavailable", "the server's clock has jumped; sync again")
        data = edits.to_bytes(replace(edit, clock=self._stamp, writer=writer.id), writer.sign)
        await deployment.streams.store(subjects.record(edit.of, "edit"), data)

    async def _keep(self, before: SyncProgress, after: SyncProgress) -> SyncProgress:
        if after != before:
            await self._sync_store.put(PROGRESS, after)
        return after

    async def _greet(self) -> Welcome:
        asked = {"identity": _packed(self.person.identity), "statement": _packed(self.person.state(self._voucher))}
        return convert(await self.server.request("sync_hello", **asked), Welcome)

    async def _order(self, verb: str, value: Value) -> None:
        await self.server.request(verb, statement=_packed(self.person.state(value)))


def _count(outcome: SyncOutcome, way: str, items: list[i.Item], refused: dict[int, Refusal]) -> None:
    changes = [n for n, item in enumerate(items) if not isinstance(item, _BESIDE_CHANGES)]
    setattr(outcome, way, getattr(outcome, way) + len(set(changes) - set(refused)))
    distinct = {(each.what, each.code): each for each in (*outcome.refused, *refused.values())}
    outcome.refused = [each for each in distinct.values() if each.code != "clock_ahead"]


def _spare(person: Person, code: str, *, is_recovery: bool) -> i.Spare:
    return i.Spare(key_of_code(code).wrap(person.key, i.place_of_spare(person.user)), is_recovery)


def _packed(value: Value) -> Json:
    return to_builtins(value)


async def _require_unused(deployment: Deployment, user: str) -> None:
    if await deployment.streams.last(subjects.KEYS, subjects.user_key(user)):
        raise _in_use(user)


def _in_use(user: str) -> RemitError:
    return RemitError("conflict", f"this home already holds a key for {user}: set REMIT_HOME to a new folder")
