"""The small values that sync keeps for one user, on their server or on a device. None holds content in the clear."""

import hashlib
import time
from typing import TypeVar

from msgspec import json

from ...base.errors import RemitError
from ...events.values import Value
from .. import subjects
from ..jetstream.streams import Streams

V = TypeVar("V", bound=Value)

PROGRESS = "progress"
"""Only a device has it."""
_REFUSAL_PLACES = 1024


class Refusal(Value):
    """A record that an item from a device was refused, and why."""

    v: int
    at: int
    device: str
    what: str
    code: str
    message: str


class KnownDevice(Value):
    """One of the user's devices, with the signing roots that it has had. The first gives it its id."""

    v: int
    name: str
    roots: tuple[bytes, ...]

    @property
    def id(self) -> str:
        return self.roots[0].hex()[:16]


class SyncStore:
    """Stores one user's sync values by name, keeping only the latest of each."""

    def __init__(self, streams: Streams, user: str) -> None:
        self._streams, self._user = streams, user

    async def get(self, name: str, kind: type[V]) -> V | None:
        stored = await self._streams.last(subjects.SYNC, subjects.sync(self._user, name))
        return _decode(stored.data, kind) if stored else None

    async def all(self, pattern: str, kind: type[V]) -> list[V]:
        found = self._streams.scan(subjects.SYNC, subjects.sync(self._user, pattern))
        return [_decode(stored.data, kind) async for stored in found]

    async def put(self, name: str, value: Value) -> None:
        await self._streams.store(subjects.sync(self._user, name), json.encode(value))

    async def put_once(self, name: str, value: Value) -> None:
        await self._streams.store_after(subjects.sync(self._user, name), json.encode(value), 0)

    async def erase(self, pattern: str) -> None:
        await self._streams.delete_before(subjects.SYNC, subjects.sync(self._user, pattern), 2**63, erase=True)

    async def is_device(self) -> bool:
        return await self._streams.last(subjects.SYNC, subjects.sync(self._user, PROGRESS)) is not None

    async def note_devices(self, devices: list[KnownDevice]) -> None:
        """On a device, keeps the user's devices as the server last listed them, to say offline who wrote what."""
        known = await self.devices()
        for device in devices:
            if device not in known:
                await self.put(f"known.{device.id}", device)

    async def devices(self) -> list[KnownDevice]:
        return await self.all("known.*", KnownDevice)

    async def note_refusal(self, device: str, what: str, error: RemitError) -> Refusal:
        """Records a refusal.

        A repeat replaces the earlier entry, and the places are limited, so that no sender can fill the broker.
        """
        refusal = Refusal(1, int(time.time()), device, what[:300], error.code, error.message[:300])
        place = int.from_bytes(hashlib.sha256(f"{device} {what} {error.code}".encode()).digest()) % _REFUSAL_PLACES
        await self.put(f"refused.{place}", refusal)
        return refusal

    async def refusals(self) -> list[Refusal]:
        return await self.all("refused.*", Refusal)


def _decode(data: bytes, kind: type[V]) -> V:
    if json.decode(data)["v"] != 1:
        raise RemitError("newer_format", "what is stored for sync was written by a newer Remit: upgrade this one")
    return json.decode(data, type=kind)
