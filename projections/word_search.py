"""Finds missions by the words of their title, objective and answer, and keeps the word index filled."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self, TypeVar, cast

import structlog

from ..api.mission_replies import Mission
from ..base.errors import RemitError
from ..broker.deployment import Deployment
from ..broker.jetstream.reader import stop
from ..broker.keys.keyring import use_a_device
from . import queries, replies, word_index
from .queries import FoundMission, MissionFilter, cursor, place_in
from .store import ViewStore
from .word_index import DueMission
from .word_terms import folded, hashed, pieces_of, terms_of

log = structlog.get_logger()
T = TypeVar("T")

MAX_CHARS = 100_000
"""Of each of the title, the objective, the answer's text and its data."""
WAIT_SECONDS = 5
"""How long a search indexes the user's due missions before it answers without the rest."""
_PAUSE_SECONDS = 5
_REWRITE_SPACING = 100
"""A rewrite holds up queries, so the next waits this many times as long as it took."""
_BATCH = 50
_MOST_TERMS = 16
"""That a query looks up. The others are checked in the opened missions."""
_TERMS_A_WRITE = 10_000
"""The follower waits for each write."""


class WordSearch:
    """Searches missions. While it is entered, it indexes them: one batch after each pause, and all when idle."""

    def __init__(self, deployment: Deployment, store: ViewStore, catch_up: Callable[[], Awaitable[object]]) -> None:
        self._deployment = deployment
        self._store = store
        self._catch_up = catch_up
        self._indexing = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._keep_up())
        return self

    async def __aexit__(self, *_: object) -> None:
        await stop(self._task)

    async def find(
        self, wanted: MissionFilter, query: str, *, limit: int, after: str | None
    ) -> tuple[list[Mission], str | None, int]:
        """Return a page of the missions with all the words, the next cursor, and how many are not indexed yet."""
        place, keys = place_in(after, "list", int, str), self._deployment.keys
        if not (pieces := pieces_of(query)):
            raise RemitError("bad_request", "'query' has no letters or digits to search for")
        if await keys.is_zero_knowledge(wanted.user):
            raise use_a_device(wanted.user)
        await self._catch_up()
        unsearched, deadline = 0, time.monotonic() + WAIT_SECONDS
        while not unsearched and await self._index_batch(wanted.user):
            if time.monotonic() > deadline:
                unsearched = await self._read(word_index.count_due, wanted.user)
        # Asking for a user's key would create one.
        if not await self._read(word_index.has_words, wanted.user):
            return [], None, unsearched
        plain = terms_of(pieces, for_query=True)
        terms = hashed(plain, await keys.require_user(wanted.user))[:_MOST_TERMS]
        page: list[Mission] = []
        more = True
        while more and not page:
            found, more = await self._read(queries.with_terms, wanted, terms, place, limit)
            for one, mission in zip(found, await self._opened(found), strict=True):
                place = (one.summary.created, one.summary.id)
                # Pairs of characters can match apart from each other, and a key can go before its rows do.
                text = folded(_text_of(mission))
                if all(piece in text for piece in pieces):
                    page.append({**mission, "cursor": cursor("list", *place)})
        return page, cursor("list", *place) if more else None, unsearched

    async def _keep_up(self) -> None:
        seen, next_rewrite = None, 0.0
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            try:
                if (began := time.monotonic()) >= next_rewrite and await self._read(word_index.needs_rewrite):
                    await self._store.run(self._rewrite)
                    next_rewrite = began + (time.monotonic() - began) * _REWRITE_SPACING
                await self._store.run(self._store.clear_log)
                while await self._index_batch(None):
                    if seen != (seen := await self._read(ViewStore.positions)):
                        break  # Missions are running, and come first.
            except Exception as error:
                log.warning(
                    "cannot update the word index", exc_info=not isinstance(error, RemitError), cause=str(error)
                )

    async def _index_batch(self, user: str | None) -> bool:
        """Index some of the due missions of one user, or of any. Returns whether there were any."""
        async with self._indexing:
            due = await self._read(_due_with_commits, user)
            opened = await self._opened([found for _, found in due])
            ready: list[tuple[DueMission, list[int]]] = []
            for (each, _), mission in zip(due, opened, strict=True):
                text = _text_of(mission).strip()
                key = await self._deployment.keys.for_user(each.user) if text else None
                ready.append((each, hashed(terms_of(pieces_of(text)), key) if key else []))
                if sum(len(terms) for _, terms in ready) > _TERMS_A_WRITE:
                    await self._store.run(self._write, ready)
                    ready = []
            if ready:
                await self._store.run(self._write, ready)
            return bool(due)

    async def _opened(self, found: Sequence[FoundMission]) -> list[Mission]:
        return await asyncio.gather(*map(partial(replies.mission, replies.Opener(self._deployment)), found))

    async def _read(self, query: Callable[..., T], *arguments: object) -> T:
        def read() -> T:
            with self._store.transaction(write=False):
                return query(self._store, *arguments)

        return await self._store.run(read)

    def _write(self, ready: list[tuple[DueMission, list[int]]]) -> None:
        with self._store.transaction(write=True):
            word_index.write(self._store, ready)

    def _rewrite(self) -> None:
        with self._store.transaction(write=True):
            word_index.rewrite(self._store)


def _due_with_commits(store: ViewStore, user: str | None) -> list[tuple[DueMission, FoundMission]]:
    due = {(each.user, each.id): each for each in word_index.due_missions(store, user, _BATCH)}
    return [(due[found.summary.user, found.summary.id], found) for found in queries.several(store, due)]


def _text_of(mission: Mission) -> str:
    parts = [mission["title"], mission["objective"]]
    if result := mission["result"]:
        parts += (result["text"], " ".join(_values_in(result["data"])))
    return " ".join(part[:MAX_CHARS] for part in parts)


def _values_in(data: object) -> Iterator[str]:
    """The strings and numbers of a structured answer."""
    waiting = [data]
    while waiting:
        match value := waiting.pop():
            case dict():
                waiting += reversed(cast(dict[str, Any], value).values())
            case list():
                waiting += reversed(cast(list[Any], value))
            case None | bool():
                pass
            case _:
                yield str(value)
