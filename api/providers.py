"""The verbs by which people store their own keys for outside providers, and switch them on."""

from typing import Literal, TypedDict

from .common import Request
from .verb import Verb, VerbGroup

ProviderUse = Literal["first", "fallback", "science", "answers", "reading"]


class ProviderRequest(Request, frozen=True, kw_only=True):
    """A request about one outside provider."""

    provider: str


class ProviderSetRequest(ProviderRequest, frozen=True, kw_only=True):
    """What is left out stays as it was. A first key is off until it is given a use."""

    key: str | None = None
    """The handler checks it, since the refusal of a schema would repeat it."""
    uses: tuple[ProviderUse, ...] | None = None


class ProviderReply(TypedDict):
    """The caller's account with a provider. `allowed` is null until a worker has said what its file allows."""

    provider: str
    allowed: bool | None
    has_key: bool
    uses: list[ProviderUse]
    possible_uses: list[ProviderUse]


class ProvidersReply(TypedDict):
    """Every provider that Remit knows."""

    providers: list[ProviderReply]


class ProviderVerbs(VerbGroup):
    """The caller's outside providers. No reply shows a key."""

    provider_list = Verb(Request, ProvidersReply, "List the outside providers.")
    provider_set = Verb(
        ProviderSetRequest,
        ProviderReply,
        "Store a provider's key, or choose what it is used for.",
        errors=("not_found",),
    )
    provider_remove = Verb(ProviderRequest, ProviderReply, "Erase a provider's key.", errors=("not_found",))
