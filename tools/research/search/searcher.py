"""One query, sent to the search server or to the providers that its user has switched on."""

from cachetools import TTLCache
from msgspec.structs import replace

from ....base.errors import RemitError
from ...base import Tool, ToolInvocation
from ...builtin import BuiltinTool
from ..erasure_watcher import ErasureWatcher
from ..results import Hits, SearchQuery
from ..settings import GROUP, ResearchSettings
from .answers import CitedAnswers
from .keys import Account, ProviderOffer, usable
from .provider_client import ProviderClient, ProviderError
from .services import SERVICES, searxng_call, searxng_hits, without_syntax

_CACHE_SECONDS = 3600
_CACHE_CHARS = 8_000_000

_Route = tuple[Account | None, ...]
"""Whom to ask, in order. None is the search server."""


class Searcher:
    """Sends a query to one search service after another, in the user's order, and caches the hits for that user."""

    def __init__(self, settings: ResearchSettings) -> None:
        self._providers, self._client = settings.providers, ProviderClient()
        self._server = settings.searxng_url.strip().rstrip("/").removesuffix("/search")
        self._offer = ProviderOffer.of({name: each for name, each in settings.providers.items() if name in SERVICES})
        self._cache = TTLCache[tuple[str, SearchQuery, int], Hits](_CACHE_CHARS, _CACHE_SECONDS, getsizeof=_size)
        self._erasures = ErasureWatcher.of(self._cache)
        answers = CitedAnswers(settings.providers, self._client, settings.tokens)
        self.tools: list[Tool] = []
        if answers.providers:
            self.tools.append(BuiltinTool(answers.cited_answer, GROUP, untrusted=True, cites=True))

    async def search(self, query: SearchQuery, run: ToolInvocation) -> Hits:
        """The hits of the first service that has any. Failures are in `problems`."""
        found, accounts = Hits(), list[Account]()
        try:
            accounts = await usable(run, self._offer)
        except RemitError as error:
            found = Hits(problems=(f"the user's provider keys could not be read: {error.message}",))
        route = self._route(query, accounts)
        await self._erasures.watch(run)
        # A hash, so that the cache holds no keys.
        if known := self._cache.get(asked := (run.context.user, query, hash(route))):
            return known
        for account in route:
            more = await self._ask(account, query)
            found = Hits(more.hits, found.problems + more.problems, found.seen_by + more.seen_by)
            if found.hits:
                self._cache[asked] = found
                break
        return found

    async def close(self) -> None:
        await self._client.close()

    def _route(self, query: SearchQuery, accounts: list[Account]) -> _Route:
        science, first, fallback = (
            [each for each in accounts if use in each.uses] for use in ("science", "first", "fallback")
        )
        route = [*science * (query.category == "science"), *first, *[None] * bool(self._server), *fallback]
        return tuple(dict.fromkeys(route))

    async def _ask(self, account: Account | None, query: SearchQuery) -> Hits:
        seen_by = (account.provider,) if account else ()
        try:
            found = await (self._ask_provider(account, query) if account else self._ask_server(query))
        except ProviderError as error:
            found = Hits(problems=(f"{account.provider if account else 'the search server'}: {error}",))
        return replace(found, seen_by=seen_by)

    async def _ask_server(self, query: SearchQuery) -> Hits:
        if not (text := without_syntax(query.text)):
            raise ProviderError("it was not asked, since the query holds only search syntax")
        return await self._client.ask(self._server, searxng_call(replace(query, text=text)), searxng_hits)

    async def _ask_provider(self, account: Account, query: SearchQuery) -> Hits:
        service = SERVICES[account.provider]
        base_url = self._providers[account.provider].base_url or service.base_url
        return await self._client.ask(base_url, service.call(query, account.key), service.read, account.key)


def _size(found: Hits) -> int:
    return 2000 + sum(map(len, found.problems)) + sum(len(hit.url + hit.title + hit.snippet) for hit in found.hits)
