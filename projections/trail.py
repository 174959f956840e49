"""Which commits a log or an audit shows, in which order, and the SQL that finds them."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from ..events.types import Event, name_of
from .queries import PAGE_BYTES
from .store import ViewStore, among_owners, has_customers, json_list
from .summary import tool_of

Order = Literal["stored", "oldest", "newest"]
LAST = 2**63 - 1
"""Later than any clock, and higher than any commit's number."""


class EventFilter(Struct, frozen=True, kw_only=True):
    """Which events a log or an audit shows. A field that is None does not restrict."""

    user: str | None = None
    mission: str | None = None
    users: frozenset[str] | None = None
    """In place of `user`, several, or `all_customers` of a service."""
    actor_kind: str | None = None
    actor: str | None = None
    """A kind, an id or an agent's name, in any letter case."""
    actor_users: frozenset[str] = frozenset()
    """The users whom `actor` names, if that is known. Others then match only by their exact id."""
    agent: str | None = None
    tool: str | None = None
    type: str | None = None
    since: int | None = None
    until: int | None = None

    def admits(self, event: Event) -> bool:
        """Say whether one event matches. The SQL selects only whole commits."""
        is_of_tool = self.tool is None or self.tool.lower() == tool_of(event).lower()
        return is_of_tool and self.type in (None, name_of(event))


_ACTOR = "lower(?) IN (actor_kind, lower(actor), nullif(lower(actor_name), ''))"
_NAMED_ACTOR = f"""CASE actor_kind WHEN 'user' THEN ? IN (actor_kind, actor)
    OR actor IN (SELECT value FROM json_each(?)) ELSE {_ACTOR} END"""  # noqa: S608
_CONDITIONS = {
    "actor_kind": "actor_kind = ?",
    "user": "user = ?",
    "mission": "mission = ?",
    "agent": "agent = ? COLLATE NOCASE",
    "tool": "instr(lower(tools), ' ' || lower(?) || ' ')",
    "type": "instr(types, ' ' || ? || ' ')",
}


def find_commits(
    store: ViewStore, wanted: EventFilter, start: tuple[int, int], limit: int, order: Order
) -> tuple[list[tuple[int, bytes]], bool]:
    """Return the commits from the (clock, number) `start` on, and whether there are more."""
    where: dict[str, Sequence[object]] = {
        condition: [value] for name, condition in _CONDITIONS.items() if (value := getattr(wanted, name)) is not None
    }
    users = wanted.users and {each for each in wanted.users if not _has_no_customer(store, each)}
    if users is not None:
        where[among_owners(users)] = [json_list(users)]
    if wanted.actor_users:
        where[_NAMED_ACTOR] = [wanted.actor, json_list(wanted.actor_users), wanted.actor]
    elif wanted.actor is not None:
        where[_ACTOR] = [wanted.actor]
    # One bound at each end, so that the index is entered at the right place.
    first, last = (wanted.since or 0, 0), (LAST if wanted.until is None else wanted.until - 1, LAST)
    if order == "stored":
        where["number >= ?"] = start[1:]
    else:
        where["(clock, number) >= (?, ?)"] = max(start, first) if order == "oldest" else first
        where["(clock, number) <= (?, ?)"] = min(start, last) if order == "newest" else last
    is_by_user = wanted.user or (users and not has_customers(users))
    index = "trail_by_mission" if wanted.mission is not None else "trail_by_user" if is_by_user else ""
    sorting = {"stored": "number", "oldest": "clock, number", "newest": "clock DESC, number DESC"}[order]
    query = f"""SELECT number, (SELECT length(data) FROM commits WHERE commits.number = trail.number)
        FROM trail {index and f"INDEXED BY {index}"} WHERE {" AND ".join(where)} ORDER BY {sorting} LIMIT ?"""  # noqa: S608
    rows = store.rows(query, [*(value for values in where.values() for value in values), limit + 1])
    numbers: list[int] = []
    size = 0
    for number, length in rows[:limit]:
        if size < PAGE_BYTES or len(numbers) < 2:
            numbers.append(number)
            size += length
    data = store.commits(numbers)
    return [(number, data[number]) for number in numbers], len(rows) > len(numbers)


def _has_no_customer(store: ViewStore, owner: str) -> bool:
    """Whether this is `all_customers` of a service that has none. Without it, a query can use the index by user."""
    query = "SELECT 1 FROM trail INDEXED BY trail_by_user WHERE user > ? AND user < ? LIMIT 1"
    return has_customers([owner]) and not store.rows(query, (owner, owner + chr(0x10FFFF)))
