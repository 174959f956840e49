"""The `[research]` table. Importing it loads none of the extra's libraries."""

from typing import Annotated

from msgspec import Meta, Struct, field

from ..guarded_http import Allowed
from .ranking.settings import EmbeddingSettings
from .reading.settings import ReadingSettings
from .search.settings import ProviderSettings

GROUP = "research"


class ResearchSettings(Struct, frozen=True, forbid_unknown_fields=True):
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
