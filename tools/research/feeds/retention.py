"""Which of a feed's entries the pool keeps."""

import itertools
from collections.abc import Sequence

from msgspec import json
from msgspec.structs import replace

from ....broker.stores.feed_cache import CachedEntry
from .parsing import MOST_ENTRIES

DAY = 86_400
KEPT_SECONDS = 30 * DAY
_MOST_BYTES = 600_000
"""The most of one feed's entries that, sealed, fits one message of the broker."""


def kept(before: Sequence[CachedEntry], listed: Sequence[CachedEntry], now: float) -> tuple[CachedEntry, ...]:
    """The entries to keep: those the feed lists, then those it dropped most recently, as far as they fit."""
    urls = {entry.url for entry in listed}
    gone = [replace(entry, left=entry.left or now) for entry in before if entry.url not in urls]
    entries = [*(_believable(each, now) for each in listed), *(each for each in gone if not is_expired(each, now))]
    sizes = itertools.accumulate(len(json.encode(entry)) for entry in entries)
    return tuple(entry for entry, size in zip(entries[:MOST_ENTRIES], sizes, strict=False) if size <= _MOST_BYTES)


def is_expired(entry: CachedEntry, now: float) -> bool:
    return 0 < entry.left < now - KEPT_SECONDS


def _believable(entry: CachedEntry, now: float) -> CachedEntry:
    """Remove a date in the future, which would make the entry the latest news for good."""
    return replace(entry, published=None) if entry.published and entry.published.timestamp() > now + DAY else entry
