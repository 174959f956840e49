"""An agent's `remote` table."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from ..base.text import quoted
from ..base.validation import Location, MismatchError
from ..tools.guarded_http import check_allowed

_Seconds = Annotated[float, Meta(gt=0, le=86400)]


class RemoteSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """Where an agent that runs elsewhere is reached over A2A, and how it is trusted."""

    card: str
    """The card's address, or the agent's, below which the card has its well-known path."""
    protocol: Literal["1.0", "0.3"] = "1.0"
    trusted_key: str = ""
    """A public JWK, JWK set or PEM key, or the path of a file that holds one."""
    token_env: str = ""
    timeout_seconds: _Seconds = 30
    """How long one request may take."""
    away_seconds: _Seconds = 300
    """How long the agent may be out of reach."""
    allow_private: bool | tuple[str, ...] = False
    """The private addresses from which its files may be fetched."""


def check_remote(remote: RemoteSettings, location: Location) -> None:
    """Raise MismatchError if the card's address or the private networks are malformed."""
    try:
        address = urlsplit(remote.card.strip())
        is_usable = address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
    except ValueError:
        address, is_usable = None, False
    if address and "@" in address.netloc:
        raise MismatchError((*location, "card"), "the address is shown to users, so use token_env for credentials")
    if not is_usable:
        raise MismatchError((*location, "card"), f"expected an http or https address (given: {quoted(remote.card)})")
    check_allowed(remote.allow_private, (*location, "allow_private"))
