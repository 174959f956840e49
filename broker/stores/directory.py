"""Which agents and users exist, and every definition an agent ever ran under. Sealed, because people wrote them."""

import asyncio
import hashlib
import time
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from cachetools import LRUCache
from msgspec import ValidationError, json, structs

from ...base.errors import RemitError
from ...events.crypto.sealing import Key, Sealed
from ...events.definition import Card, Definition
from ...events.policy.members import Membership, members_of
from ...events.policy.rights import Roster
from ...events.values import Value
from .. import subjects
from ..jetstream.snapshot import read_after
from ..jetstream.streams import NOT_DELETED, Stored, Streams

T = TypeVar("T")

_FRESH_SECONDS = 1
_MOST_RECENT = 4096
_PART_BYTES = 256 << 10
_WHOLE, _IN_PARTS = 1, 2
"""The versions of an item."""
_EVERYONE = Roster()


class _Item(Value):
    v: int
    sealed: Sealed


class _Parts(Value):
    """What stands in place of a definition that is too large for one message. Its parts are its JSON, compressed."""

    digest: str
    count: int


class Directory:
    """Stores agents' cards and definitions, the roster of users and other shared entries, with a brief cache."""

    def __init__(self, streams: Streams, key: Key) -> None:
        self._streams = streams
        self._key = key
        self._recent: dict[str, tuple[float, asyncio.Future[Any]]] = {}
        self._definitions: LRUCache[str, Definition] = LRUCache(256)
        self._memberships: dict[str, Membership] = {}
        self._memberships_through, self._reading_members = 0, asyncio.Lock()
        self._with_members: tuple[Roster, Roster, float] | None = None
        """The stored roster, the same with its members, and when the first of those lapses."""

    async def register(self, card: Card, definition: Definition) -> None:
        await self.define(card.version, definition)
        await self.put(subjects.card(card.name), card)
        self._recent.clear()

    async def define(self, version: str, definition: Definition) -> None:
        subject, plain = subjects.definition(version), json.encode(definition)
        size = min(_PART_BYTES, self._streams.max_message // 2)
        if len(plain) <= size:
            await self._streams.store_after(subject, self._item(subject, plain), 0)
        elif await self._streams.last(subjects.DIRECTORY, subject) is None:
            packed = await asyncio.to_thread(zlib.compress, plain)
            # Named by their content: two workers may write one version at once, and in different bytes.
            digest, starts = hashlib.sha256(b"%d %b" % (size, packed)).hexdigest()[:32], range(0, len(packed), size)
            for number, start in enumerate(starts):
                part = subjects.definition_part(digest, number)
                await self._streams.store_after(part, self._item(part, packed[start : start + size]), 0)
            head = self._item(subject, json.encode(_Parts(digest, len(starts))), _IN_PARTS)
            await self._streams.store_after(subject, head, 0)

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
        """The roster of users, with its members, as of at most a second ago."""
        return await self._fresh(subjects.ROSTER, self._read_roster)

    async def memberships(self) -> dict[str, Membership]:
        """By each person's key, as of at most a second ago. Lapsed ones are among them."""
        await self.roster()
        return self._memberships

    async def _read_roster(self) -> Roster:
        stored = await self.stored_roster() or _EVERYONE
        if stored.provider is None:
            return stored
        async with self._reading_members:
            changes = self.changes(subjects.membership("*"), Membership, self._memberships_through)
            async for sequence, key, membership in changes:
                self._memberships_through, self._memberships[key], self._with_members = sequence, membership, None
            known, now = self._with_members, time.time()
            if known is None or known[0] != stored or known[2] <= now:
                people = self._memberships.values()
                lapse = min((each.until for each in people if each.until > now), default=float("inf"))
                whole = structs.replace(stored, members=members_of(stored.provider, people, now))
                known = self._with_members = (stored, whole, lapse)
            return known[1]

    async def changes(self, pattern: str, kind: type[T], after: int) -> AsyncIterator[tuple[int, str, T]]:
        """Yields the entries written after that sequence, each with its sequence and its subject's last token."""
        async for each in read_after(self._streams, subjects.DIRECTORY, pattern, after):
            yield each.seq, each.subject.rpartition(".")[2], self._open(Stored(each.subject, each.seq, each.data), kind)

    async def stored_roster(self) -> Roster | None:
        """The roster as it is now, without members. None if there has never been one, unlike one that was cleared."""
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

    async def update(self, subject: str, kind: type[T], change: Callable[[T | None], T | None]) -> T | None:
        """Creates or changes an entry, again if another writer was first. Returns it, or None if `change` gave None."""
        while True:
            stored = await self._streams.last(subjects.DIRECTORY, subject)
            if not isinstance(value := change(stored and self._open(stored, kind)), Value):
                return None
            if await self._streams.store_after(subject, self._seal(subject, value), stored.seq if stored else 0):
                self._recent.clear()
                return value

    async def delete(self, subject: str) -> bool:
        """Overwrites an entry on the broker's disk. Returns whether it is gone."""
        if (stored := await self._streams.last(subjects.DIRECTORY, subject)) is None:
            return True
        await self._streams.manage(f"STREAM.MSG.DELETE.{subjects.DIRECTORY}", {"seq": stored.seq}, tolerate=NOT_DELETED)
        # The server has one code for "already gone" and "could not".
        return await self._streams.last(subjects.DIRECTORY, subject) is None

    async def get(self, subject: str, kind: type[T]) -> T | None:
        if (stored := await self._streams.last(subjects.DIRECTORY, subject)) is None:
            return None
        item = json.decode(stored.data, type=_Item)
        plain = self._key.open(item.sealed, subject)
        if item.v == _IN_PARTS:
            plain = await self._joined(subject, _decode(subject, plain, _Parts))
        return _decode(subject, plain, kind)

    async def _joined(self, subject: str, parts: _Parts) -> bytes:
        packed = bytearray()
        for number in range(parts.count):
            stored = await self._streams.last(subjects.DIRECTORY, subjects.definition_part(parts.digest, number))
            if stored is None:
                raise RemitError("damaged", f"part {number} of {subject} is missing")
            packed += self._plain(stored)
        return zlib.decompress(packed)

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
        return self._item(subject, json.encode(value))

    def _item(self, subject: str, plain: bytes, version: int = _WHOLE) -> bytes:
        return json.encode(_Item(version, self._key.seal(plain, subject)))

    def _plain(self, stored: Stored) -> bytes:
        return self._key.open(json.decode(stored.data, type=_Item).sealed, stored.subject)

    def _open(self, stored: Stored, kind: type[T]) -> T:
        return _decode(stored.subject, self._plain(stored), kind)


def _decode(subject: str, plain: bytes, kind: type[T]) -> T:
    try:
        return json.decode(plain, type=kind)
    except ValidationError:
        raise RemitError("newer_format", f"{subject} was written by a newer Remit: upgrade this one") from None
