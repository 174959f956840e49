"""The rows of the word index, which holds only keyed hashes. Each function runs inside one transaction.

The projector has no keys, so it only notes which missions are due, and deletes the rows of erased ones.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..events.ids import ROOT
from .store import ViewStore, json_list
from .summary import MissionKey, Summary

_SAMPLE = 100


class DueMission(NamedTuple):
    """A mission whose words are not in the index as they now are."""

    entry: int
    user: str
    id: str
    created: int
    stamp: str


def stamp_of(mission: Summary) -> str:
    """Return a value that changes with the mission's searched text, or "" if it has none."""
    root = mission.tasks.get(ROOT)
    return f"{root.started_at} {root.ended_at}" if root and not mission.erased else ""


def note_changes(store: ViewStore, missions: Iterable[Summary], stamps: Mapping[MissionKey, str]) -> None:
    """Mark the missions whose stamp is no longer that in `stamps` as due, or forget them if their text is gone."""
    due: list[object] = []
    for mission in missions:
        if (stamp := stamp_of(mission)) == stamps[key := (mission.user, mission.id)]:
            continue
        if stamp:
            due.append((*key, mission.created, stamp))
            continue
        for entry, created in store.rows("SELECT entry, created FROM indexed_missions WHERE user = ? AND id = ?", key):
            if _drop_words(store, entry, created):
                store.rows("REPLACE INTO words_erased VALUES (1)")
                store.has_erased = True
            store.rows("DELETE FROM indexed_missions WHERE entry = ?", [entry])
    if due:
        columns = ", ".join(f"json_extract(value, '$[{n}]')" for n in range(4))
        store.rows(
            f"""INSERT INTO indexed_missions (user, id, created, stamp) SELECT {columns} FROM json_each(?) WHERE true
            ON CONFLICT (user, id) DO UPDATE SET stamp = excluded.stamp, due = 1""",  # noqa: S608
            [json_list(due)],
        )


def due_missions(store: ViewStore, user: str | None, limit: int) -> list[DueMission]:
    """List the due missions of one user, newest first, or of any."""
    query = f"""SELECT entry, user, id, created, stamp FROM indexed_missions INDEXED BY indexed_missions_due
        WHERE due AND user {">=" if user is None else "="} ? ORDER BY user DESC, created DESC LIMIT ?"""  # noqa: S608
    return [DueMission(*row) for row in store.rows(query, [user or "", limit])]


def count_due(store: ViewStore, user: str) -> int:
    query = "SELECT count(*) FROM indexed_missions INDEXED BY indexed_missions_due WHERE due AND user = ?"
    return store.rows(query, [user])[0][0]


def has_words(store: ViewStore, user: str) -> bool:
    return bool(store.rows("SELECT 1 FROM indexed_missions WHERE user = ? AND length(terms) LIMIT 1", [user]))


def write(store: ViewStore, missions: Iterable[tuple[DueMission, Sequence[int]]]) -> None:
    """Store each mission's hashed terms, unless it has changed or was erased since it was read."""
    for due, terms in missions:
        if store.rows(
            "SELECT 1 FROM indexed_missions WHERE due AND (entry, user, id, created, stamp) = (?,?,?,?,?)", due
        ):
            _drop_words(store, due.entry, due.created)
            store.rows(
                "INSERT INTO words SELECT value, ?, ? FROM json_each(?)", [due.created, due.entry, json_list(terms)]
            )
            store.rows("UPDATE indexed_missions SET due = 0, terms = ? WHERE entry = ?", [array("q", terms), due.entry])


def needs_rewrite(store: ViewStore) -> bool:
    return bool(store.rows("SELECT 1 FROM words_erased"))


def rewrite(store: ViewStore) -> None:
    """Write the index anew, so that no unused part of a page holds a hash of an erased mission."""
    store.rewrite("words")
    store.rewrite("indexed_missions")
    store.rows("DELETE FROM words_erased")


def rarest(store: ViewStore, terms: Sequence[int], before: int) -> tuple[int, int]:
    """Return the term whose newest missions reach furthest back, and the clock that they reach."""
    query = """SELECT value, coalesce((SELECT created FROM words WHERE term = value AND created <= ?
        ORDER BY created DESC LIMIT 1 OFFSET ?), 0) FROM json_each(?) ORDER BY 2 LIMIT 1"""
    term, clock = store.rows(query, [before, _SAMPLE, json_list(terms)])[0]
    return term, clock


def reach_of(store: ViewStore, user: str, column: str, value: str, before: int) -> int:
    """Return the clock that the newest missions with this value in a column reach, as `rarest` does for a term."""
    query = f"""SELECT created FROM missions INDEXED BY missions_by_{column}
        WHERE user = ? AND {column} = ? AND created <= ? ORDER BY created DESC LIMIT 1 OFFSET ?"""  # noqa: S608
    return next((clock for (clock,) in store.rows(query, [user, value, before, _SAMPLE])), 0)


def _drop_words(store: ViewStore, entry: int, created: int) -> bool:
    """Delete the words of one mission. Returns whether it had any."""
    if terms := array("q", store.rows("SELECT terms FROM indexed_missions WHERE entry = ?", [entry])[0][0]):
        query = "DELETE FROM words WHERE term IN (SELECT value FROM json_each(?)) AND created = ? AND entry = ?"
        store.rows(query, [json_list(terms), created, entry])
    return bool(terms)
