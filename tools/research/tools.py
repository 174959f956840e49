"""The tools `research`, `web_search` and `read_url`."""

import asyncio
import itertools
from collections.abc import Iterable, Sequence
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from ...events.sources import HOW_TO_CITE, SNIPPET, UNREADABLE, Source, render
from ...events.values import estimate_tokens
from ...telemetry.metrics import SEARCH_ERRORS, count
from ..base import ToolInvocation
from .entities.recorder import EntityRecorder
from .erasure_watcher import ErasureWatcher
from .feeds.pool import FeedPool
from .passages import best_within, passages_of
from .ranking.ranker import Ranker
from .reading.reader import Reader
from .results import Category, Hit, Hits, Page, SearchQuery, TimeRange, UnreadablePageError
from .search.searcher import Searcher
from .settings import ResearchSettings

Words = Annotated[str, Meta(pattern=r"\S", max_length=2000)]

_HITS_SHOWN = 10
_PROBLEMS_SHOWN = 12


class ResearchTools:
    """The tools that search, read and rank. Their docstrings are what the model is told."""

    def __init__(
        self,
        settings: ResearchSettings,
        searcher: Searcher,
        feeds: FeedPool,
        reader: Reader,
        ranker: Ranker,
        entities: EntityRecorder,
    ) -> None:
        self._settings, self._searcher, self._feeds = settings, searcher, feeds
        self._reader, self._ranker, self._entities = reader, ranker, entities
        self._erasures = ErasureWatcher(lambda _: ranker.forget())

    async def research(
        self,
        run: ToolInvocation,
        query: Words,
        variants: Annotated[list[Words], Meta(max_length=3)] | None = None,
        category: Category = "general",
        language: str = "",
        time_range: TimeRange = "any",
    ) -> str:
        """Search the web, read the best pages, and get the passages that answer a question, with their sources.

        Args:
            variants: Other wordings of the query, with synonyms or in another language.
            language: Two letters, such as en or de.
        """
        asked = SearchQuery(query.strip(), category, language.strip().lower(), time_range)
        queries = [replace(asked, text=text) for text in dict.fromkeys([asked.text, *(variants or ())])]
        await self._erasures.watch(run)
        self._ranker.warm()
        found, through = await self._search(run, queries)
        hits = await self._worth_reading(queries, found.hits)
        pages, problems = await self._read(run, hits)
        found = replace(found, problems=(*found.problems, *problems))
        ending = _ending(found, bool(pages))
        shown, read = await self._digest(queries, pages, through, self._settings.tokens - estimate_tokens(ending))
        if problem := await self._entities.keep(run, read):
            ending = _ending(replace(found, problems=(problem, *found.problems)), bool(pages))
        return "\n\n".join([*shown, ending])

    async def web_search(
        self,
        run: ToolInvocation,
        query: Words,
        category: Category = "general",
        language: str = "",
        time_range: TimeRange = "any",
    ) -> str:
        """Search the web, and get titles, addresses and snippets. No page is read.

        Args:
            language: Two letters, such as en or de.
        """
        found, through = await self._search(
            run, [SearchQuery(query.strip(), category, language.strip().lower(), time_range)]
        )
        shown = [
            render(number, Source(hit.url, hit.title[:300], (hit.snippet[:600],), through[hit.url]), _notes(hit))
            for number, hit in enumerate(found.hits[:_HITS_SHOWN], 1)
        ]
        return "\n\n".join([*shown, _ending(found, bool(shown))])

    async def read_url(self, run: ToolInvocation, url: Words, start: Annotated[int, Meta(ge=0)] = 0) -> str:
        """Read the text of one web page or PDF.

        Args:
            start: The character to begin at, for the rest of a long text.
        """
        page, end = await self._reader.read(url.strip(), run), start + self._settings.tokens * 3
        shown = [render(1, Source(url.strip(), page.title[:300], (page.text[start:end],), page.seen_by), _notes(page))]
        shown += [f"It has {len(page.text)} characters; start={end} gives the next."] * (end < len(page.text))
        read = replace(page, url=url.strip())
        if problem := await self._entities.keep(run, [(read, text) for text in passages_of(page.text[start:end])]):
            shown.append(f"Problem: {problem}")
        return "\n\n".join([*shown, HOW_TO_CITE])

    async def _search(self, run: ToolInvocation, queries: Sequence[SearchQuery]) -> tuple[Hits, dict[str, str]]:
        """Run all queries.

        Returns their hits, interleaved and each address once, and the outside services that found each.
        """
        searches = [each.search(query, run) for query in queries for each in (self._searcher, self._feeds)]
        lists: list[Hits] = await asyncio.gather(*searches)
        hits, through = dict[str, Hit](), dict[str, str]()
        for row in itertools.zip_longest(*(each.hits for each in lists)):
            for hit, source in zip(row, lists, strict=True):
                if hit and hit.url not in hits and len(hit.url) <= 2000:
                    hits[hit.url], through[hit.url] = hit, ", ".join(source.seen_by)
        problems, seen_by = (_once(getattr(each, name) for each in lists) for name in ("problems", "seen_by"))
        count(SEARCH_ERRORS, "search", by=len(problems))
        return Hits(tuple(hits.values()), problems, seen_by), through

    async def _worth_reading(self, queries: Sequence[SearchQuery], hits: Sequence[Hit]) -> list[Hit]:
        """Pick hits alternately from the engines' order, which knows more than a snippet shows, and from our own."""
        texts = [f"{hit.title}\n{hit.snippet}" for hit in hits]
        ours = await self._ranker.rank(queries, texts, [hit.published for hit in hits])
        order = list(
            dict.fromkeys(n for pair in itertools.zip_longest(ours, range(len(hits))) for n in pair if n is not None)
        )
        # Copies of one story come last, so that they do not crowd out the others.
        stories = await self._ranker.cluster([texts[n] for n in order], queries[0].language)
        places = [place for row in itertools.zip_longest(*stories) for place in row if place is not None]
        return [hits[order[place]] for place in places[: self._settings.pages]]

    async def _read(self, run: ToolInvocation, hits: Sequence[Hit]) -> tuple[list[Page], list[str]]:
        pages, problems = list[Page](), list[str]()
        for hit, page in zip(hits, await self._reader.read_all([hit.url for hit in hits], run), strict=True):
            if isinstance(page, UnreadablePageError):
                problems.append(f"{hit.url} could not be read: {page}")
                if hit.snippet.strip():
                    pages.append(Page(hit.url, hit.title, hit.snippet, hit.published, is_snippet=True))
            else:
                title, published = page.title or hit.title, page.published or hit.published
                pages.append(replace(page, url=hit.url, title=title, published=published))
        count(SEARCH_ERRORS, "page", by=len(problems))
        return pages, problems

    async def _digest(
        self, queries: Sequence[SearchQuery], pages: Sequence[Page], through: dict[str, str], tokens: int
    ) -> tuple[list[str], list[tuple[Page, str]]]:
        """The sources to show, and all passages: those that are shown, then the others by rank."""
        leads = [f"{page.title}\n{page.text[:1500]}" for page in pages]
        clusters = await self._ranker.cluster(leads, queries[0].language)
        # The fullest report speaks for its story.
        stories = [sorted((pages[n] for n in each), key=_fullest_first) for each in clusters]
        cut = await asyncio.to_thread(lambda: [passages_of(story[0].text) for story in stories])
        passages = [(story, place, text) for story, texts in enumerate(cut) for place, text in enumerate(texts)]
        # Where words do not tell them apart, as across languages, the start of each page is looked at first.
        passages.sort(key=lambda each: each[1])
        tellers = [stories[story][0] for story, _, _ in passages]
        texts = [f"{page.title}\n{text}" for page, (_, _, text) in zip(tellers, passages, strict=True)]
        order = await self._ranker.rank(queries, texts, [page.published for page in tellers])
        # In another language than the query's, nothing may match what the search engine thought apt.
        order = order or [n for n, (_, place, _) in enumerate(passages) if place == 0]
        headings = [sum(estimate_tokens(page.url + page.title[:300]) + 30 for page in story) for story in stories]
        shown, chosen = list[str](), best_within((passages[n] for n in order), tokens, headings)
        for story, best in chosen.items():
            first = len(shown) + 1
            for page in stories[story]:
                seen_by = ", ".join(_once([through[page.url].split(", "), [page.seen_by]]))
                is_first = len(shown) + 1 == first
                source = Source(page.url, page.title[:300], tuple(best) if is_first else (), seen_by)
                shown.append(
                    render(len(shown) + 1, source, _notes(page, "" if is_first else f"the same story as [{first}]"))
                )
        ranked = sorted(
            dict.fromkeys([*order, *range(len(passages))]),
            key=lambda n: passages[n][2] not in chosen.get(passages[n][0], ()),
        )
        return shown, [(tellers[n], passages[n][2]) for n in ranked]


