"""The entries of the curated feeds, shared by all workers, and the tool `ingest_feeds`."""

import asyncio
import heapq
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ....broker.stores.feed_cache import CachedEntry, CachedFeed, FeedCache
from ...base import Tool, ToolFailedError, ToolInvocation
from ...builtin import BuiltinTool
from ..results import Hit, Hits, SearchQuery, UnreadablePageError
from ..settings import GROUP, ResearchSettings
from .curated import curated
from .discovery import FeedDiscovery, FetchedFeed
from .retention import DAY, is_expired, kept
from .text import one_line, without_secrets

if TYPE_CHECKING:
    from ..ranking.ranker import Ranker
    from ..reading.reader import Reader
    from ..search.searcher import Searcher

FRESH_SECONDS = 30 * 60
RETRY_SECONDS = 5 * 60
SEARCH_WAITS_SECONDS = 8.0
_INGEST_WAITS_SECONDS = 240.0
_AT_ONCE = 10
_MOST_RANKED = 10_000
_MOST_HITS = 20
_DAYS = {"day": 1, "week": 7, "month": 31, "year": 366}


class FeedPool:
    """Searches the curated feeds, refreshes those that are stale, and shares their entries with other workers."""

    def __init__(
        self, settings: ResearchSettings, folder: Path, reader: "Reader", searcher: "Searcher", ranker: "Ranker"
    ) -> None:
        self._feeds = {address: CachedFeed(address) for address in curated(settings, folder)}
        self._discovery, self._ranker = FeedDiscovery(reader, searcher), ranker
        self._shared: FeedCache | None = None
        self._refreshing: dict[str, asyncio.Task[None]] = {}
        self._catching_up, self._places = asyncio.Lock(), asyncio.Semaphore(_AT_ONCE)
        self.tools: list[Tool] = [
            BuiltinTool(each, GROUP, untrusted=True) for each in (self.ingest_feeds, self._discovery.find_feeds)
        ]

    async def search(self, query: SearchQuery, run: ToolInvocation) -> Hits:
        if not self._feeds:
            return Hits()
        await self._catch_up(run)
        now = time.time()
        stale = [name for name, feed in self._feeds.items() if _is_stale(feed, now)]
        self._start(stale)
        # One that failed last time is not waited for.
        await self._refresh([name for name in stale if not self._feeds[name].problem], SEARCH_WAITS_SECONDS)
        problems = self._problems()
        entries = await asyncio.to_thread(_candidates, list(self._feeds.values()), query, now)
        texts = [f"{entry.title}\n{entry.snippet}" for entry in entries]
        order = await self._ranker.rank([query], texts, [entry.published for entry in entries]) if entries else []
        best = (entries[n] for n in order[:_MOST_HITS])
        return Hits(tuple(Hit(e.url, e.title or e.snippet[:80], e.snippet, e.published) for e in best), problems)

    async def ingest_feeds(self, run: ToolInvocation) -> str:
        """Fetch the curated feeds now, and pool their new entries for later searches."""
        if not self._feeds:
            raise ToolFailedError("no feed is configured: set feeds or opml under [research]")
        await self._catch_up(run)
        before = self._urls()
        # The longest unchecked first, so that none starves when time runs out.
        await self._refresh(sorted(self._feeds, key=lambda name: self._feeds[name].checked), _INGEST_WAITS_SECONDS)
        after = self._urls()
        summary = f"Feeds: {len(self._feeds)}. Entries: {len(after)}, of which new: {len(after - before)}."
        return "\n".join([summary, *(f"Problem: {problem}" for problem in self._problems())])

    async def close(self) -> None:
        tasks = list(self._refreshing.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _urls(self) -> set[str]:
        return {entry.url for feed in self._feeds.values() for entry in feed.entries}

    def _problems(self) -> tuple[str, ...]:
        causes = {name: feed.problem for name, feed in self._feeds.items() if feed.problem}
        causes = dict.fromkeys(self._refreshing, "it has not answered yet") | causes
        return tuple(f"the feed {without_secrets(name)} was not updated: {cause}" for name, cause in causes.items())

    async def _catch_up(self, run: ToolInvocation) -> None:
        """Take in what other workers fetched.

        Outside a mission there is no broker, and the pool is this process's own.
        """
        if run.recorded is None:
            return
        async with self._catching_up:
            deployment = run.recorded.deployment
            self._shared = self._shared or FeedCache(deployment.streams, await deployment.keys.for_directory())
            async for feed in self._shared.changes():
                if feed.address in self._feeds and feed.checked > self._feeds[feed.address].checked:
                    self._feeds[feed.address] = feed

    def _start(self, addresses: Sequence[str]) -> None:
        for address in addresses:
            if address not in self._refreshing:
                self._refreshing[address] = asyncio.create_task(self._update(address))

    async def _refresh(self, addresses: Sequence[str], seconds: float) -> None:
        """Update these feeds, waiting at most `seconds`.

        A feed that takes longer is still fetched, for the next search.
        """
        self._start(addresses)
        if addresses:
            done, _ = await asyncio.wait([self._refreshing[address] for address in addresses], timeout=seconds)
            for task in done:
                task.result()

    async def _update(self, address: str) -> None:
        try:
            async with self._places:
                feed = await self._fetched(self._feeds[address])
            if self._shared:
                await self._shared.put(feed)
            self._feeds[address] = feed
        finally:
            del self._refreshing[address]

    async def _fetched(self, feed: CachedFeed) -> CachedFeed:
        try:
            found = await self._locate(feed)
        except UnreadablePageError as error:
            cause = str(error).replace(feed.address, without_secrets(feed.address))
            return replace(feed, checked=time.time(), problem=one_line(cause, 200))
        now = time.time()
        listed = found.feed.entries if found else [entry for entry in feed.entries if not entry.left]
        if found:
            feed = replace(feed, url=found.url, etag=found.etag, modified=found.modified)
        return replace(feed, checked=now, problem="", entries=kept(feed.entries, listed, now))

    async def _locate(self, feed: CachedFeed) -> FetchedFeed | None:
        """Fetch a feed, or return None if it has not changed.

        One that failed before may have moved, and is looked for anew.
        """
        if feed.url and not feed.problem:
            return await self._discovery.fetch(feed.url, feed.etag, feed.modified)
        if feed.url not in ("", feed.address):
            with suppress(UnreadablePageError):
                return await self._discovery.fetch(feed.url)
        return (await self._discovery.discover(feed.address))[0]


def _is_stale(feed: CachedFeed, now: float) -> bool:
    return now - feed.checked >= (RETRY_SECONDS if feed.problem else FRESH_SECONDS)


def _candidates(feeds: Sequence[CachedFeed], query: SearchQuery, now: float) -> list[CachedEntry]:
    """The entries in the query's time range, each address once, the latest first.

    An entry without a date is in no time range.
    """
    since = now - _DAYS[query.time_range] * DAY if query.time_range in _DAYS else None
    entries = {
        entry.url: entry
        for feed in feeds
        for entry in reversed(feed.entries)
        if not is_expired(entry, now) and (since is None or (entry.published and entry.published.timestamp() >= since))
    }
    return heapq.nlargest(
        _MOST_RANKED,
        entries.values(),
        lambda entry: entry.published.timestamp() if entry.published else entry.left or now,
    )
