"""Checks a URL that paths are added to."""

from contextlib import suppress
from urllib.parse import urlsplit

from ..base.validation import Location, MismatchError


def check_base_url(url: str, location: Location) -> None:
    """Raise MismatchError unless it is empty, or a URL without a login, query or fragment."""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        has_more = parts.query or parts.fragment or "@" in parts.netloc
        if not url or (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not has_more):
            return
    raise MismatchError(location, "expected a URL like https://HOST or https://HOST/PATH, with no login")
