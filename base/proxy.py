"""The environment's proxy, for services whose address the operator has configured."""

from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_for(url: str) -> str | None:
    """The proxy for this address, if any. aiohttp's `trust_env` would use two threads, and read .netrc too.

    Not for an address that a model or a page chose: behind a proxy, nothing could keep it off private networks.
    """
    parts = urlsplit(url)
    host = parts.hostname or ""
    if host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host):
        return None
    proxy = getproxies().get(parts.scheme)
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"
