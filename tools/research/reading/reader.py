"""From an address to its text: fetched and extracted, else rendered, else read by an outside service."""

import asyncio
import sys
from collections.abc import Mapping, Sequence

from cachetools import TTLCache
from msgspec.structs import replace

from ...base import Tool, ToolInvocation
from ...builtin import BuiltinTool
from ..erasure_watcher import ErasureWatcher
from ..results import Page, UnreadablePageError
from ..search.keys import key_of
from ..settings import GROUP, ResearchSettings
from . import outside
from .browser import find_browser, rendered
from .crawl import Crawler
from .extractors import Extracted, Extractors, RawDocument
from .fetching import Fetched, Fetcher, one_line, web_address

_AT_ONCE = 20
_BROWSERS = 2
_READ_SECONDS = 120
_CACHE_SECONDS = 86_400
_CACHE_BYTES = 64_000_000
_PLACEHOLDER_CHARS = 100
"""Less than this, on a page with scripts, is taken for the likes of "Loading..." and so for no text."""


class Reader:
    """Reads the text of web pages and PDFs, and caches it for each user."""

    def __init__(self, settings: ResearchSettings) -> None:
        self._settings = settings
        self._fetcher, self._extractors = Fetcher(settings.allow_private), Extractors()
        self._browsers = asyncio.Semaphore(_BROWSERS)
        # By user, since a quick answer would tell one user what another has read.
        self._pages = TTLCache[tuple[str, str], Page](_CACHE_BYTES, _CACHE_SECONDS, getsizeof=_size_of)
        self._erasures = ErasureWatcher.of(self._pages)
        crawler = Crawler(self._visit, settings.tokens)
        self.tools: list[Tool] = [BuiltinTool(crawler.crawl, GROUP, untrusted=True, cites=True)]

    async def read(self, url: str, run: ToolInvocation) -> Page:
        """The page at this address, from the cache if this user has read it lately. Raises UnreadablePageError."""
        await self._erasures.watch(run)
        key = (run.context.user, str(web_address(url)))
        if page := self._pages.get(key):
            return page
        try:
            async with asyncio.timeout(_READ_SECONDS):
                page = self._pages[key] = await self._read(key[1], run)
        except TimeoutError:
            raise UnreadablePageError(f"it was not read within {_READ_SECONDS} seconds") from None
        return page

    async def read_all(self, urls: Sequence[str], run: ToolInvocation) -> list[Page | UnreadablePageError]:
        slots = asyncio.Semaphore(_AT_ONCE)

        async def read(url: str) -> Page | UnreadablePageError:
            try:
                async with slots:
                    return await self.read(url, run)
            except UnreadablePageError as error:
                return error

        distinct = dict.fromkeys(urls)
        results = dict(zip(distinct, await asyncio.gather(*map(read, distinct)), strict=True))
        return [results[url] for url in urls]

    async def fetch(self, url: str, headers: Mapping[str, str] | None = None) -> Fetched:
        """GET an address with the guards and limits of `read`, and no cache.

        Raises UnreadablePageError, but not for a status.
        """
        return await self._fetcher.fetch(url, headers)

    async def close(self) -> None:
        await self._fetcher.close()
        await self._extractors.close()

    async def _read(self, url: str, run: ToolInvocation) -> Page:
        address, found = await self._visit(url, "")
        if found.text:
            return Page(address, found.title, found.text, found.published, found.is_teaser)
        if found.is_teaser:
            raise UnreadablePageError("it is behind a paywall")
        asked, causes = list[str](), list[str]()
        for name, provider in self._settings.providers.items() if found.is_html else ():
            if (
                name in outside.READERS
                and (key := await key_of(run, name))
                and await outside.is_public(web_address(address))
            ):
                asked.append(name)
                try:
                    page = await outside.read_through(name, provider.base_url.strip(), key, address)
                    return replace(page, seen_by=", ".join(asked))
                except UnreadablePageError as error:
                    causes.append(str(error))
        raise UnreadablePageError(
            "; ".join(["it has no text", *causes]) if causes else found.problem or "it has no text"
        )

    async def _visit(self, url: str, selector: str) -> tuple[str, Extracted]:
        """The address after redirects, and what is there, which may be no text."""
        await self._extractors.warm()
        fetched = await self.fetch(url)
        if fetched.status >= 300:
            raise UnreadablePageError(f"it answered HTTP {fetched.status}" + " (a paywall)" * (fetched.status == 402))
        content_type = fetched.headers.get("Content-Type", "").encode("ascii", "ignore").decode()
        found = await self._extract(RawDocument(fetched.url, content_type, fetched.body, selector))
        if found.has_scripts and not found.is_teaser and len(found.text) < (1 if selector else _PLACEHOLDER_CHARS):
            try:
                found = await self._extract(
                    RawDocument(fetched.url, "text/html", await self._render(fetched), selector)
                )
            except UnreadablePageError as error:
                found = Extracted(is_html=True, links=found.links, problem=f"it has no text without scripts: {error}")
        return fetched.url, found

    async def _extract(self, document: RawDocument) -> Extracted:
        found = await self._extractors.extract(document)
        if found.problem:
            raise UnreadablePageError(one_line(found.problem))
        return found

    async def _render(self, fetched: Fetched) -> bytes:
        if not self._settings.reading.browser:
            raise UnreadablePageError("the browser is turned off")
        if not (program := find_browser()):
            raise UnreadablePageError("no Chromium or Chrome is on the PATH")
        async with self._browsers:
            return await rendered(program, fetched, self._fetcher)


def _size_of(page: Page) -> int:
    return 5000 + sum(map(sys.getsizeof, (page.url, page.title, page.text)))
