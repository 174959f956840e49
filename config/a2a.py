"""The `[a2a]` table."""

from msgspec import Struct

from ..tools.guarded_http import check_allowed
from .urls import check_base_url


class A2aSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[a2a]` table: how agents are served to A2A callers."""

    url: str = ""
    """Where callers reach the HTTP port, if not at the address that it listens on."""
    push: bool = True
    allow_private: bool | tuple[str, ...] = False


def check_a2a(a2a: A2aSettings) -> None:
    """Raise MismatchError if the table's URL or private networks are malformed."""
    check_base_url(a2a.url, ("a2a", "url"))
    check_allowed(a2a.allow_private, ("a2a", "allow_private"))
