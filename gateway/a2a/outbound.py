"""Fetches and checks addresses that a caller chose. No error repeats one, since it may hold a secret."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress

import aiohttp
from yarl import URL

from ...base.errors import RemitError
from ...tools.guarded_http import Allowed, guarded_session, may_reach, refusal_in

_LOOKUP_SECONDS = 5


@asynccontextmanager
async def fetching(url: str, allowed: Allowed, deadline: float) -> AsyncGenerator[aiohttp.ClientResponse]:
    """The response, whose body the block reads."""
    address = _parsed(url, "a file's")
    try:
        async with asyncio.timeout_at(deadline), guarded_session(allowed) as session, session.get(address) as response:
            if response.status == 200:
                yield response
                return
            cause = f"its server answered with status {response.status}"
    except TimeoutError:
        cause = "it took too long"
    except (aiohttp.ClientError, ValueError) as error:
        cause = refusal_in(error) or type(error).__name__
    raise RemitError("bad_request", f"a file could not be fetched: {cause}")


async def check_webhook_address(url: str, allowed: Allowed) -> None:
    """Refuse a bad address at once, as a courtesy. The check on each delivery's socket protects the network."""
    address = _parsed(url, "a webhook's")
    with suppress(OSError, UnicodeError):
        async with asyncio.timeout(_LOOKUP_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(address.raw_host, address.port)
        if not any(may_reach(str(each[4][0]), allowed) for each in found):
            raise RemitError("bad_request", "the webhook has a private address, and allow_private does not list it")


def _parsed(url: str, whose: str) -> URL:
    with suppress(ValueError):
        address = URL(url.strip())
        if address.scheme in ("http", "https") and address.raw_host and address.port:
            return address
    raise RemitError("bad_request", f"{whose} URL must be like https://HOST/PATH")
