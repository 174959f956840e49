"""The server's side, for one user. It holds no key of theirs, so each change to their devices needs their signature."""

import hashlib
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec import MsgspecError, json

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.stores.restore_marker import last_restoration
from ...broker.sync.sync_state import Refusal, SyncStore
from ...events.crypto.identity import Identity, Statement
from ...events.crypto.sealing import Sealed
from ...events.ids import is_id
from ...events.values import Value
from . import items as i
from . import remote_erasure
from .changes import ChangeReader
from .receiver import SyncReceiver

_MOST_DEVICES = 100


class Welcome(Value):
    """The server's answer to a device's greeting: its epoch and clock, the user's devices, and any order to erase."""

    v: int
    epoch: str = ""
    now: int = 0
    vouchers: tuple[Statement, ...] = ()
    erasure: Statement | None = None


class Member(Value):
    """One of the user's devices, as the server has it on record."""

    v: int
    voucher: i.Voucher
    statement: Statement


class _Signed(Value):
    v: int
    statement: Statement


class _Spare(Value):
    v: int
    sealed: Sealed
    until: float | None


class _Seen(Value):
    """Marks a pairing, so that its repeat brings back no code that was used or replaced."""

    v: int


class _Piece(Value):
    v: int
    data: bytes


async def epoch_of(deployment: Deployment) -> str:
    """Return the deployment's epoch. Cursors hold only within one: a restore gives every message a new sequence."""
    restoration = await last_restoration(deployment.streams)
    return f"{deployment.id} {restoration.id if restoration else ''}"


