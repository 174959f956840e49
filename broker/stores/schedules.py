"""Stored schedules: sealed records under a key of their own, their alarms, and the index of their triggers."""

import base64
import hmac
import secrets
from dataclasses import dataclass
from typing import TypeVar

from msgspec import ValidationError, json

from ...base.errors import RemitError
from ...events.crypto.sealing import Key, Sealed
from ...events.values import Value
from .. import subjects
from ..jetstream.streams import Stored, Streams
from ..keys.keyring import Keyring

V = TypeVar("V", bound=Value)

DEFINITION = "definition"
ALARM = b'{"v":1}'
_ALL = 2**63


class _Item(Value):
    v: int
    serial: str
    sealed: Sealed


@dataclass(frozen=True)
class Handle:
    """Identifies one schedule, and holds the key that its parts are sealed with."""

    user: str
    id: str
    serial: str
    """Tells a schedule from a deleted one of the same id."""
    key: Key

    @property
    def webhook_secret(self) -> str:
        key = hmac.digest(self.key.reveal(), b"remit schedule webhook 1", "sha256")
        return f"whsec_{base64.b64encode(key).decode()}"

    def subject(self, part: str) -> str:
        return subjects.schedule(self.user, self.id, part if part == DEFINITION else f"{self.serial}.{part}")


class ScheduleStore:
    """Stores each schedule's definition and other parts, and finds schedules by their triggers."""

    def __init__(self, streams: Streams, keys: Keyring) -> None:
        self._streams, self._keys = streams, keys

    async def create(self, user: str, id: str, definition: Value, route: str | None, serial: str = "") -> Handle | None:
        """Stores a new schedule, or returns None if another was first. `route` is what its trigger is found by."""
        serial, left = serial or secrets.token_hex(4), await self._definition(user, id)
        if left and await self._handle(user, id, left, must_exist=True):
            return None
        handle = Handle(user, id, serial, await self._keys.create_for_schedule(user, id, serial))
        if route:
            await self.add_route(user, id, route)
        await self.put(handle, DEFINITION, definition, left.seq if left else 0)
        # A write whose answer was lost looks like a conflict, so what is stored decides.
        stored = await self._streams.insist(lambda: self._definition(user, id))
        if stored and _item(stored).serial == serial:
            return handle
        await self._keys.destroy_for_schedule(user, id, serial)
        return None

    async def open(self, user: str, id: str, kind: type[V]) -> tuple[Handle, V] | None:
        stored = await self._definition(user, id)
        handle = stored and await self._handle(user, id, stored)
        return (handle, _opened(handle, stored, kind)) if stored and handle else None

    async def get(self, handle: Handle, part: str, kind: type[V]) -> tuple[V | None, int]:
        """Returns a part of the schedule, and the sequence that `put` takes to replace it."""
        stored = await self._streams.last(subjects.SCHEDULES, handle.subject(part))
        return (_opened(handle, stored, kind), stored.seq) if stored else (None, 0)

    async def put(self, handle: Handle, part: str, value: Value, after: int) -> int | None:
        subject = handle.subject(part)
        item = _Item(1, handle.serial, handle.key.seal(json.encode(value), subject))
        return await self._streams.store_after(subject, json.encode(item), after)

    async def discard(self, handle: Handle, part: str) -> None:
        await self._streams.delete_before(subjects.SCHEDULES, handle.subject(part), _ALL)

    async def remove(self, user: str, id: str) -> bool:
        """Removes a schedule, and returns whether there was one.

        It is gone once its key is. The rest is safe to repeat.
        """
        if (stored := await self._definition(user, id)) is None:
            return False
        serial, streams = _item(stored).serial, self._streams
        routes = await streams.last_sequence(subjects.DIRECTORY)
        await self._keys.destroy_for_schedule(user, id, serial)
        await streams.delete_before(subjects.DIRECTORY, subjects.route("*", user, id), routes + 1)
        await streams.delete_before(subjects.SCHEDULES, subjects.schedule(user, id, f"{serial}.>"), _ALL)
        await streams.delete_before(subjects.SCHEDULES, stored.subject, stored.seq + 1)
        return True

    async def ids(self, user: str) -> list[str]:
        found = await self._streams.subjects(subjects.SCHEDULES, subjects.schedule(user, "*", DEFINITION))
        return sorted(subject.split(".")[3] for subject in found)

    async def ids_with(self, user: str, serial: str) -> list[str]:
        """The ids of the schedules that have had this serial, removed ones too."""
        found = await self._streams.subjects(subjects.KEYS, subjects.schedule_key(user, "*", serial))
        return [subject.split(".")[-2] for subject in found]

    async def add_route(self, user: str, id: str, route: str) -> None:
        await self._streams.store(subjects.route(route, user, id), ALARM)

    async def routed(self, route: str, user: str) -> list[str]:
        """The ids of the user's schedules that may have this trigger."""
        found = await self._streams.subjects(subjects.DIRECTORY, subjects.route(route, user, "*"))
        return sorted(subject.rpartition(".")[2] for subject in found)

    async def is_routed(self, route: str) -> bool:
        return await self._streams.next(subjects.DIRECTORY, subjects.route(route, "*", "*"), 0) is not None

    async def set_alarm(self, user: str, id: str) -> None:
        """Stores an alarm, which takes over from the schedule's earlier ones."""
        await self._streams.store(subjects.alarm(user, id), ALARM)

    async def _definition(self, user: str, id: str) -> Stored | None:
        return await self._streams.last(subjects.SCHEDULES, subjects.schedule(user, id, DEFINITION))

    async def _handle(self, user: str, id: str, stored: Stored, *, must_exist: bool = False) -> Handle | None:
        serial = _item(stored).serial
        if must_exist:
            await self._streams.insist(
                lambda: self._streams.last(subjects.KEYS, subjects.schedule_key(user, id, serial))
            )
        key = await self._keys.for_schedule(user, id, serial)
        return key and Handle(user, id, serial, key)


def _item(stored: Stored) -> _Item:
    if json.decode(stored.data)["v"] != 1:
        raise _newer(stored)
    return json.decode(stored.data, type=_Item)


def _opened(handle: Handle, stored: Stored, kind: type[V]) -> V:
    try:
        return json.decode(handle.key.open(_item(stored).sealed, stored.subject), type=kind)
    except ValidationError:
        raise _newer(stored) from None


def _newer(stored: Stored) -> RemitError:
    return RemitError("newer_format", f"{stored.subject} was written by a newer Remit: upgrade this one")
