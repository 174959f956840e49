"""The order of the missions in each conversation. It holds only their ids."""

from collections.abc import AsyncIterator
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from msgspec import json

from ...events.ids import TaskId
from ...events.values import Value
from .. import subjects
from ..jetstream.streams import Streams

KEPT = 100
"""Of the missions before the newest one that has begun."""
ARRIVAL_SECONDS = 10
"""A mission takes its place before its first commit. After so long, that is taken not to come."""
_REMEMBERED = 128
"""Conversations whose order a process keeps in memory."""


class Place(NamedTuple):
    """A mission's place in its conversation, and when it took that place."""

    mission: str
    since: float
    states_terms: bool = False


class _Stored(Value):
    v: int
    states_terms: bool = False


_orders: WeakKeyDictionary[Streams, LRUCache[str, list[tuple[int, Place]]]] = WeakKeyDictionary()
"""For each connection and conversation, the first places with their sequences. None can be added among them."""


class Conversations:
    """Keeps each conversation's missions in the order in which they joined it."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams

    async def join(self, id: TaskId, agent: str, conversation: str, *, states_terms: bool = False) -> None:
        subject = subjects.conversation(id.user, agent, conversation, id.mission)
        await self._streams.store_after(subject, json.encode(_Stored(1, states_terms)), 0)

    async def before(self, id: TaskId, agent: str, conversation: str) -> AsyncIterator[Place]:
        """Yields the earlier missions, newest first.

        Yields nothing for a mission whose own place was forgotten: those that are left came after it.
        """
        find = partial(self._streams.next, subjects.CONVERSATIONS)
        own = await find(subjects.conversation(id.user, agent, conversation, id.mission), 0)
        if (
            own is None
            or (first := await find(every := subjects.conversation(id.user, agent, conversation, "*"), 0)) is None
        ):
            return
        orders = _orders.setdefault(self._streams, LRUCache(_REMEMBERED))
        known = [each for each in orders.get(every, ()) if first.seq <= each[0] < own.seq]
        # A stream is read forwards only. Growing windows spare one at the end of a long queue from reading all of it.
        unread = known[-1][0] + 1 if known else first.seq
        end, width, later = own.seq, 2, list[tuple[int, Place]]()
        while end > unread:
            after = start = max(end - width - 1, unread - 1)
            places: list[tuple[int, Place]] = []
            while (stored := await find(every, after)) and (after := stored.seq) < end:
                states_terms = json.decode(stored.data, type=_Stored).states_terms
                places.append((after, Place(stored.subject.rpartition(".")[2], stored.timestamp, states_terms)))
            for _, place in reversed(places):
                yield place
            end, width, later = start + 1, width * 4, places + later
        if len(known) + len(later) <= 2 * KEPT:
            orders[every] = known + later
        for _, place in reversed(known):
            yield place

    async def forget(self, user: str, agent: str, conversation: str, places: list[Place]) -> None:
        for place in places:
            subject = subjects.conversation(user, agent, conversation, place.mission)
            await self._streams.delete_before(subjects.CONVERSATIONS, subject, 2**63)

    async def remove(self, id: TaskId) -> None:
        await self._streams.delete_before(
            subjects.CONVERSATIONS, subjects.conversation(id.user, "*", "*", id.mission), 2**63
        )
