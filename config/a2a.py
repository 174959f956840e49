"""The `[a2a]` table."""

from contextlib import suppress
from urllib.parse import urlsplit

from msgspec import Struct

from ..base.validation import MismatchError
from ..tools.guarded_http import check_allowed


class A2aSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[a2a]` table: how agents are served to A2A callers."""

    url: str = ""
    """Where callers reach the HTTP port, if not at the address that it listens on."""
    push: bool = True
    allow_private: bool | tuple[str, ...] = False


def check_a2a(a2a: A2aSettings) -> None:
    """Raise MismatchError if the table's URL or private networks are malformed."""
    if a2a.url and not _is_base(a2a.url.strip()):
        raise MismatchError(("a2a", "url"), "expected a URL like https://HOST or https://HOST/PATH, with no login")
    check_allowed(a2a.allow_private, ("a2a", "allow_private"))


def _is_base(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        has_more = parts.query or parts.fragment or "@" in parts.netloc
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and not has_more
    return False
