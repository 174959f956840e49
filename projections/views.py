"""Answers queries about missions, from views that follow the journal.

Every query sees all that was stored before it was made, and returns JSON-ready values. A page is `(items, next)`,
where `next` is the `after` of the following page, or None on the last. A cursor that is none of this query's
raises RemitError "bad_request". Queries wait while the broker is away, so callers set their own time limit.
"""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import AsyncExitStack, suppress
from datetime import datetime
from functools import partial
from typing import Self, TypeVar, cast

from ..api.mission_replies import EventReply, Mission
from ..api.time_travel import ForkReply
from ..base.errors import RemitError
from ..base.json import Json
from ..broker.deployment import Deployment
from ..broker.home import Home
from ..events.ids import TaskId
from . import queries, replies
from .audit.provenance import provenance, slimmed
from .audit.step_costs import StepCosts
from .decided import add_asked, decisions_in, find_asked
from .follower import JournalFollower
from .forks import forks_of
from .queries import MissionFilter, MissionSearch, cursor, place_in
from .removal import removable
from .replies import Opener
from .shown_proposals import ShownProposals
from .spending import SpendingFilter, report
from .store import FILE, ViewStore, has_customers, identity_of
from .summary import MissionKey
from .trail import LAST, EventFilter, Order, find_commits
from .word_search import WordSearch

T = TypeVar("T")
Page = tuple[list[Json], str | None]
Events = tuple[list[EventReply], str | None]

MAX_LIMIT = 1000
_CURSOR_KINDS: dict[Order, str] = {"stored": "log", "oldest": "audit", "newest": "audit newest"}


