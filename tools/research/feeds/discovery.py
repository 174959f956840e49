"""Fetching a feed, finding those of a site, and the tool `find_feeds`."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from ...base import ToolInvocation
from ..results import Hits, SearchQuery, UnreadablePageError
from .parsing import MOST_BYTES, Feed, NotAFeedError, parse_feed
from .text import decode, one_line, typed_address, unescape, web_address

if TYPE_CHECKING:
    from ..reading.reader import Reader
    from ..search.searcher import Searcher

_COMMON_PATHS = ("/feed", "/rss", "/feed.xml", "/rss.xml", "/atom.xml", "/index.xml", "/feed.json")
_MOST_LINKS = 8
_MOST_SITES = 5
_LINK = re.compile(r"<(link|a|base)\s([^<>]{1,4000})>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\b(href|type|rel)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""", re.IGNORECASE)
_FEED_TYPE = re.compile(r"(rss|atom|rdf)\+xml|feed\+json|application/json\s*$|text/xml\s*$", re.IGNORECASE)
_FEED_PATH = re.compile(r"\b(rss|atom|feeds?)\b", re.IGNORECASE)


class FetchedFeed(Struct, frozen=True):
    """A feed with its address, and the validators for fetching it again only if it has changed."""

    url: str
    feed: Feed
    etag: str
    modified: str


class _PageError(NotAFeedError):
    def __init__(self, url: str, body: bytes) -> None:
        super().__init__()
        self.url, self.body = url, body


class FeedDiscovery:
    """Fetches feeds, and finds them for a site or a topic."""

    def __init__(self, reader: "Reader", searcher: "Searcher") -> None:
        self._reader, self._searcher = reader, searcher

    async def fetch(self, url: str, etag: str = "", modified: str = "") -> FetchedFeed | None:
        """Fetch and parse a feed. Returns None if it has not changed."""
        conditions = {
            name: value for name, value in (("If-None-Match", etag), ("If-Modified-Since", modified)) if value
        }
        fetched = await self._reader.fetch(url, conditions)
        if fetched.status == 304 and conditions:
            return None
        if fetched.status != 200:
            raise UnreadablePageError(f"the server answered {fetched.status}")
        headers = {name.lower(): value for name, value in fetched.headers.items()}
        try:
            feed = await asyncio.to_thread(parse_feed, fetched.body, fetched.url, headers.get("content-type", ""))
        except NotAFeedError:
            raise _PageError(fetched.url, fetched.body) from None
        return FetchedFeed(url, feed, *(one_line(headers.get(name, ""), 500) for name in ("etag", "last-modified")))

    async def discover(self, url: str) -> list[FetchedFeed]:
        """The feed at this address, or those that the page there links to, or the one at a common path."""
        try:
            return list(filter(None, [await self.fetch(url)]))
        except _PageError as page:
            url, body = page.url, page.body
        for links in await asyncio.to_thread(_links_in, body, url):
            if found := list(filter(None, await asyncio.gather(*map(self._try, links)))):
                return found
        below = f"{urlsplit(url).path.rstrip('/')}/feed"
        for path in dict.fromkeys((below, *_COMMON_PATHS)):
            if guessed := await self._try(web_address(path, url)):
                return [guessed]
        raise UnreadablePageError("it is no feed, and none was found through its links or at common paths")

    async def find_feeds(
        self, run: ToolInvocation, site_or_topic: Annotated[str, Meta(pattern=r"\S", max_length=2000)]
    ) -> str:
        """Find working RSS, Atom and JSON feeds.

        Args:
            site_or_topic: The address of a site or page, or words to search for.
        """
        address, searched = typed_address(site_or_topic), Hits()
        found, problems = await self._discover_all([address] if address else [])
        if not found:
            subject = urlsplit(address).hostname or site_or_topic.strip()
            searched = await self._searcher.search(SearchQuery(f"{subject} RSS feed"), run)
            found, more = await self._discover_all(hit.url for hit in searched.hits[:_MOST_SITES] if hit.url != address)
            problems += [*searched.problems, *more]
        lines = [f"{each.url} ({len(each.feed.entries)} entries): {each.feed.title}" for each in found]
        notes = [f"Problem: {one_line(problem, 300)}" for problem in problems]
        notes.append(f"Outside services that saw the query: {', '.join(searched.seen_by) or 'none'}.")
        return "\n".join([*(lines or ["No feed was found."]), *notes])

    async def _discover_all(self, urls: Iterable[str]) -> tuple[list[FetchedFeed], list[str]]:
        problems: list[str] = []

        async def at(url: str) -> list[FetchedFeed]:
            try:
                return await self.discover(url)
            except UnreadablePageError as error:
                problems.append(f"{url}: {error}")
                return []

        lists = await asyncio.gather(*map(at, urls))
        return list({each.url: each for found in lists for each in found}.values()), problems

    async def _try(self, url: str) -> FetchedFeed | None:
        with suppress(UnreadablePageError):
            return await self.fetch(url)


def _links_in(body: bytes, url: str) -> tuple[list[str], list[str]]:
    """The feeds that a page declares, and its other links that look like one."""
    declared, likely = dict[str, None](), dict[str, None]()
    for tag, inside in _LINK.findall(decode(body[:MOST_BYTES])):
        values = {name.lower(): unescape("".join(value)) for name, *value in _ATTRIBUTE.findall(inside)}
        if not (link := web_address(values.get("href", ""), url)):
            continue
        if tag.lower() == "base":
            url = link
        elif _FEED_TYPE.search(values.get("type", "")):
            declared[link] = None
        elif tag.lower() == "a" and _FEED_PATH.search(link):
            likely[link] = None
    return list(declared)[:_MOST_LINKS], list(likely)[:_MOST_LINKS]
