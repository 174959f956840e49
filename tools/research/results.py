"""The queries, hits and pages that the parts of research pass to each other."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from ..base import ToolFailedError

Category = Literal["general", "news", "science", "it"]
TimeRange = Literal["any", "day", "week", "month", "year"]


class SearchQuery(Struct, frozen=True):
    """What to search for, in the form that every search service and the feed pool take."""

    text: str
    category: Category = "general"
    language: str = ""
    """Two letters, or empty where it is not known."""
    time_range: TimeRange = "any"


class Hit(Struct, frozen=True):
    """One search result, before its page is read."""

    url: str
    title: str
    snippet: str = ""
    published: datetime | None = None


class Hits(Struct, frozen=True):
    """The results of a search, with what failed and which outside services saw the query."""

    hits: tuple[Hit, ...] = ()
    problems: tuple[str, ...] = ()
    """Engines, providers or feeds that gave nothing, each with why."""
    seen_by: tuple[str, ...] = ()
    """The outside services that were sent the query, also those that failed."""


class Page(Struct, frozen=True):
    """The text of a web page or PDF, and how complete it is."""

    url: str
    """After redirects."""
    title: str
    text: str
    published: datetime | None = None
    is_teaser: bool = False
    """The rest is behind a paywall."""
    seen_by: str = ""
    """The outside service that read it, if any."""
    is_snippet: bool = False
    """It could not be read, and the text is what the search gave for it."""


class UnreadablePageError(ToolFailedError):
    """An address gave no text. The message says why."""
