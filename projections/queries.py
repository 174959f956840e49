"""The SQL behind each query. Each function runs inside one transaction, off the event loop."""

import base64
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from msgspec import MsgspecError, Struct, json

from ..base.errors import RemitError
from . import word_index
from .projector import decode_summaries, load_summaries
from .shown_proposals import ShownProposal
from .store import ViewStore, json_list
from .summary import MissionKey, Pointer, Summary

PAGE_BYTES = 8 << 20
"""A page ends early once its commits hold this much."""


class FoundMission(Struct):
    """A mission, with the commits that its pointers lead to."""

    summary: Summary
    commits: dict[int, bytes]
    unchanged: dict[str, ShownProposal] = {}
    """The proposals that need no opening, and whose commits are left out."""
    decided: dict[str, ShownProposal] = {}
    """As they were shown while pending. Only their decisions need opening, not a commit that may hold hundreds."""


_LIST = "(SELECT value FROM json_each(?))"


def cursor(kind: str, *place: object) -> str:
    return base64.urlsafe_b64encode(json.encode([kind, *place])).decode().rstrip("=")


def place_in(text: str | None, kind: str, *types: type) -> Any:
    """Decode a cursor into the values that `cursor` was given. Returns None without a cursor."""
    if not text:
        return None
    try:
        found = json.decode(base64.urlsafe_b64decode(text.strip() + "=="), type=list[int | str])
    except (ValueError, MsgspecError):
        found = []
    fits = all(isinstance(value, str) or 0 <= value < 2**63 for value in found)
    if not fits or found[:1] != [kind] or tuple(map(type, found[1:])) != types:
        raise RemitError("bad_request", "'after' is not a 'next' that this kind of request returned")
    return tuple(found[1:])


def one(store: ViewStore, key: MissionKey, shown: Mapping[str, ShownProposal]) -> FoundMission | None:
    """Return a mission, without the commits of those proposals that are still as they were `shown`."""
    return next((_found(store, summary, shown) for summary in load_summaries(store, [key]) if summary.state), None)


def several(store: ViewStore, keys: Collection[MissionKey]) -> list[FoundMission]:
    """Return these missions, or as many of them as a page holds."""
    return _page(store, load_summaries(store, keys), len(keys))[0]


class MissionFilter(Struct, frozen=True):
    """Which of a user's missions a list shows. A field that is None does not restrict."""

    user: str
    conversation: str | None = None
    """A mission that is in none is a conversation of its own, under its id."""
    state: str | None = None
    agent: str | None = None

    @property
    def columns(self) -> dict[str, str]:
        """The values that are asked for beside the user, the one that is likely to be rarest first."""
        wanted = {"conversation": self.conversation, "state": self.state, "agent": self.agent}
        return {name: value for name, value in wanted.items() if value is not None}


def newest(
    store: ViewStore, wanted: MissionFilter, after: tuple[int, str] | None, limit: int
) -> tuple[list[FoundMission], bool]:
    """Return a page of a user's missions, newest first, and whether there are more."""
    where = {"user = ?": [wanted.user], "state IS NOT NULL": list[object]()}
    where |= {f"{name} = ?": [value] for name, value in wanted.columns.items()}
    if after:
        where["(created, id) < (?, ?)"] = list(after)
    index = next((f"missions_by_{name}" for name in wanted.columns), "missions_newest")
    summaries = _summaries(store, index, where, "created DESC, id DESC", limit + 1)
    return _page(store, sorted(summaries, key=lambda m: (m.created, m.id), reverse=True), limit)


def with_terms(
    store: ViewStore, wanted: MissionFilter, terms: Sequence[int], after: tuple[int, str] | None, limit: int
) -> tuple[list[FoundMission], bool]:
    """As `newest`, for the missions that have all these hashed terms. It walks the rarest term or column."""
    before, last_id = after or (2**63 - 1, "")
    term, reach = word_index.rarest(store, terms, before)
    reaches = {name: word_index.reach_of(store, wanted.user, name, to, before) for name, to in wanted.columns.items()}
    where: dict[str, Sequence[object]] = {"m.user = ?": [wanted.user], "i.user = m.user AND i.id = m.id": []}
    where |= {f"m.{name} = ?": [value] for name, value in wanted.columns.items()}
    if column := min((name for name in reaches if reaches[name] < reach), key=reaches.__getitem__, default=""):
        tables, clock = f"missions m INDEXED BY missions_by_{column} CROSS JOIN indexed_missions i", "m.created"
        entry = "(i.created, i.entry)"
    else:
        tables, clock = "words w CROSS JOIN indexed_missions i CROSS JOIN missions m", "w.created"
        entry = "(w.created, w.entry)"
        where["w.term = ? AND i.entry = w.entry"] = [term]
    has_term = f"EXISTS (SELECT 1 FROM words o WHERE o.term = ? AND (o.created, o.entry) = {entry})"  # noqa: S608
    where[" AND ".join([has_term] * len(terms))] = terms
    where[f"{clock} <= ? AND ({clock}, m.id) < (?, ?)"] = [before, before, last_id]
    keys = store.rows(*_select("m.user, m.id", tables, "", where, f"{clock} DESC, m.id DESC", limit + 1))
    summaries = load_summaries(store, [(user, id) for user, id in keys])
    return _page(store, sorted(summaries, key=lambda m: (m.created, m.id), reverse=True), limit)


