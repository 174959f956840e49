"""The `[apis]` tables."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct

from ...base.validation import MismatchError
from ...events.values import Effect

HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


class ClientCredentialsSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """An API's `oauth` table: where and how to get a token with client credentials."""

    token_url: str
    client_id: str
    client_secret: str
    scopes: tuple[str, ...] = ()
    params: dict[str, str] = {}
    send_in: Literal["header", "body"] = "header"


class ApiSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """One `[apis.NAME]` table: an API's description, address and credentials, and which operations to offer."""

    openapi: str
    """The description's file or URL."""
    base_url: str = ""
    headers: dict[str, str] = {}
    query: dict[str, str] = {}
    prefix: str = ""
    operations: tuple[str, ...] | None = None
    effects: dict[str, Effect] = {}
    timeout_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 60
    untrusted: bool = True
    oauth: ClientCredentialsSettings | None = None


def is_url(text: str) -> bool:
    return text.strip().lower().startswith(("http://", "https://"))


def check_apis(apis: Mapping[str, ApiSettings]) -> None:
    """Raise MismatchError for a malformed description, prefix, address or header name."""
    for name, api in apis.items():
        if not api.openapi.strip():
            raise MismatchError(("apis", name, "openapi"), "give the file or URL of the API's description")
        if not re.fullmatch(r"[A-Za-z0-9_-]{0,32}", api.prefix.strip()):
            raise MismatchError(("apis", name, "prefix"), "a prefix is up to 32 of A-Z, a-z, 0-9, _ and -")
        if api.base_url.strip() and not (is_url(api.base_url) or "${" in api.base_url):
            raise MismatchError(("apis", name, "base_url"), "it must look like https://api.example.com/v1")
        if api.oauth and "authorization" in (header.strip().lower() for header in api.headers):
            raise MismatchError(("apis", name, "headers"), "give either 'oauth' or an Authorization header")
        for header in api.headers:
            if not HEADER_NAME.fullmatch(header.strip()):
                raise MismatchError(("apis", name, "headers", header), "this is not the name of an HTTP header")
