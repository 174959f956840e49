"""How many bytes of files each user has stored or is sending, for their `storage_mib`.

Each stored file has a mark among its mission's metadata, which goes when the mission does. A user's account is one
message, replaced on condition. Its total only grows, and is counted anew from the marks before anything is refused.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from secrets import token_hex
from weakref import WeakValueDictionary

from msgspec import Struct, json

from ...base.errors import RemitError
from ...events.ids import TaskId
from .. import subjects
from ..jetstream.streams import Streams

RESERVED_SECONDS = 3600
_MOST_RESERVATIONS = 1000
_SUBJECTS_IN_A_REPLY = 100_000

_turns = WeakValueDictionary[tuple[int, str], asyncio.Lock]()
"""So that a process does not race itself for an account."""


class _Account(Struct):
    v: int
    stored: int = 0
    reserved: dict[str, tuple[int, int]] = {}
    """Bytes, and the second at which they lapse."""


class Storage:
    """Counts users' files, and reserves room for new ones, consistently across processes."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams

    async def reserve(self, user: str, name: str, size: int, limit_mib: int) -> None:
        """Sets the reservation of this name to `size` bytes. Raises "too_large" if the user has no room for that."""

        async def reserve(account: _Account) -> None:
            _, until = account.reserved.pop(name, (0, int(time.time()) + RESERVED_SECONDS))
            if len(account.reserved) >= _MOST_RESERVATIONS:
                raise RemitError("busy", f"{user} has {_MOST_RESERVATIONS} uploads that no mission has taken yet")
            sending = sum(each for each, _ in account.reserved.values())
            if account.stored + sending + size > limit_mib << 20:
                account.stored = await self._count_marks(user)
            if account.stored + sending + size > limit_mib << 20:
                used = f"{account.stored:,} bytes in missions and {sending:,} in uploads"
                cause = f"{user} has {used}, and their storage_mib is {limit_mib}"
                raise RemitError("too_large", f"no room for {size:,} bytes: {cause}; erasing missions makes room")
            account.reserved[name] = (size, until)

        await self._change(user, reserve)

    async def release(self, user: str, name: str) -> None:
        async def release(account: _Account) -> None:
            account.reserved.pop(name, None)

        await self._change(user, release)

    @asynccontextmanager
    async def room(self, user: str, size: int, limit_mib: int) -> AsyncIterator[None]:
        """Reserves room for the files that the block stores."""
        await self.reserve(user, name := token_hex(8), size, limit_mib)
        try:
            yield
        except Exception:  # When it is canceled the broker may be away, so the reservation is left to lapse.
            await self.release(user, name)
            raise
        await self.release(user, name)

    async def count(self, id: TaskId, blob: str, size: int) -> None:
        """Counts a stored file. It refuses nothing, since the call that made an artifact cannot be taken back."""

        async def add(account: _Account) -> None:
            account.stored += size

        await self._streams.store(subjects.stored_file(id.user, id.mission, blob[:16], str(size)), b'{"v":1}')
        await self._change(id.user, add)

    async def uncount(self, id: TaskId, blob: str) -> None:
        mark = subjects.stored_file(id.user, id.mission, blob[:16], "*")
        await self._streams.delete_before(subjects.METADATA, mark, 2**63)

    async def forget(self, user: str) -> None:
        await self._streams.delete_before(subjects.QUOTAS, subjects.quota(f"storage.{user}"), 2**63)

    async def _count_marks(self, user: str) -> int:
        sizes: list[int] = []
        while True:
            request = {"subjects_filter": subjects.stored_file(user, "*", "*", "*"), "offset": len(sizes)}
            marks = (await self._streams.manage(f"STREAM.INFO.{subjects.METADATA}", request)).state.subjects
            sizes += map(subjects.size_in, marks)
            if len(marks) < _SUBJECTS_IN_A_REPLY:
                return sum(sizes)

    async def _change(self, user: str, change: Callable[[_Account], Awaitable[None]]) -> None:
        """A change whose answer was lost is made again, which at worst leaves the total too high."""
        streams, subject = self._streams, subjects.quota(f"storage.{user}")
        async with _turns.setdefault((id(streams), user), asyncio.Lock()):
            while True:
                stored = await streams.last(subjects.QUOTAS, subject)
                account = json.decode(stored.data, type=_Account) if stored else _Account(1)
                if account.v != 1:
                    raise RemitError("newer_format", f"{subject} was written by a newer Remit: upgrade this one")
                account.reserved = {name: each for name, each in account.reserved.items() if each[1] > time.time()}
                await change(account)
                if (data := json.encode(account)) == (stored.data if stored else json.encode(_Account(1))):
                    return
                if await streams.store_after(subject, data, stored.seq if stored else 0):
                    return
