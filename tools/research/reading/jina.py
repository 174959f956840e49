"""Jina Reader, an outside service, for public pages that nothing here could read."""

import asyncio

import aiohttp
import msgspec
from yarl import URL

from ....base.proxy import proxy_for
from ...guarded_http import may_reach
from ..results import Page, UnreadablePageError
from .fetching import MOST_BYTES, USER_AGENT, body_of, one_line

NAME = "jina"
_SERVICE = "https://r.jina.ai"
_SECONDS = 30
_CAUSES = {401: "it refused the key", 402: "the key has no balance", 429: "its rate limit was reached"}


class _Data(msgspec.Struct):
    title: str | None = None
    content: str | None = None
    warning: str | None = None


class _Reply(msgspec.Struct):
    data: _Data


async def is_public(url: URL) -> bool:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, None)
    except OSError:
        return False
    return not (url.user or url.password) and all(may_reach(str(each[4][0]), False) for each in found)


async def read_through_jina(service: str, key: str, url: str) -> Page:
    """Have Jina Reader read the page. Raises UnreadablePageError."""
    headers = {"Authorization": f"Bearer {key}", "Accept": "application/json", "User-Agent": USER_AGENT}
    try:
        async with (
            aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(total=_SECONDS)) as http,
            http.get(
                URL(f"{(service or _SERVICE).rstrip('/')}/{url}", encoded=True),
                allow_redirects=False,
                proxy=proxy_for(service or _SERVICE),
            ) as response,
        ):
            if response.status != 200:
                raise _failure(_CAUSES.get(response.status, f"it answered HTTP {response.status}"))
            data = msgspec.json.decode(await body_of(response, MOST_BYTES), type=_Reply).data
    except (aiohttp.ClientError, TimeoutError, ValueError, msgspec.DecodeError) as error:
        raise _failure(f"it gave no usable answer ({type(error).__name__})") from None
    # A page's own error comes as a warning, beside the text of the error page.
    if data.warning and "error" in data.warning.lower():
        raise _failure(one_line(data.warning))
    if not (text := (data.content or "").strip()):
        raise _failure("it found none either")
    return Page(url, data.title or "", text[:1_000_000], seen_by=NAME)


def _failure(cause: str) -> UnreadablePageError:
    return UnreadablePageError(f"it has no text; the outside service {NAME} was sent the address, and {cause}")
