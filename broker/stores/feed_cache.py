"""The feed pool: one sealed message for each feed, which any worker may replace."""

import hashlib
from collections.abc import AsyncIterator
from datetime import datetime

from msgspec import ValidationError, json

from ...base.errors import RemitError
from ...events.crypto.sealing import Key, Sealed
from ...events.values import Value
from .. import subjects
from ..jetstream.streams import Streams


class CachedEntry(Value):
    """One article of a feed, as it was last fetched."""

    url: str
    title: str
    snippet: str = ""
    published: datetime | None = None
    left: float = 0
    """When it was first missed in its feed."""


class CachedFeed(Value):
    """A feed's entries, and what is needed to fetch it again only if it has changed."""

    address: str
    """As configured."""
    checked: float = 0
    url: str = ""
    """Of the feed itself, which differs if the address is a page."""
    etag: str = ""
    modified: str = ""
    problem: str = ""
    entries: tuple[CachedEntry, ...] = ()


class _Item(Value):
    v: int
    sealed: Sealed


class FeedCache:
    """Shares fetched feeds among all workers."""

    def __init__(self, streams: Streams, key: Key) -> None:
        self._streams, self._key = streams, key
        self._read_to = 0

    async def put(self, feed: CachedFeed) -> None:
        subject = subjects.feed(hashlib.sha256(self._key.reveal() + feed.address.encode()).hexdigest()[:32])
        await self._streams.store(subject, json.encode(_Item(1, self._key.seal(json.encode(feed), subject))))

    async def changes(self) -> AsyncIterator[CachedFeed]:
        """Yields the feeds stored since the last call. For one caller at a time."""
        while stored := await self._streams.next(subjects.FEEDS, subjects.feed("*"), self._read_to):
            plain = self._key.open(json.decode(stored.data, type=_Item).sealed, stored.subject)
            try:
                feed = json.decode(plain, type=CachedFeed)
            except ValidationError:
                raise RemitError("newer_format", "a newer Remit wrote to the feed pool: upgrade this one") from None
            self._read_to = stored.seq
            yield feed
