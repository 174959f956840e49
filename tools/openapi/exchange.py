"""One HTTP request and its reply. It is sent once, and to one origin."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from ..base import ToolFailedError, UnknownOutcomeError

MAX_REPLY_BYTES = 16 << 20
_MAX_REDIRECTS = 5
_CONNECT_SECONDS = 30


class HttpReply(NamedTuple):
    """An API's answer: its status, the headers that matter here, and its body."""

    status: int
    media_type: str
    charset: str | None
    filename: str | None
    location: str
    content: bytes
    """Past `MAX_REPLY_BYTES` it is only the start."""

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # A kept connection that the server has just closed would leave a write's outcome unknown.
        connector=aiohttp.TCPConnector(force_close=True, limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),  # One user's cookies must not go out with another's call.
        middlewares=(_once,),
    )


async def _once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Keep aiohttp from sending a PUT or DELETE again, which it does when it sees a connection error."""
    try:
        return await send(request)
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise ToolFailedError(f"nothing was sent: {error}") from None
    except aiohttp.ClientError as error:
        raise _lost(error) from None


async def exchange(
    session: aiohttp.ClientSession,
    method: str,
    url: URL,
    *,
    headers: Mapping[str, str],
    fixed_query: Mapping[str, str],
    seconds: float,
    body: bytes | None = None,
) -> HttpReply:
    """Send a request once, and read the reply.

    Follows the redirects of a GET or HEAD within the origin. Raises ToolFailedError.
    """
    limits, redirects = aiohttp.ClientTimeout(connect=min(seconds / 2, _CONNECT_SECONDS)), 0
    try:
        async with asyncio.timeout(seconds):
            while True:
                target = _with_query(url, fixed_query) if fixed_query else url
                async with session.request(
                    method, target, headers=headers, data=body, allow_redirects=False, timeout=limits
                ) as response:
                    reply = await _read(response)
                onward = _onward(url, reply) if method in ("GET", "HEAD") else None
                if onward is None or (redirects := redirects + 1) > _MAX_REDIRECTS:
                    return reply
                url = onward
    except TimeoutError:
        raise UnknownOutcomeError(f"no whole reply came within {seconds:g} seconds") from None
    except (aiohttp.ClientError, OSError) as error:
        raise _lost(error) from None


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def _with_query(url: URL, fixed: Mapping[str, str]) -> URL:
    """Add the configured parameters.

    They are not in yarl's spelling, which `Secrets` would miss when the server echoes it.
    """
    url = url.with_fragment(None).without_query_params(*fixed)
    return URL(f"{url}{'&' if url.raw_query_string else '?'}{urlencode(fixed, quote_via=quote)}", encoded=True)


def _onward(url: URL, reply: HttpReply) -> URL | None:
    if reply.status not in (301, 302, 303, 307, 308) or not reply.location:
        return None
    try:
        target = url.join(URL(reply.location))
        return target if same_origin(url, target) and target.user is None else None
    except ValueError:
        return None


async def _read(response: aiohttp.ClientResponse) -> HttpReply:
    content = bytearray()
    while len(content) <= MAX_REPLY_BYTES and (chunk := await response.content.read(1 << 16)):
        content += chunk
    filename = response.content_disposition.filename if response.content_disposition else None
    media_type = response.content_type if "Content-Type" in response.headers else ""
    location = response.headers.get("Location", "")
    return HttpReply(response.status, media_type, response.charset, filename, location, bytes(content))


def _lost(error: Exception) -> UnknownOutcomeError:
    # The error's own text may quote the URL.
    return UnknownOutcomeError(f"the connection ended without a usable reply ({type(error).__name__})")
