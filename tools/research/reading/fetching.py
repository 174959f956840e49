"""GET for addresses that others chose: guarded, bounded, and polite to each site."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Mapping
from importlib.metadata import version

import aiohttp
from cachetools import TTLCache
from msgspec import Struct
from protego import Protego
from yarl import URL

from ...guarded_http import Allowed, guarded_session, refusal_in
from ..results import UnreadablePageError

ROBOT = "Remit"
USER_AGENT = f"{ROBOT}/{version('remit')} (research agent; honours robots.txt)"
MOST_BYTES = 20_000_000
REQUEST_SECONDS = 20
_FETCH_SECONDS = 60
_MOST_REDIRECTS = 5
_MOST_URL_CHARS = 4000
_ROBOTS_BYTES = 512_000
_ROBOTS_SECONDS = 3600
_DOWN_SECONDS = 30
_AT_ONCE_A_SITE = 4
_LONGEST_WAIT = 10
_LONGEST_BAN = 3600
_REDIRECTS = (301, 302, 303, 307, 308)


class Fetched(Struct, frozen=True):
    """The answer to a GET, with its body decompressed."""

    url: str
    """After redirects."""
    status: int
    headers: Mapping[str, str]
    """Names match in any letter case."""
    body: bytes


class _Site:
    def __init__(self) -> None:
        self.robots: Protego | None = None
        self.asking_robots = asyncio.Lock()
        self.delay = 0.0
        self._slots, self._queue = asyncio.Semaphore(_AT_ONCE_A_SITE), asyncio.Lock()
        self._next = 0.0

    def back_off(self, retry_after: str) -> None:
        seconds = min(float(retry_after), _LONGEST_BAN) if retry_after.isdecimal() else 60
        self._next = max(self._next, time.monotonic() + seconds)

    @property
    def is_banned(self) -> bool:
        return self._next - time.monotonic() > _LONGEST_WAIT

    @contextlib.asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        async with self._slots:
            async with self._queue:
                while (wait := self._next - time.monotonic()) > 0:
                    if self.is_banned:
                        raise UnreadablePageError(
                            f"the site asked to be left alone (HTTP 429) for {wait:.0f} more seconds"
                        )
                    await asyncio.sleep(wait)
                self._next = time.monotonic() + self.delay
            yield


class Fetcher:
    """Fetches public addresses, honouring each site's robots.txt, crawl delay and rate limit."""

    def __init__(self, allowed: Allowed) -> None:
        self._allowed: Allowed = allowed
        self._session: aiohttp.ClientSession | None = None
        self._sites = TTLCache[URL, _Site](500, _ROBOTS_SECONDS)
        self._down = TTLCache[URL, str](500, _DOWN_SECONDS)

    async def fetch(self, url: str, headers: Mapping[str, str] | None = None) -> Fetched:
        """GET an address, following redirects. Raises UnreadablePageError, but not for a status."""
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                return await self._follow(web_address(url), headers or {}, is_robots=False)
        except TimeoutError:
            raise UnreadablePageError(f"it was not fetched within {_FETCH_SECONDS} seconds") from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _follow(self, url: URL, headers: Mapping[str, str], *, is_robots: bool) -> Fetched:
        for _ in range(_MOST_REDIRECTS + 1):
            fetched = await (self._get(url, {}, _ROBOTS_BYTES) if is_robots else self._get_politely(url, headers))
            if fetched.status not in _REDIRECTS or "Location" not in fetched.headers:
                if len(fetched.body) > MOST_BYTES:
                    raise UnreadablePageError(f"it is larger than {MOST_BYTES // 1_000_000} MB")
                return fetched
            before, url = url, web_address(fetched.headers["Location"], url)
            if before.origin() != url.origin():
                headers = {k: v for k, v in headers.items() if k.lower() not in ("authorization", "cookie")}
        raise UnreadablePageError(f"it redirects more than {_MOST_REDIRECTS} times")

    async def _get_politely(self, url: URL, headers: Mapping[str, str]) -> Fetched:
        site = self._sites.setdefault(url.origin(), _Site())
        async with site.asking_robots:
            if site.robots is None:
                site.robots = await self._robots_of(url.origin())
                site.delay = min(site.robots.crawl_delay(ROBOT) or 0, _LONGEST_WAIT)
        if not await asyncio.to_thread(site.robots.can_fetch, str(url), ROBOT):
            raise UnreadablePageError("the site's robots.txt does not allow it")
        fetched = await self._get_in_slot(site, url, headers)
        return await self._get_in_slot(site, url, headers) if fetched.status == 429 and not site.is_banned else fetched

    async def _get_in_slot(self, site: _Site, url: URL, headers: Mapping[str, str]) -> Fetched:
        async with site.slot():
            fetched = await self._get(url, headers, MOST_BYTES)
            if fetched.status == 429:
                site.back_off(fetched.headers.get("Retry-After", "").strip())
            return fetched

    async def _robots_of(self, origin: URL) -> Protego:
        if cause := self._down.get(origin):
            raise UnreadablePageError(cause)
        try:
            fetched = await self._follow(origin / "robots.txt", {}, is_robots=True)
            if fetched.status >= 500 or fetched.status == 429:
                raise UnreadablePageError(
                    f"its robots.txt answered HTTP {fetched.status}, so what is allowed is not known"
                )
        except UnreadablePageError as error:
            self._down[origin] = str(error)
            raise
        rules = fetched.body[:_ROBOTS_BYTES].decode("utf-8-sig", "replace") if fetched.status < 300 else ""
        return await asyncio.to_thread(Protego.parse, rules)

    async def _get(self, url: URL, headers: Mapping[str, str], most: int) -> Fetched:
        self._session = self._session or guarded_session(self._allowed, headers={"User-Agent": USER_AGENT})
        timeout = aiohttp.ClientTimeout(total=REQUEST_SECONDS)
        try:
            async with self._session.get(url, headers=headers, allow_redirects=False, timeout=timeout) as response:
                body = b"" if response.status in _REDIRECTS else await body_of(response, most)
                return Fetched(str(url), response.status, response.headers, body)
        except TimeoutError:
            raise UnreadablePageError(f"it did not answer in full within {REQUEST_SECONDS} seconds") from None
        except (aiohttp.ClientError, ValueError) as error:
            raise UnreadablePageError(refusal_in(error) or f"the request failed: {one_line(error)}") from None


async def body_of(response: aiohttp.ClientResponse, most: int) -> bytes:
    """Read the body, decompressed, and only up to a little more than `most` bytes."""
    body = bytearray()
    while len(body) <= most and (chunk := await response.content.read(65536)):
        body += chunk
    return bytes(body)


def web_address(text: str, base: URL | None = None) -> URL:
    """Parse an http or https address, and drop its fragment. Raises UnreadablePageError."""
    if len(text) > _MOST_URL_CHARS:
        raise UnreadablePageError(f"the address is longer than {_MOST_URL_CHARS} characters")
    with contextlib.suppress(ValueError):
        url = base.join(URL(text.strip())) if base else URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url.with_path(url.raw_path, encoded=True, keep_query=True)
    raise UnreadablePageError(f"it {'redirects to what ' if base else ''}is not an http:// or https:// address")


def one_line(said: object) -> str:
    """Put an outsider's text on one line. It must not begin a line of a result, where it could pose as a source."""
    return " ".join(str(said).split())[:200] or type(said).__name__
