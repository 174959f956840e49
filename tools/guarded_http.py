"""HTTP to addresses that callers, models or pages chose, and which must not reach private networks."""

import errno
import socket
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import TYPE_CHECKING, Any

from ..base.text import quoted
from ..base.validation import Location, MismatchError

if TYPE_CHECKING:
    import aiohttp

Allowed = bool | tuple[str, ...]
"""Which private addresses may be reached: all, none, or these networks."""

_NAT64 = IPv6Network("64:ff9b::/96")
_REFUSAL = "it is a private, loopback or link-local address, and allow_private does not list it"


def check_allowed(allowed: Allowed, location: Location) -> None:
    """Raise MismatchError unless each entry of `allow_private` is an address or a network."""
    for index, network in enumerate(() if isinstance(allowed, bool) else allowed):
        try:
            _network(network)
        except ValueError:
            problem = f"{quoted(network)} is not an address, or a network like 10.0.0.0/8"
            raise MismatchError((*location, index), problem) from None


def may_reach(address: str, allowed: Allowed) -> bool:
    """Whether a numeric address is public, or private and allowed."""
    found = _unwrapped(ip_address(address.partition("%")[0]))
    if allowed is True or any(found in _network(each) for each in allowed or ()):
        return True
    is_site_local = isinstance(found, IPv6Address) and found.is_site_local
    return found.is_global and not (found.is_multicast or found.is_reserved or is_site_local)


def guarded_session(allowed: Allowed, *, limit: int = 100, **options: Any) -> "aiohttp.ClientSession":
    """An HTTP session that refuses private addresses other than those allowed, and keeps no cookies.

    The check is on each socket, so it comes after redirects and name resolution.
    """
    import aiohttp

    def open_socket(info: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = info
        if not may_reach(str(address[0]), allowed):
            raise PermissionError(errno.EACCES, _REFUSAL)
        return socket.socket(family, kind, protocol)

    connector = aiohttp.TCPConnector(socket_factory=open_socket, limit=limit)
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), **options)


def refusal_in(error: BaseException) -> str | None:
    """The reason, if this is how a guarded session refused an address."""
    import aiohttp

    return _REFUSAL if isinstance(error, aiohttp.ClientConnectorError) and _REFUSAL in str(error.os_error) else None


def _network(text: str) -> IPv4Network | IPv6Network:
    return ip_network(text.strip(), strict=False)


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    if isinstance(address, IPv4Address):
        return address
    translated = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
    return address.ipv4_mapped or address.sixtofour or translated or address