class MissionSearch(Struct, frozen=True):
    """Which of a user's missions with one agent a search returns."""

    user: str
    agent: str
    state: str | None = None
    conversation: str | None = None
    """A mission that is in none is a conversation of its own, under its id."""
    changed_since: int | None = None


_UPDATED = "max(created, coalesce(json_extract(CAST(summary AS TEXT), '$.updated'), 0))"
_SEARCHED = {
    "user": "user = ?",
    "agent": "agent = ?",
    "state": "state = ?",
    "conversation": "conversation = ?",
    "changed_since": f"{_UPDATED} >= ?",
}


def last_changed(
    store: ViewStore, wanted: MissionSearch, after: tuple[int, str] | None, limit: int
) -> tuple[list[FoundMission], bool, int]:
    """Return a page of missions, the last changed first, whether there are more, and how many match in all."""
    where = {sql: [value] for name, sql in _SEARCHED.items() if (value := getattr(wanted, name)) is not None}
    where["state IS NOT NULL"] = []
    ((total,),) = store.rows(*_select("count(*)", "missions", "missions_by_agent", where, "1", 1))
    if after:
        where[f"({_UPDATED}, id) < (?, ?)"] = list(after)
    summaries = _summaries(store, "missions_by_agent", where, f"{_UPDATED} DESC, id DESC", limit + 1)
    return *_page(store, sorted(summaries, key=place_by_change, reverse=True), limit), total


def place_by_change(mission: Summary) -> tuple[int, str]:
    return max(mission.created, mission.updated), mission.id


def waiting(
    store: ViewStore, inboxes: Sequence[str], owner: str | None, start: Sequence[object], limit: int
) -> tuple[list[FoundMission], bool]:
    """Return the missions in any of these inboxes, from the one at `start`, and whether there are more."""
    where = {f"inbox IN {_LIST}": [json_list(inboxes)], "(created, user, id) >= (?, ?, ?)": start}
    if owner is not None:
        where["user = ?"] = [owner]
    keys = store.rows(
        *_select("DISTINCT created, user, id", "inboxes", "inboxes_oldest", where, "created, user, id", limit + 1)
    )
    summaries = load_summaries(store, [(user, id) for _, user, id in keys])
    return _page(store, sorted(summaries, key=lambda m: (m.created, m.user, m.id)), limit)


def _select(
    columns: str, table: str, index: str, where: dict[str, Any], order: str, limit: int
) -> tuple[str, list[object]]:
    source = f"{table} INDEXED BY {index}" if index else table
    query = f"SELECT {columns} FROM {source} WHERE {' AND '.join(where)} ORDER BY {order} LIMIT ?"  # noqa: S608
    return query, [*(value for values in where.values() for value in values), limit]


def _summaries(store: ViewStore, index: str, where: dict[str, Any], order: str, limit: int) -> list[Summary]:
    return decode_summaries(store.json_array(*_select("summary AS item", "missions", index, where, order, limit)))


def _page(store: ViewStore, summaries: list[Summary], limit: int) -> tuple[list[FoundMission], bool]:
    page: list[FoundMission] = []
    size = 0
    for summary in summaries[:limit]:
        if size < PAGE_BYTES or len(page) < 2:
            page.append(_found(store, summary, {}))
            size += sum(map(len, page[-1].commits.values()))
    return page, len(summaries) > len(page)


def _found(store: ViewStore, summary: Summary, shown: Mapping[str, ShownProposal]) -> FoundMission:
    unchanged, decided = dict[str, ShownProposal](), dict[str, ShownProposal]()
    pointers: list[Pointer | None] = []
    for task in summary.tasks.values():
        pointers += [
            task.started_at,
            task.ended_at,
            task.outage,
            *(question.at for question in task.questions.values()),
        ]
        for id, proposal in task.proposals.items():
            if (known := shown.get(id)) and known.summary == proposal:
                unchanged[id] = known
            elif known and known.summary.at == proposal.at and known.summary.state == "pending":
                decided[id] = known
                pointers.append(proposal.decided_at)
            else:
                pointers += (proposal.at, proposal.decided_at)
        pointers += (*task.double_writes, *task.unread)
    return FoundMission(summary, store.commits({pointer[0] for pointer in pointers if pointer}), unchanged, decided)
