"""The key hierarchy: the deployment key wraps each user's key, which wraps their missions' and schedules' keys."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from cachetools import LRUCache
from msgspec import json

from ...base.errors import RemitError, RemovedError
from ...events.crypto.grants import Grant
from ...events.crypto.identity import Identity, Person
from ...events.crypto.sealing import Key
from ...events.crypto.signing import Roots
from .. import subjects
from ..jetstream.streams import Stored, Streams
from ..sync.grants import Grants
from .signers import Signers
from .wrapping import NO_KEY, Wrapping, damaged_key, place_in_era, unwrap, wrap, wrapping_in

_WATCH_SECONDS = 2


class Keyring(Signers):
    """Creates, unwraps, caches and destroys the keys of users, missions and schedules."""

    grant: Grant | None = None
    """Set where it holds the keys of one grant alone."""

    def __init__(
        self, streams: Streams, roots: Roots, public_roots: tuple[bytes, ...], former: Sequence[Key] = ()
    ) -> None:
        """`former` are the wrapping roots of earlier deployment keys."""
        super().__init__(streams, roots, public_roots)
        self._wrapping_roots = {key.id: key for key in (*former, roots.wrapping)}
        self._keys: LRUCache[str, Key] = LRUCache(2048)
        self._grants: LRUCache[str, Grants] = LRUCache(1024)
        self._forgotten = self._reconnects = 0
        self._manifest_changed = asyncio.Event()

    async def listen(self) -> None:
        """From now on, drops a key as soon as another process destroys it."""

        def changed(_subject: bytes, _reply: bytes, data: bytes, _headers: bytes | None) -> None:
            if (subject := data.decode(errors="replace")) == subjects.DEPLOYMENT:
                self._manifest_changed.set()
            self._forget(subject)

        await self._streams.connection.listen(subjects.KEY_CHANGED, changed)

    @property
    def changes(self) -> int:
        """Grows with each erasure that is announced, and whenever an announcement may have been missed."""
        return self._forgotten + self._streams.connection.reconnects

    # Missions

    async def for_mission(self, user: str, mission: str) -> Key | None:
        """The mission's key. None if there is no such mission, or its key was destroyed."""
        return await self._data_key(user, subjects.mission_key(user, mission))

    async def create_for_mission(self, user: str, mission: str) -> Key:
        """The mission's key, which is new unless another process was first. Raises RemovedError."""
        if (key := await self._create(user, subjects.mission_key(user, mission))) is None:
            raise RemovedError(mission)
        return key

    async def destroy(self, user: str, mission: str) -> None:
        """Overwrites every wrapping of the mission's key on the broker's disk, and has all processes drop it.

        It is safe to repeat, and must be repeated if it was interrupted.
        """
        await self._destroy(subjects.mission_key(user, mission))

    async def missions(self, user: str, mission: str = "*") -> list[str]:
        """The ids of the user's missions that have a key, or had one that was destroyed."""
        found = await self._streams.subjects(subjects.KEYS, subjects.mission_key(user, mission))
        return [subjects.mission_of_key(subject).mission for subject in found]

    def forget(self, user: str, mission: str) -> None:
        self._forget(subjects.mission_key(user, mission))

    # Schedules

    async def for_schedule(self, user: str, id: str, serial: str) -> Key | None:
        return await self._data_key(user, subjects.schedule_key(user, id, serial))

    async def create_for_schedule(self, user: str, id: str, serial: str) -> Key:
        if (key := await self._create(user, subjects.schedule_key(user, id, serial))) is None:
            raise RemitError("conflict", f"schedule {id} was removed; add it again")
        return key

    async def destroy_for_schedule(self, user: str, id: str, serial: str) -> None:
        await self._destroy(subjects.schedule_key(user, id, serial))

    # Grants

    async def grants(self, user: str) -> Grants:
        """The user's grants, brought up to date."""

        async def signing() -> bytes:
            if stored := await self._streams.last(subjects.KEYS, subjects.identity(user)):
                return json.decode(stored.data, type=Identity).signing
            return Person(user, await self.require_user(user)).identity.signing

        grants = self._grants[user] = self._grants.get(user) or Grants(self._streams, user, signing)
        await grants.catch_up()
        return grants

    async def permit(self, user: str, verb: str, module: str, record: str = "") -> None:
        """Under a grant, it audits a use of records, and raises if that is refused."""

    # Data keys

    async def wrap(self, user: str, key: Key, subject: str, era: str = "") -> bytes:
        return json.encode(Wrapping(1, (await self.require_user(user)).wrap(key, place_in_era(subject, era)), era=era))

    async def unwrap(self, user: str, subject: str, data: bytes) -> Key | None:
        """Opens a stored data key. None if it was destroyed, or the user's key is not here."""
        if (wrapping := wrapping_in(subject, data)).sealed is None or (above := await self.for_user(user)) is None:
            return None
        return wrapping.opened(above, subject)

    async def is_destroyed(self, subject: str) -> bool:
        stored = await self._streams.last(subjects.KEYS, subject)
        return stored is not None and stored.data == NO_KEY

    async def _data_key(self, user: str, subject: str) -> Key | None:
        forgotten = self._forgotten
        if key := self._cached(subject):
            return key
        stored = await self._streams.last(subjects.KEYS, subject)
        return await self._unwrap_for(user, subject, stored.data, forgotten) if stored else None

    async def _create(self, user: str, subject: str) -> Key | None:
        forgotten = self._forgotten
        if key := self._cached(subject):
            return key
        wrapping = await self.wrap(user, key := Key.generate(), subject)
        stored = await self._streams.store_once(subjects.KEYS, subject, wrapping)
        if stored == wrapping and forgotten == self._forgotten:
            self._keys[subject] = key
            return key
        return await self._unwrap_for(user, subject, stored, forgotten)

    async def _destroy(self, subject: str) -> None:
        while (last := await self._streams.last(subjects.KEYS, subject)) is None or last.data != NO_KEY:
            await self._streams.store_after(subject, NO_KEY, last.seq if last else 0)
        self._forget(subject)
        await self._streams.announce(subjects.KEY_CHANGED, subject.encode())
        await self._streams.delete_before(subjects.KEYS, subject, last.seq, erase=True)
        await self._streams.delete_before(subjects.KEYS, subjects.lent(subject, "*"), 2**63, erase=True)

    # Users

    async def users(self) -> list[str]:
        """The users who have a key or an identity here, in order."""
        patterns = (subjects.user_key("*"), subjects.identity("*"))
        found = [subject for each in patterns for subject in await self._streams.subjects(subjects.KEYS, each)]
        return sorted({subject.rpartition(".")[2] for subject in found})

    async def is_zero_knowledge(self, user: str) -> bool:
        """Whether this user's key is on their devices, and this is not one of them."""
        return await self._streams.last(subjects.KEYS, subjects.identity(user)) is not None

    async def for_user(self, user: str) -> Key | None:
        """The user's key, which is created on first use. None on the server of a zero-knowledge user."""
        return await self._under_root(subjects.user_key(user))

    async def require_user(self, user: str) -> Key:
        if (key := await self.for_user(user)) is None:
            raise use_a_device(user)
        return key

    async def settle_user(self, user: str, key: Key | None) -> bool:
        """Fixes the user's key, or that none is ever kept here. False if it was fixed otherwise before."""
        subject = subjects.user_key(user)
        await self._streams.store_after(subject, wrap(self._roots.wrapping, key, subject) if key else NO_KEY, 0)
        found = await self.for_user(user)
        return (found and found.id) == (key and key.id)

    async def destroy_user(self, user: str) -> None:
        """Overwrites every wrapping of the user's key. Whatever they store later gets a new one."""
        await self._streams.delete_before(subjects.SYNC, subjects.sync(user, ">"), 2**63, erase=True)
        await self._streams.delete_before(subjects.KEYS, subjects.identity(user), 2**63)
        await self._streams.delete_before(subjects.KEYS, subject := subjects.user_key(user), 2**63, erase=True)
        self._forget(subject)
        await self._streams.announce(subjects.KEY_CHANGED, subject.encode())

    async def for_directory(self) -> Key:
        if (key := await self._under_root(subjects.DIRECTORY_KEY)) is None:
            raise damaged_key(subjects.DIRECTORY_KEY)
        return key

    # Rotation

    async def watch(self) -> None:
        """Runs until the deployment key is rotated, and then raises as `require_current` does."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_WATCH_SECONDS):
                    await self._manifest_changed.wait()
            self._manifest_changed.clear()
            await self.require_current()

    async def rewrap(self) -> int:
        """Wraps each user's key and the directory's under the current root, and erases their older wrappings.

        Returns how many keys there are.
        """
        users = {stored.subject async for stored in self._streams.scan(subjects.KEYS, subjects.user_key("*"))}
        for subject in (*users, subjects.DIRECTORY_KEY):
            if (stored := await self._streams.last(subjects.KEYS, subject)) and stored.data != NO_KEY:
                await self._unwrap_with_root(stored)
                await self._erase_replaced(subject)
        return len(users) + 1

    async def _under_root(self, subject: str) -> Key | None:
        if key := self._cached(subject):
            return key
        while (stored := await self._streams.last(subjects.KEYS, subject)) is None:
            await self.require_current()
            await self._streams.store_after(subject, wrap(self._roots.wrapping, Key.generate(), subject), 0)
        if stored.data == NO_KEY:
            return None
        key = self._keys[subject] = await self._unwrap_with_root(stored)
        return key

    async def _unwrap_with_root(self, stored: Stored) -> Key:
        """Opens a key, and replaces its wrapping if a rotation has not reached it or raced with it."""
        subject, current = stored.subject, self._roots.wrapping
        sealed = wrapping_in(subject, stored.data).sealed
        if sealed is None or (root := self._wrapping_roots.get(sealed.key)) is None:
            await self.require_current()
            raise damaged_key(subject)
        key = unwrap(root, sealed, subject)
        if root is not current:
            await self.require_current()
            await self._streams.store_after(subject, wrap(current, key, subject), stored.seq)
            await self._erase_replaced(subject)
        return key

    async def _erase_replaced(self, subject: str) -> None:
        if last := await self._streams.last(subjects.KEYS, subject):
            await self._streams.delete_before(subjects.KEYS, subject, last.seq, erase=True)

    async def _unwrap_for(self, user: str, subject: str, data: bytes, forgotten: int) -> Key | None:
        try:
            key = await self.unwrap(user, subject, data)
        except RemitError as error:
            raise damaged_key(subject) if error.code == "unsealable" else error from None
        if key and forgotten == self._forgotten:  # Or it may have been destroyed since it was read.
            self._keys[subject] = key
        return key

    def _cached(self, subject: str) -> Key | None:
        if (reconnects := self._streams.connection.reconnects) != self._reconnects:
            self._reconnects = reconnects  # What was announced meanwhile is lost.
            self._keys.clear()
        return self._keys.get(subject)

    def _forget(self, subject: str) -> None:
        self._forgotten += 1
        self._keys.pop(subject, None)
        if subject.startswith(prefix := subjects.user_key("")):
            self._grants.pop(subject.removeprefix(prefix), None)


def use_a_device(user: str) -> RemitError:
    return RemitError("forbidden", f"{user} is zero-knowledge, so their key is not here: do this on a device of theirs")
