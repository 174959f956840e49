"""The research tools, as a source of the registry."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..base import Tool
from ..builtin import BuiltinTool
from .entities.recorder import EntityRecorder
from .entities.tools import EntityTools
from .feeds.pool import FeedPool
from .ranking.ranker import Ranker
from .reading.reader import Reader
from .search.searcher import Searcher
from .settings import GROUP, ResearchSettings
from .tools import ResearchTools


class ResearchSource:
    """The `ToolSource` of the research tools. It sets up the searcher, feed pool, reader and ranker they share."""

    def __init__(self, settings: ResearchSettings, folder: Path) -> None:
        self.name = GROUP
        self.problem: str | None = None
        self.left_out: Sequence[str] = ()
        searcher, reader, ranker = Searcher(settings), Reader(settings), Ranker(settings.embeddings, folder)
        feeds = FeedPool(settings, folder, reader, searcher, ranker)
        self._parts = (feeds, searcher, reader, ranker)
        research = ResearchTools(settings, searcher, feeds, reader, ranker, EntityRecorder(settings.entities, folder))
        own, known = [research.research, research.web_search, research.read_url], EntityTools(settings.tokens)
        own += [known.lookup_entity, known.find_connection] if settings.entities else []
        self.tools: Sequence[Tool] = [
            *(BuiltinTool(each, GROUP, untrusted=True, cites=True) for each in own),
            *(tool for part in (reader, feeds, searcher) for tool in part.tools),
        ]

    async def open(self, changed: Callable[[], None]) -> None:
        """Nothing is contacted before the first call."""

    async def close(self) -> None:
        for part in self._parts:
            await part.close()
