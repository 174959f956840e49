"""Which agents and users exist, and every definition an agent ever ran under. Sealed, because people wrote them."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from cachetools import LRUCache
from msgspec import ValidationError, json

from ...base.errors import RemitError
from ...events.crypto.sealing import Key, Sealed
from ...events.definition import Card, Definition
from ...events.policy.rights import Roster
from ...events.values import Value
from .. import subjects
from ..jetstream.streams import NOT_DELETED, Stored, Streams

T = TypeVar("T")

_FRESH_SECONDS = 1
_MOST_RECENT = 4096
_EVERYONE = Roster()


class _Item(Value):
    v: int
    sealed: Sealed


class Directory:
    """Stores agents' cards and definitions, the roster of users and other shared entries, with a brief cache."""

    def __init__(self, streams: Streams, key: Key) -> None:
        self._streams = streams
        self._key = key
        self._recent: dict[str, tuple[float, asyncio.Future[Any]]] = {}
        self._definitions: LRUCache[str, Definition] = LRUCache(256)

    async def register(self, card: Card, definition: Definition) -> None:
        await self.define(card.version, definition)
        await self.put(subjects.card(card.name), card)

    async def define(self, version: str, definition: Definition) -> None:
        subject = subjects.definition(version)
        await self._streams.store_after(subject, self._seal(subject, definition), 0)

    async def expect(self, card: Card) -> None:
        """Enters an agent that no worker has served yet, so that its missions queue."""
        subject = subjects.card(card.name)
        await self._streams.store_after(subject, self._seal(subject, card), 0)
        self._recent.clear()

    async def card(self, agent: str) -> Card | None:
        """The agent's card, which may be a second old. That there is none is always checked anew."""
        subject = subjects.card(agent)
        if (card := await self._fresh(subject, lambda: self.get(subject, Card))) is None:
            self._recent.pop(subject, None)
        return card

    async def cards(self) -> list[Card]:
        found = await self.scan(subjects.card("*"), Card)
        return sorted(found, key=lambda card: card.name)

    async def recent_cards(self) -> list[Card]:
        return await self._fresh(subjects.card("*"), self.cards)

    async def register_module(self, name: str, module: Value) -> None:
        await self.put(subjects.module(name), module)

    async def modules(self, kind: type[T]) -> list[T]:
        """The record modules that workers have served, as of at most a second ago."""
        return await self._fresh(every := subjects.module("*"), lambda: self.scan(every, kind))

    async def roster(self) -> Roster:
        """The roster of users, as of at most a second ago."""
        return await self._fresh(subjects.ROSTER, lambda: self.get(subjects.ROSTER, Roster)) or _EVERYONE

    async def stored_roster(self) -> Roster | None:
        """The roster as it is now. None if there has never been one, which differs from one that was cleared."""
        return await self.get(subjects.ROSTER, Roster)

    async def set_first_roster(self, roster: Roster) -> bool:
        """Stores the roster if there has never been one. Returns False if another was first."""
        stored = await self._streams.store_after(subjects.ROSTER, self._seal(subjects.ROSTER, roster), 0)
        self._recent.clear()
        return stored is not None

    async def set_roster(self, roster: Roster) -> None:
        await self.put(subjects.ROSTER, roster)

    async def definition(self, version: str) -> Definition:
        definition = self._definitions.get(version) or await self.get(subjects.definition(version), Definition)
        if definition is None:
            raise RemitError("damaged", f"the definition of agent version {version} is missing")
        self._definitions[version] = definition
        return definition

    async def put(self, subject: str, value: Value) -> None:
        await self._streams.store(subject, self._seal(subject, value))
        self._recent.clear()

    async def replace(self, subject: str, kind: type[T], change: Callable[[T], Value | None]) -> bool:
        """Changes an entry. Returns False if there is none, `change` gives None, or another writer was first."""
        stored = await self._streams.last(subjects.DIRECTORY, subject)
        if stored is None or (value := change(self._open(stored, kind))) is None:
            return False
        return await self._streams.store_after(subject, self._seal(subject, value), stored.seq) is not None

    async def delete(self, subject: str) -> bool:
        """Overwrites an entry on the broker's disk. Returns whether it is gone."""
        if (stored := await self._streams.last(subjects.DIRECTORY, subject)) is None:
            return True
        await self._streams.manage(f"STREAM.MSG.DELETE.{subjects.DIRECTORY}", {"seq": stored.seq}, tolerate=NOT_DELETED)
        # The server has one code for "already gone" and "could not".
        return await self._streams.last(subjects.DIRECTORY, subject) is None

    async def get(self, subject: str, kind: type[T]) -> T | None:
        stored = await self._streams.last(subjects.DIRECTORY, subject)
        return self._open(stored, kind) if stored else None

    async def scan(self, subject: str, kind: type[T]) -> list[T]:
        # An entry that is replaced during the scan comes twice.
        latest = {stored.subject: stored async for stored in self._streams.scan(subjects.DIRECTORY, subject)}
        return [self._open(stored, kind) for stored in latest.values()]

    async def _fresh(self, name: str, read: Callable[[], Awaitable[T]]) -> T:
        """Calls `read`, and shares its result among all who ask within a second."""
        asked_at, reading = self._recent.get(name) or (0.0, None)
        if reading is None or (reading.done() and time.monotonic() - asked_at > _FRESH_SECONDS):
            if len(self._recent) >= _MOST_RECENT:
                self._recent.clear()
            self._recent[name] = (time.monotonic(), reading := asyncio.ensure_future(read()))
        return reading.result() if reading.done() else await asyncio.shield(reading)

    def _seal(self, subject: str, value: Value) -> bytes:
        return json.encode(_Item(1, self._key.seal(json.encode(value), subject)))

    def _open(self, stored: Stored, kind: type[T]) -> T:
        plain = self._key.open(json.decode(stored.data, type=_Item).sealed, stored.subject)
        try:
            return json.decode(plain, type=kind)
        except ValidationError:
            raise RemitError(
                "newer_format", f"{stored.subject} was written by a newer Remit: upgrade this one"
            ) from None
