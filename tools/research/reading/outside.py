"""Jina Reader and Firecrawl, outside services for public pages that nothing here could read."""

import asyncio

import aiohttp
import msgspec
from yarl import URL

from ....base.proxy import proxy_for
from ...guarded_http import may_reach
from ..results import Page, UnreadablePageError
from .fetching import MOST_BYTES, USER_AGENT, body_of, one_line

_ADDRESSES = {"jina": "https://r.jina.ai", "firecrawl": "https://api.firecrawl.dev"}
READERS = tuple(_ADDRESSES)
_SECONDS = 30
_CAUSES = {401: "it refused the key", 402: "the key has no balance", 429: "its rate limit was reached"}


class _Metadata(msgspec.Struct, rename="camel"):
    title: str | list[str] | None = None
    status_code: int | None = None


class _Data(msgspec.Struct):
    """Jina gives the first three, and Firecrawl the others."""

    title: str | None = None
    content: str | None = None
    warning: str | None = None
    markdown: str | None = None
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


class _Reply(msgspec.Struct):
    data: _Data


async def is_public(url: URL) -> bool:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, None)
    except OSError:
        return False
    return not (url.user or url.password) and all(may_reach(str(each[4][0]), False) for each in found)


async def read_through(name: str, base_url: str, key: str, url: str) -> Page:
    """Have one of the READERS read the page. Raises UnreadablePageError, whose message names the service."""

    def failure(cause: str) -> UnreadablePageError:
        return UnreadablePageError(f"the outside service {name} was sent the address, and {cause}")

    service = (base_url or _ADDRESSES[name]).rstrip("/")
    headers = {"Authorization": f"Bearer {key}", "Accept": "application/json", "User-Agent": USER_AGENT}
    try:
        method, address, body = "GET", URL(f"{service}/{url}", encoded=True), None
        if name == "firecrawl":
            # It would otherwise answer from, and add to, a cache that all its customers share.
            body = {"url": url, "formats": ["markdown"], "onlyMainContent": True, "maxAge": 0, "storeInCache": False}
            method, address = "POST", URL(f"{service.removesuffix('/v2')}/v2/scrape")
        async with (
            aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(total=_SECONDS)) as http,
            http.request(method, address, json=body, allow_redirects=False, proxy=proxy_for(service)) as response,
        ):
            if response.status != 200:
                raise failure(_CAUSES.get(response.status, f"it answered HTTP {response.status}"))
            data = msgspec.json.decode(await body_of(response, MOST_BYTES), type=_Reply).data
    except (aiohttp.ClientError, TimeoutError, ValueError, msgspec.DecodeError) as error:
        raise failure(f"it gave no usable answer ({type(error).__name__})") from None
    # A page's own error comes as a status or a warning, beside the text of the error page.
    if (status := data.metadata.status_code or 200) >= 400:
        raise failure(f"the page answered it HTTP {status}")
    if name == "jina" and data.warning and "error" in data.warning.lower():
        raise failure(one_line(data.warning))
    if not (text := (data.content or data.markdown or "").strip()):
        raise failure("it found none either")
    title = data.title or data.metadata.title or ""
    return Page(url, title if isinstance(title, str) else title[0], text[:1_000_000], seen_by=name)
