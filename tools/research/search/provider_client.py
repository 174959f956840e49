"""One request to a search server or provider, bounded, with its failure in words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import aiohttp

from ....base.errors import RemitError
from ....base.json import Json, parse_json
from ....base.proxy import proxy_for
from ...base import ToolFailedError
from ...secrets import Secrets

T = TypeVar("T")

SEARCH_SECONDS = 20
MAX_REPLY_BYTES = 4_000_000

_MEANINGS = {
    400: "it did not accept the request",
    401: "it did not accept the key",
    402: "the account has no credit left",
    403: "it refused the request",
    422: "it did not accept the request",
    429: "too many requests",
    432: "the plan's limit is reached",
    433: "the spending limit is reached",
}


class ProviderError(ToolFailedError):
    """A search server or provider failed. The message is one line, and holds no key."""


@dataclass(frozen=True)
class ProviderCall:
    """One HTTP request to a search service, relative to its base URL."""

    path: str
    headers: Mapping[str, str] = field(default_factory=dict[str, str], repr=False)
    parameters: Json | None = None
    body: Json | None = None
    """The JSON body. With one the request is a POST, and otherwise a GET."""
    meanings: Mapping[int | str, str] = field(default_factory=dict[int | str, str])
    """What a status, or a code in the error, means where this service has a meaning of its own."""


class ProviderClient:
    """Sends requests to search services over one session, and scrubs the key from their replies."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    async def ask(
        self, base_url: str, call: ProviderCall, read: Callable[[Any], T], key: str = "", seconds: float = 0
    ) -> T:
        """What `read` makes of the reply. Raises ProviderError."""
        hidden = Secrets("a provider")
        hidden.hide(key)
        status, data = await self._send(base_url.strip().rstrip("/") + call.path, call, seconds or SEARCH_SECONDS)
        try:
            reply = hidden.scrub_values(parse_json(data, "the reply"))
        except RemitError:
            reply = None
        if status != 200:
            raise ProviderError(_explained(status, reply, call))
        try:
            return read(reply)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise ProviderError("its reply is not the JSON that was expected") from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _send(self, url: str, call: ProviderCall, seconds: float) -> tuple[int, bytes]:
        # Users share the session, so it keeps no cookies.
        self._session = self._session or aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
        try:
            async with self._session.request(
                "POST" if call.body else "GET",
                url,
                params=call.parameters,
                json=call.body,
                headers={"Accept": "application/json", **call.headers},
                allow_redirects=False,
                proxy=proxy_for(url),
                timeout=aiohttp.ClientTimeout(total=seconds),
            ) as response:
                data = bytearray()
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > MAX_REPLY_BYTES:
                        raise ProviderError(f"its reply is larger than {MAX_REPLY_BYTES:,} bytes")
                return response.status, bytes(data)
        except TimeoutError:
            raise ProviderError(f"it did not answer within {seconds:g} seconds") from None
        except ValueError:
            raise ProviderError("its address in the configuration is not like https://HOST") from None
        except aiohttp.ClientError as error:  # Its text may hold the address, and so the query.
            raise ProviderError(f"it could not be reached ({type(error).__name__})") from None


def one_line(text: object, most: int) -> str:
    return " ".join(str(text).split())[:most]


def _explained(status: int, reply: Any, call: ProviderCall) -> str:
    said = " ".join(_words(reply))
    other = "it redirects, which is not followed" if 300 <= status < 400 else "it failed"
    by_code = (text for code, text in call.meanings.items() if isinstance(code, str) and code in said)
    meaning = next(by_code, None) or call.meanings.get(status) or _MEANINGS.get(status, other)
    return f"{meaning} (HTTP {status}{said and ': '}{one_line(said, 160)})"


def _words(error: Any) -> list[str]:
    if isinstance(error, dict):
        return [word for key in ("code", "error", "detail", "message") for word in _words(error.get(key))]
    return [error] if isinstance(error, str) else []
