"""Stops an address that keeps failing to sign in from trying further."""

import hashlib
import secrets
import time
from contextlib import suppress
from ipaddress import ip_address, ip_network

from aiohttp import web
from cachetools import TTLCache

from .cookies import SESSION_HEADER

MOST_FAILURES = 30
WINDOW_SECONDS = 60
_REMEMBERED = 100_000
_ACCEPTED_SECONDS = 86_400


class Throttle:
    """Counts each address's failures in the last minute.

    Many people can share an address. So one wrong credential counts once however often it comes, and one that was
    accepted lately is never held up.
    """

    def __init__(self) -> None:
        self._failures: TTLCache[str, dict[bytes, float]] = TTLCache(_REMEMBERED, WINDOW_SECONDS)
        self._accepted: TTLCache[bytes, bool] = TTLCache(_REMEMBERED, _ACCEPTED_SECONDS)

    def admits(self, request: web.Request, credential: bytes | None) -> bool:
        """Whether the request may be checked at all. `credential` is None for one that may be in the body."""
        is_over = self._failures and len(self._recent(_address_of(request))) >= MOST_FAILURES
        return not is_over or credential in self._accepted

    def accepted(self, credential: bytes | None) -> None:
        if credential:
            self._accepted[credential] = True

    def failed(self, request: web.Request, credential: bytes | None) -> None:
        address, credential = _address_of(request), credential or secrets.token_bytes(8)
        self._accepted.pop(credential, None)
        self._failures[address] = {credential: time.monotonic()} | self._recent(address)

    def _recent(self, address: str) -> dict[bytes, float]:
        since = time.monotonic() - WINDOW_SECONDS
        return {credential: at for credential, at in self._failures.get(address, {}).items() if at > since}


def credential_in(request: web.Request) -> bytes | None:
    """What tells the token or session in its headers from any other, if it has one."""
    if SESSION_HEADER not in request.headers and "Authorization" not in request.headers:
        return None
    given = " ".join(request.headers.get(name, "") for name in (SESSION_HEADER, "Authorization"))
    if handle := request.headers.get(SESSION_HEADER):
        given += request.cookies.get(handle.rpartition("_")[0], "")
    return hashlib.sha256(given.encode(errors="replace")).digest()


def _address_of(request: web.Request) -> str:
    """The peer's, or that of its client if the peer may be the operator's proxy. An IPv6 network counts as one."""
    address = None
    with suppress(ValueError):
        address = ip_address(request.remote or "")
        if address.is_private:
            address = ip_address(",".join(request.headers.getall("X-Forwarded-For", ())).rpartition(",")[2].strip())
    address = getattr(address, "ipv4_mapped", None) or address
    return str(ip_network((address, 64), strict=False) if address and address.version == 6 else address)
