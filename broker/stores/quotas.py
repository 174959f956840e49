"""Rolling allowances that all processes share, such as a day's tokens. Each is one message, replaced on condition."""

import asyncio
import time
from collections.abc import Callable

from msgspec import json

from ...events.values import Value
from .. import subjects
from ..jetstream.streams import Streams

_SLOTS = 96
_REMEMBERED_SECONDS = 3600

Slots = dict[int, int]
"""Amounts, by the millisecond at which their slot ends."""
_Entry = tuple[Callable[[Slots], int], asyncio.Future[int]]


class _Account(Value):
    v: int
    slots: Slots = {}
    writes: dict[str, int] = {}
    """When each process last wrote, which tells it whether a write whose answer was lost took effect."""


class ExceededError(Exception):
    """Taking the amount would pass the quota's limit. `used` is how much is taken already."""

    def __init__(self, used: int) -> None:
        self.used = used


class QuotaStore:
    """Counts amounts against named limits over a rolling period, consistently across processes."""

    def __init__(self, streams: Streams, writer: str) -> None:
        self._streams, self._writer = streams, writer
        self._waiting: dict[str, list[_Entry]] = {}
        self._writing: set[asyncio.Task[None]] = set()

    async def take(self, name: str, amount: int, limit: int, seconds: float) -> int:
        """Takes `amount` if at most `limit` is then taken within `seconds`. Returns the slot, for `correct`.

        An amount counts until its whole slot is that old, which is up to a 96th longer than it must.
        """
        width = int(seconds * 1000) // _SLOTS

        def take(slots: Slots) -> int:
            now = time.time_ns() // 10**6
            for old in [end for end in slots if end < now - seconds * 1000]:
                del slots[old]
            if (used := sum(slots.values())) + amount > limit:
                raise ExceededError(used)
            slot = now - now % width + width
            slots[slot] = slots.get(slot, 0) + amount
            return slot

        return await self._apply(name, take)

    async def correct(self, name: str, slot: int, difference: int) -> None:
        """Adjusts an amount that was taken as an estimate."""

        def correct(slots: Slots) -> int:
            slots[slot] = max(0, slots.get(slot, 0) + difference)
            return slot

        if difference:
            await self._apply(name, correct)

    async def _apply(self, name: str, change: Callable[[Slots], int]) -> int:
        # Changes that arrive during a write share the next one, so a process never races itself.
        if name not in self._waiting:
            self._waiting[name] = []
            self._writing.add(writing := asyncio.create_task(self._write_all(name)))
            writing.add_done_callback(self._writing.discard)
        self._waiting[name].append((change, done := asyncio.get_running_loop().create_future()))
        return await done

    async def _write_all(self, name: str) -> None:
        while batch := self._waiting[name]:
            self._waiting[name] = []
            try:
                results = await self._write(subjects.quota(name), [change for change, _ in batch])
            except Exception as error:
                results = [error] * len(batch)
            for (_, done), result in zip(batch, results, strict=True):
                if not done.done():
                    done.set_exception(result) if isinstance(result, Exception) else done.set_result(result)
        del self._waiting[name]

    async def _write(self, subject: str, changes: list[Callable[[Slots], int]]) -> list[int | Exception]:
        stamp = time.time_ns()
        results: list[int | Exception] = []
        while True:
            stored = await self._streams.last(subjects.QUOTAS, subject)
            account = json.decode(stored.data, type=_Account) if stored else _Account(1)
            if account.writes.get(self._writer) == stamp:
                return results
            slots, results = dict(account.slots), []
            for change in changes:
                try:
                    results.append(change(slots))
                except ExceededError as error:
                    results.append(error)
            if slots == account.slots:
                return results
            writes = {who: at for who, at in account.writes.items() if at > stamp - _REMEMBERED_SECONDS * 10**9}
            data = json.encode(_Account(1, slots, writes | {self._writer: stamp}))
            if await self._streams.store_after(subject, data, stored.seq if stored else 0):
                return results