class Views:
    """The queries about missions. While it is entered, it keeps the views' file in the home up to date."""

    def __init__(self, deployment: Deployment, home: Home) -> None:
        self._deployment = deployment
        self._home = home
        self._shown = ShownProposals(deployment)

    async def __aenter__(self) -> Self:
        path, identity = self._home.create() / FILE, await identity_of(self._deployment)
        async with AsyncExitStack() as stack:
            # An audit with a rare filter can scan for long, and must hold up neither `get` nor the follower.
            stores = [ViewStore(path, identity, self._deployment.manifest.shards) for _ in range(4)]
            for store in stores:
                stack.push_async_callback(store.close)
            writer, self._reader, self._scanner, indexer = stores
            self._follower = await stack.enter_async_context(JournalFollower(self._deployment, writer))
            self.words = await stack.enter_async_context(WordSearch(self._deployment, indexer, self.catch_up))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def catch_up(self, user: str | None = None, mission: str | None = None) -> None:
        """Returns once the views hold all that was stored before the call, of one mission or of all."""
        await self._follower.catch_up(_key(user, mission))

    async def mission(self, user: str, id: str) -> Mission | None:
        return await self._mission((user, id))

    async def wait(self, user: str, id: str, until: Callable[[Mission | None], bool], seconds: float) -> Mission | None:
        """Return the mission as soon as `until` accepts it, or as it is after `seconds`."""
        deadline = asyncio.get_running_loop().time() + seconds
        with self._follower.watch((user, id)) as watch:
            mission = await self._mission((user, id))
            while not until(mission) and asyncio.get_running_loop().time() < deadline:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await watch.changed.wait()
                watch.clear()
                mission = await self._mission((user, id), received_only=True)
        return mission

    async def missions(
        self,
        user: str,
        *,
        state: str | None = None,
        agent: str | None = None,
        conversation: str | None = None,
        limit: int = 50,
        after: str | None = None,
    ) -> tuple[list[Mission], str | None]:
        """List a user's missions, newest first. Each has a `cursor`, at which a caller can cut the page short."""
        place, limit = place_in(after, "list", int, str), _checked(limit)
        wanted = MissionFilter(user, conversation, state, agent)
        found, more = await self._read(None, lambda store: queries.newest(store, wanted, place, limit))
        page = await self._shaped(found)
        for mission, one in zip(page, found, strict=True):
            mission["cursor"] = cursor("list", one.summary.created, one.summary.id)
        return _page(page, limit, more)

    async def search(
        self, wanted: MissionSearch, *, limit: int, after: str | None
    ) -> tuple[list[Mission], str | None, int]:
        """Return a page of missions, the last changed first, the next cursor, and how many match in all."""
        read = partial(queries.last_changed, wanted=wanted, after=place_in(after, "search", int, str), limit=limit)
        found, more, total = await self._read(None, read, store=self._scanner)
        next = cursor("search", *queries.place_by_change(found[-1].summary)) if more else None
        return await self._shaped(found), next, total

    async def forks(self, user: str, id: str) -> list[ForkReply]:
        """List the newest forks of a mission."""
        return [
            {
                "id": m.id,
                "task": m.origin[1],
                "step": m.origin[2],
                "state": m.state,
                "created": replies.timestamp(m.created),
            }
            for m in await self._read(None, lambda store: forks_of(store, (user, id)))
            if m.origin and m.state
        ]

    async def log(self, user: str, id: str, *, limit: int = 100, after: str | None = None) -> Events:
        """List a mission's events as they were stored; none for an unknown mission. Each has a `cursor`."""
        return await self._events("stored", EventFilter(user=user, mission=id), _checked(limit), after)

    async def audit(
        self,
        users: set[str] | None,
        *,
        actor: str | None = None,
        actor_users: Collection[str] = (),
        agent: str | None = None,
        tool: str | None = None,
        mission: str | None = None,
        type: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        order: Order = "oldest",
        limit: int = 100,
        after: str | None = None,
    ) -> Events:
        """List the events of these users or of all, from `since` to before `until`.

        Each has a `cursor`, and a decision also has what it was about. `actor_users` are those whom `actor` names.
        """
        user, several = None, None if users is None else frozenset(users)
        if users and len(users) == 1 and not has_customers(users):
            user, several = next(iter(users)), None
        actor_kind, actor = _kind_and_id(actor)
        wanted = EventFilter(
            user=user,
            users=several,
            mission=mission,
            actor_kind=actor_kind,
            actor=actor,
            actor_users=frozenset(actor_users),
            agent=agent,
            tool=tool,
            type=type,
            since=replies.clock_of(since),
            until=replies.clock_of(until),
        )
        events, after = await self._events(order, wanted, _checked(limit), after)
        if decisions := decisions_in(events):
            asked = await self._read(_key(user, mission), partial(find_asked, decisions=decisions), store=self._scanner)
            await add_asked(Opener(self._deployment), decisions, *asked)
        return events, after

    async def provenance(self, id: TaskId, *, cost: bool = False) -> Json:
        events: list[Json] = []
        costs = StepCosts(id.task)
        after: str | None = ""
        while after is not None:
            page, after = await self.log(id.user, id.mission, limit=MAX_LIMIT, after=after)
            events += (slimmed({**event}) for event in page)
            for event in page if cost else ():
                costs.add({**event})
        return provenance(events, id.task) | ({"steps": costs.rows()} if cost else {})

    async def usage(self, wanted: SpendingFilter, *, limit: int = MAX_LIMIT, after: str | None = None) -> Page:
        """Report spending: a row for each group, in the order of `wanted.by`. Each has a `cursor`."""
        kind, limit = " ".join(["usage", *wanted.by]), _checked(limit)
        place = place_in(after, kind, *(int if group == "day" else str for group in wanted.by))
        rows = await self._read(None, lambda store: report(store, wanted, place, limit + 1), store=self._scanner)
        return _page([row | {"cursor": cursor(kind, *key)} for row, key in rows], limit, more=False)

    async def waiting(
        self,
        inboxes: Sequence[str],
        items_of: Callable[[Mission], list[Json]],
        *,
        owner: str | None = None,
        limit: int = 50,
        after: str | None = None,
    ) -> Page:
        """List what `items_of` picks from each mission in these inboxes, oldest first.

        Each item gets `mission`, `owner` and `cursor`.
        """
        start, limit = place_in(after, "waiting", int, str, str, str) or (0, "", "", ""), _checked(limit)
        page: list[Json] = []
        more = True
        while more and len(page) <= limit:
            read = partial(queries.waiting, inboxes=inboxes, owner=owner, start=start[:3], limit=limit + 1)
            found, more = await self._read(None, read)
            for mission, one in zip(await self._shaped(found), found, strict=True):
                where = {"mission": mission["id"], "owner": mission["user"]}
                first = (one.summary.created, mission["user"], mission["id"])
                page += [
                    item | where | {"cursor": cursor("waiting", *place)}
                    for item in sorted(items_of(mission), key=lambda item: item["id"])
                    if (place := (*first, item["id"])) > start
                ]
                start = max(start, (*first, "\U0010ffff"))
        return _page(page, limit, more)

    async def standing(self) -> tuple[int, int]:
        """Count the commits not yet projected, and the missions that wait for a person, without catching up first."""

        def read() -> tuple[int, int]:
            with self._scanner.transaction(write=False):
                waiting = self._scanner.rows("SELECT count(*) FROM (SELECT DISTINCT user, id FROM inboxes)")[0][0]
                return sum(self._scanner.positions().positions), waiting

        stored = await self._deployment.journal.length()
        taken, waiting = await self._scanner.run(read)
        return max(stored - taken, 0), waiting

    async def removable(self, before: int) -> list[MissionKey]:
        """List the missions that retention should check, oldest first."""
        return await self._read(None, partial(removable, before=before), store=self._scanner)

    async def _mission(self, key: MissionKey, *, received_only: bool = False) -> Mission | None:
        shown = await self._shown.of(key)
        found = await self._read(key, lambda store: queries.one(store, key, shown), received_only=received_only)
        if found and (found.unchanged or found.decided) and not await self._shown.of(key):  # It was erased meanwhile.
            return await self._mission(key)
        return await replies.mission(Opener(self._deployment), found, self._shown) if found else None

    async def _shaped(self, found: list[queries.FoundMission]) -> list[Mission]:
        return await asyncio.gather(*(replies.mission(Opener(self._deployment), one) for one in found))

    async def _events(self, order: Order, wanted: EventFilter, limit: int, after: str | None) -> Events:
        kind, is_backwards = _CURSOR_KINDS[order], order == "newest"
        clock, number, index = place_in(after, kind, int, int, int) or ((LAST, LAST, 0) if is_backwards else (0, 0, -1))
        key, opener = _key(wanted.user, wanted.mission), Opener(self._deployment)
        page: list[Json] = []
        more = True
        # A commit can hold the wanted tool in one event and the wanted type in another, and so add nothing.
        while more and not page:
            read = partial(find_commits, wanted=wanted, start=(clock, number), limit=limit + 1, order=order)
            stored, more = await self._read(key, read, store=self._reader if key else self._scanner)
            for found, data in stored:
                opened = await opener.open(data)
                unseen = range(len(opened.events))
                if found == number:
                    unseen = unseen[:index] if is_backwards else unseen[index + 1 :]
                clock, number, index = opened.envelope.clock, found, 0 if is_backwards else len(opened.events)
                page += [
                    replies.event(opened, n) | {"cursor": cursor(kind, clock, number, n)}
                    for n in (reversed(unseen) if is_backwards else unseen)
                    if wanted.admits(opened.events[n])
                ]
                if len(page) > limit:
                    break
        return _page(cast(list[EventReply], page), limit, more)

    async def _read(
        self,
        key: MissionKey | None,
        query: Callable[[ViewStore], T],
        *,
        store: ViewStore | None = None,
        received_only: bool = False,
    ) -> T:
        reader = store or self._reader

        def read(generation: str) -> list[T]:
            with reader.transaction(write=False) as current:
                return [query(reader)] if current == generation else []

        # A rebuild can replace the rows between the two steps, with rows that are a little behind.
        while not (found := await reader.run(read, await self._follower.catch_up(key, received_only=received_only))):
            received_only = False
        return found[0]


def _key(user: str | None, mission: str | None) -> MissionKey | None:
    return None if user is None or mission is None else (user, mission)


def _kind_and_id(actor: str | None) -> tuple[str | None, str | None]:
    """An actor may be written with its kind, as in `user:ada`."""
    kind, colon, id = (part.strip() for part in (actor or "").partition(":"))
    return (kind.lower(), id or None) if colon and kind.lower() in ("user", "ai", "system") else (None, actor)


def _checked(limit: int) -> int:
    if limit < 1:
        raise RemitError("bad_request", f"limit is {limit}; it must be 1 or more")
    return min(limit, MAX_LIMIT)


def _page(items: list[T], limit: int, more: bool) -> tuple[list[T], str | None]:
    page = items[:limit]
    return page, cast(Json, page[-1])["cursor"] if page and (more or len(items) > limit) else None
