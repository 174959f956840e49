"""The `[research]` table and the tables within it. Importing it loads none of the extra's libraries."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from ...base.errors import RemitError, suggestion
from ...base.text import quoted
from ..guarded_http import Allowed

GROUP = "research"

Use = Literal["first", "fallback", "science", "answers", "reading"]

_SEARCHING: tuple[Use, ...] = ("first", "fallback", "science")
USES: dict[str, tuple[Use, ...]] = {
    "brave": _SEARCHING,
    "tavily": _SEARCHING,
    "exa": _SEARCHING,
    "perplexity": (*_SEARCHING, "answers"),
    "anthropic": ("answers",),
    "jina": ("reading",),
    "firecrawl": ("reading",),
}
"""What a user can switch each provider on for."""


class ProviderSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """One `[research.providers.NAME]` table: an outside service that users may opt in to with their own key."""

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


class ReadingSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[research.reading]` table: how pages are read."""

    browser: bool = True
    """Whether a browser on the PATH may run the scripts of a page that has no text without them."""


class EmbeddingSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[research.embeddings]` table: the model, if any, that ranks by meaning as well as by words."""

    provider: Literal["none", "local", "openai", "ollama"] = "none"
    model: str = ""
    folder: str = ""
    """Holds a local model, which is then not downloaded."""
    base_url: Annotated[str, Meta(pattern=r"^\s*https?://\S")] | None = None
    api_key_env: str | None = None
    languages: tuple[str, ...] | None = None

    @property
    def is_usual(self) -> bool:
        """Whether it means the local models of Remit's choice."""
        return self.provider == "local" and not (self.model.strip() or self.folder.strip())

    @property
    def covered(self) -> tuple[str, ...]:
        """The languages that the model is used for, or `*`. In any other it would make rankings worse."""
        usual = ("*",) if self.is_usual else ("en",)
        return () if self.provider == "none" else usual if self.languages is None else self.languages

    def __post_init__(self) -> None:
        is_server = self.provider in ("openai", "ollama")
        if is_server and not self.model.strip():
            raise ValueError(f"provider '{self.provider}' needs a 'model'")
        if not is_server and (self.base_url or self.api_key_env):
            raise ValueError("'base_url' and 'api_key_env' need the provider 'openai' or 'ollama'")
        if self.folder and (self.provider != "local" or self.model):
            raise ValueError("'folder' needs the provider 'local', and takes the place of 'model'")
        if self.model and self.provider == "none":
            raise ValueError("'model' needs a 'provider'")


class EntitySettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[research.entities]` table, which switches on keeping the names in what research reads."""

    model: str = ""
    folder: str = ""
    languages: tuple[str, ...] = ("en",)
    """Those of the pages that the model is given, or `*`."""

    def __post_init__(self) -> None:
        if self.folder and self.model:
            raise ValueError("'folder' takes the place of 'model'")


class ResearchSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[research]` table: where to search, and how much to read and return."""

    searxng_url: str = ""
    feeds: tuple[str, ...] = ()
    opml: tuple[str, ...] = ()
    pages: Annotated[int, Meta(ge=1, le=20)] = 8
    """How many one call of `research` reads."""
    tokens: Annotated[int, Meta(ge=500, le=100_000)] = 4000
    """The most in one result."""
    allow_private: Allowed = False
    providers: dict[str, ProviderSettings] = {}
    reading: ReadingSettings = field(default_factory=ReadingSettings)
    embeddings: EmbeddingSettings = field(default_factory=EmbeddingSettings)
    entities: EntitySettings | None = None