def _fullest_first(page: Page) -> tuple[bool, bool, int]:
    return page.is_snippet, page.is_teaser, -len(page.text)


def _once(lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, itertools.chain.from_iterable(lists))))


def _notes(found: Hit | Page, more: str = "") -> str:
    teaser = "only the teaser before a paywall: the rest is paid" if isinstance(found, Page) and found.is_teaser else ""
    unread = SNIPPET if isinstance(found, Hit) else f"{SNIPPET}; {UNREADABLE}" * found.is_snippet
    return "; ".join(filter(None, (found.published and f"{found.published:%Y-%m-%d}", unread, teaser, more)))


def _ending(found: Hits, has_results: bool) -> str:
    lines = [f"Problem: {' '.join(problem.split())[:300]}" for problem in found.problems[:_PROBLEMS_SHOWN]]
    lines += [f"And {len(found.problems) - _PROBLEMS_SHOWN} more problems."] * (len(found.problems) > _PROBLEMS_SHOWN)
    lines.append(f"Outside services that saw the query: {', '.join(found.seen_by) or 'none'}.")
    if has_results:
        return "\n".join([*lines, HOW_TO_CITE])
    failed = "The search did not work in full, so this does not show that there are no results."
    return "\n".join([failed if found.problems else "No results.", *lines])