class SyncServer:
    """Keeps one user's list of devices, and serves their pushes and pulls."""

    def __init__(self, deployment: Deployment, user: str) -> None:
        self._deployment, self._user = deployment, user
        self.sync_store = SyncStore(deployment.streams, user)

    async def identity(self) -> Identity:
        if stored := await self._deployment.streams.last(subjects.KEYS, subjects.identity(self._user)):
            return json.decode(stored.data, type=Identity)
        raise RemitError("not_found", f"{self._user} has no devices here; `remit device init` makes the first")

    async def enrol(self, identity: Identity, recovery: Statement) -> None:
        user, data = self._user, json.encode(identity)
        recovery.read(i.Spare, user, identity.signing)
        if (identity.v, identity.user, len(identity.wrapping)) != (1, user, 32):
            raise RemitError("bad_request", f"this is no identity of {user}")
        if not await self._deployment.keys.settle_user(user, None):
            advice = "export their data and erase the user first, or choose another name"
            raise RemitError("conflict", f"this server already holds a key for {user}: {advice}")
        if await self._deployment.streams.store_once(subjects.KEYS, subjects.identity(user), data) != data:
            raise RemitError("conflict", f"{user} already has a device: use `remit device join` or `recover`")
        await self.deposit(recovery)

    async def deposit(self, statement: Statement) -> None:
        """Store the user's key under a code. A new pairing replaces the one before; the recovery code is fixed."""
        spare = statement.read(i.Spare, self._user, (await self.identity()).signing)
        if spare.is_recovery:
            await self.sync_store.put_once("spare.recovery", _Spare(1, spare.sealed, None))
        elif not await self.sync_store.get(seen := f"pairing.{hashlib.sha256(statement.body).hexdigest()[:32]}", _Seen):
            await self.sync_store.erase("spare.pairing")
            await self.sync_store.put("spare.pairing", _Spare(1, spare.sealed, time.time() + i.PAIRING_SECONDS))
            await self.sync_store.put(seen, _Seen(1))

    async def claim(self, key: str, *, is_recovery: bool) -> Sealed:
        """Hand out the user's key as it was deposited.

        `key` is the id of a code's key, which says nothing of the code.
        """
        await self.identity()
        kind = "recovery" if is_recovery else "pairing"
        spare = await self.sync_store.get(f"spare.{kind}", _Spare)
        async with self._recorded("", f"a {kind} code"):
            if spare is None or spare.sealed.key != key:
                raise RemitError("forbidden", f"wrong {kind} code{'' if is_recovery else ', or one that was used'}")
            if spare.until:
                await self.sync_store.erase("spare.pairing")
                if time.time() > spare.until:
                    raise RemitError("forbidden", "the pairing code has expired; `remit device pair` makes another")
        return spare.sealed

    async def greet(self, signing: bytes, statement: Statement) -> Welcome:
        """Enters the device, or its new root after a rotation."""
        if order := await self.sync_store.get(f"erased.{signing[:32].hex() or 'none'}", _Signed):
            return Welcome(1, erasure=order.statement)
        identity, members = await self.identity(), await self.members()
        async with self._recorded("", "a device"):
            voucher = statement.read(i.Voucher, self._user, identity.signing)
            if not voucher.roots or len(statement.body) > 8000 or any(len(root) != 32 for root in voucher.roots):
                raise RemitError("bad_request", "its voucher is malformed")
            if voucher.device not in members and len(members) >= _MOST_DEVICES:
                raise RemitError("too_large", f"a user has at most {_MOST_DEVICES} devices, unpaired ones included")
        await self._require_paired(voucher.device)
        if (known := members.get(voucher.device)) is None or len(known.voucher.roots) < len(voucher.roots):
            members[voucher.device] = Member(1, voucher, statement)
            await self.sync_store.put(f"device.{voucher.device}", members[voucher.device])
        vouchers = tuple(member.statement for member in members.values())
        return Welcome(1, await epoch_of(self._deployment), time.time_ns() // 1000, vouchers)

    async def members(self) -> dict[str, Member]:
        return {member.voucher.device: member for member in await self.sync_store.all("device.*", Member)}

    async def is_unpaired(self, device: str) -> bool:
        return await self.sync_store.get(f"unpaired.{device}", _Signed) is not None

    async def unpair(self, statement: Statement) -> None:
        device = statement.read(i.Unpairing, self._user, (await self.identity()).signing).device
        if device not in await self.members():
            raise RemitError("not_found", "there is no such device; `remit device ls` lists them")
        await self.sync_store.put(f"unpaired.{device}", _Signed(1, statement))
        await self.sync_store.erase("spare.pairing")

    async def erase(self, statement: Statement) -> None:
        identity = await self.identity()
        if statement.read(i.Erasure, self._user, identity.signing).of != "user":
            raise RemitError("bad_request", "this is no order to erase the user")
        await remote_erasure.erase_user(self._deployment, self._user)
        await self.sync_store.put(f"erased.{identity.signing.hex()}", _Signed(1, statement))

    async def push(self, device: str, piece: int, data: bytes, *, is_last: bool) -> dict[int, Refusal]:
        """Take a batch under the signature of its device, in pieces where it is too large for a message."""
        roots = (await self._member(device)).roots
        if not is_last:
            await self.sync_store.put(f"piece.{device}.{piece}", _Piece(1, data))
            return {}
        if piece:
            earlier = [await self.sync_store.get(f"piece.{device}.{n}", _Piece) for n in range(piece)]
            data = b"".join([*(each.data for each in earlier if each), data])
            await self.sync_store.erase(f"piece.{device}.*")
        async with self._recorded(device, "a batch"):
            try:
                batch = json.decode(data, type=Statement).read(i.SyncBatch, self._user, roots[-1])
            except (MsgspecError, UnicodeError, RecursionError):
                raise RemitError("bad_request", "the batch is unreadable; sync again") from None
        return await SyncReceiver(self._deployment, await self.identity(), None, roots).accept(batch.items, device)

    async def pull(self, device: str, after: i.Cursor, *, with_own: bool) -> i.SyncBatch:
        own = (await self._member(device)).roots
        return await ChangeReader(self._deployment, self._user, None, lambda root: with_own or root not in own).batch(
            after
        )

    async def _member(self, device: str) -> i.Voucher:
        await self.identity()
        if not (is_id(device) and (member := await self.sync_store.get(f"device.{device}", Member))):
            async with self._recorded("", "a sync"):
                raise RemitError("forbidden", "this device was never paired")
        await self._require_paired(device)
        return member.voucher

    async def _require_paired(self, device: str) -> None:
        if await self.is_unpaired(device):
            async with self._recorded(device, "a sync"):
                raise RemitError("forbidden", "this device was unpaired; it keeps what it has, and no longer syncs")

    @asynccontextmanager
    async def _recorded(self, device: str, what: str) -> AsyncIterator[None]:
        try:
            yield
        except RemitError as error:
            await self.sync_store.note_refusal(device, what, error)
            raise
