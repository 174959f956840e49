"""Running a page's scripts in a headless browser that has no network of its own."""

import asyncio
import contextlib
import os
import re
import shutil
from typing import TYPE_CHECKING

from yarl import URL

from ...documents.pool import without_secrets
from ..results import UnreadablePageError
from .fetching import MOST_BYTES, USER_AGENT, Fetched, Fetcher, one_line

if TYPE_CHECKING:
    from playwright.async_api import Browser, Route

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "microsoft-edge")
_RENDER_SECONDS = 40
_SETTLE_SECONDS = 10
_A_SENTENCE = re.compile(r"(\S\s*){80}")
_MOST_REQUESTS = 100
_MOST_BYTES_IN_ALL = 2 * MOST_BYTES
_FLAGS = (
    # Nothing resolves, not even a numeric address, so what is not routed (WebSockets, preconnects, updates) fails.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--js-flags=--max-old-space-size=512",
)
_ALLOW_ORIGIN = "access-control-allow-origin"


def find_browser() -> str | None:
    return next(filter(None, map(shutil.which, _NAMES)), None)


async def rendered(program: str, fetched: Fetched, fetcher: Fetcher) -> bytes:
    """The page's HTML once its scripts have run. Each page gets a browser of its own. Raises UnreadablePageError."""
    from playwright.async_api import Error, async_playwright

    try:
        async with async_playwright() as playwright, asyncio.timeout(_RENDER_SECONDS):
            # Chromium's sandbox does not start for root.
            browser = await playwright.chromium.launch(
                executable_path=program, args=_FLAGS, chromium_sandbox=os.geteuid() != 0, env={**without_secrets()}
            )
            return await _Visit(fetched, fetcher).html(browser)
    except TimeoutError:
        raise UnreadablePageError(f"the browser did not finish within {_RENDER_SECONDS} seconds") from None
    except Error as error:
        raise UnreadablePageError(f"the browser failed: {one_line(error)}") from None


class _Visit:
    def __init__(self, fetched: Fetched, fetcher: Fetcher) -> None:
        self._first: Fetched | None = fetched
        self._url, self._fetcher = fetched.url, fetcher
        self._requests = self._bytes = 0
        self._fetches: set[asyncio.Task[Fetched]] = set()

    async def html(self, browser: "Browser") -> bytes:
        from playwright.async_api import TimeoutError as NotSettledError

        context = await browser.new_context(user_agent=USER_AGENT, service_workers="block", accept_downloads=False)
        await context.route("**/*", self._answer)
        try:
            page = await context.new_page()
            with contextlib.suppress(NotSettledError):
                await page.goto(self._url, wait_until="networkidle", timeout=_SETTLE_SECONDS * 1000)
            # A quiet network is no finished page: its script may wait for a timer, or for a busy machine.
            with contextlib.suppress(NotSettledError):
                await page.locator("body", has_text=_A_SENTENCE).first.wait_for(
                    state="attached", timeout=_SETTLE_SECONDS * 1000
                )
            html = await page.evaluate("most => document.documentElement.outerHTML.slice(0, most)", MOST_BYTES // 4)
            return str(html).encode(errors="replace")
        finally:
            self._requests = _MOST_REQUESTS
            for fetch in self._fetches:
                fetch.cancel()

    async def _answer(self, route: "Route") -> None:
        from playwright.async_api import Error

        with contextlib.suppress(Error):  # The page may be gone by now.
            if not (fetched := await self._fetch(route)):
                await route.abort()
                return
            # Playwright would otherwise let every origin read the answer.
            defaults = {_ALLOW_ORIGIN: "none", "content-type": "text/html"}
            headers = {name: fetched.headers.get(name, default) for name, default in defaults.items()}
            await route.fulfill(status=fetched.status, headers=headers, body=fetched.body)

    async def _fetch(self, route: "Route") -> Fetched | None:
        request, first, self._first = route.request, self._first, None
        if first:
            return first
        if request.method != "GET" or request.resource_type not in ("document", "script", "xhr", "fetch"):
            return None
        self._requests += 1
        if self._requests > _MOST_REQUESTS or self._bytes > _MOST_BYTES_IN_ALL:
            return None
        self._fetches.add(fetch := asyncio.create_task(self._fetcher.fetch(request.url)))
        (fetched,) = await asyncio.gather(fetch, return_exceptions=True)
        if not isinstance(fetched, Fetched):
            return None
        self._bytes += len(fetched.body)
        # The browser does not see redirects, so it would take another site's answer for the page's own.
        is_same_origin = URL(fetched.url).origin() == URL(request.url).origin()
        return fetched if is_same_origin or request.resource_type == "script" else None
