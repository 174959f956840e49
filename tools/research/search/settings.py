"""The `[research.providers]` table."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from ....base.errors import RemitError, suggestion
from ....base.text import quoted

Use = Literal["first", "fallback", "science", "answers", "reading"]

_SEARCHING: tuple[Use, ...] = ("first", "fallback", "science")
USES: dict[str, tuple[Use, ...]] = {
    "brave": _SEARCHING,
    "tavily": _SEARCHING,
    "exa": _SEARCHING,
    "perplexity": (*_SEARCHING, "answers"),
    "anthropic": ("answers",),
    "jina": ("reading",),
}
"""What a user can switch each provider on for."""


class ProviderSettings(Struct, frozen=True, forbid_unknown_fields=True):
    who: tuple[str, ...] = ()
    """Who may opt in: users, `role:NAME` or `*`."""
    base_url: str = ""
    model: str = ""
    """The one that writes cited answers. Without it, the provider gives none."""


def check_providers(providers: Mapping[str, ProviderSettings]) -> None:
    for name, provider in providers.items():
        if name not in USES:
            raise RemitError("config", f"research.providers: there is no {quoted(name)}; {suggestion(name, USES)}")
        if not provider.who:
            raise RemitError("config", f'research.providers.{name} needs `who`, such as ["ana", "role:staff"] or ["*"]')
        if name == "anthropic" and not provider.model.strip():
            raise RemitError("config", "research.providers.anthropic needs the `model` that writes its answers")
