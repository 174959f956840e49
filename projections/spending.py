"""Tokens and cost, summed by user, agent, model and quarter of an hour, so that a day can be that of any zone.

A second table has the same sums for each mission. It is far longer, so only a report by mission reads it.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from itertools import count

from msgspec import Struct

from ..base.json import Json
from ..events import types as e
from ..events.crypto import commit as commits
from ..events.crypto.commit import Envelope
from ..events.values import MILLIONTHS
from .store import ViewStore, among_owners, json_list

QUARTER = 900 * 10**6
"""In the microseconds of a commit's clock."""
GROUPS = ("day", "user", "agent", "model", "mission")

_QUARTERS_A_DAY = 96
_FIRST_QUARTER = 1_577_836_800 // 900
"""Of 2020. No journal is older."""
_SUMS = ("calls", "input_tokens", "output_tokens", "cached_tokens", "lost_tokens", "cost")
_MOST = 2**53
"""A sum stops here, so that a provider's absurd report cannot overflow a column."""
ADD = "ON CONFLICT DO UPDATE SET " + ", ".join(f"{name} = min({name} + excluded.{name}, {_MOST})" for name in _SUMS)
_ROW = "(user, quarter, agent, model) = (?, ?, ?, ?)"


class SpendingFilter(Struct, frozen=True):
    """Which spending a report covers, and how it is grouped."""

    by: tuple[str, ...]
    """Some of GROUPS."""
    users: Collection[str] | None = None
    agent: str | None = None
    model: str | None = None
    since: int | None = None
    until: int | None = None
    """Clocks. Every day that the span touches counts in full."""
    zone: tzinfo = UTC
    """Whose days these are."""


class Tally:
    """Sums up the spending in a batch of commits, so that it is written in one statement."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, int, str, str, str], list[tuple[int, ...]]] = defaultdict(list)

    def add(self, envelope: Envelope, events: tuple[e.Event, ...]) -> None:
        for event in events:
            if type(event) is e.ModelReplied:
                usage = event.usage
                amounts = (1, usage.input_tokens, usage.output_tokens, usage.cached_tokens, 0, event.cost)
            elif type(event) is e.ModelFailed and (event.charged or event.cost):
                amounts = (1, 0, 0, 0, event.charged, event.cost)
            elif type(event) is e.UsageReported:
                amounts = (1, 0, 0, 0, event.tokens, 0)
            else:
                continue
            quarter, model = envelope.clock // QUARTER, getattr(event, "model", "")
            self._rows[envelope.user, quarter, envelope.agent, model, envelope.mission].append(amounts)

    def add_stored(self, data: bytes) -> None:
        envelope = commits.from_bytes(data).envelope
        self.add(envelope, commits.join(envelope, None)[1])

    def withdraw(self, store: ViewStore) -> None:
        """Undoes `write`, for a mission whose commits have all left the trail."""
        sums = ", ".join(f"CAST(min(total({name}), {_MOST}) AS INTEGER)" for name in _SUMS)
        others = f"SELECT user, quarter, agent, model, {sums} FROM mission_spending WHERE {_ROW} GROUP BY user"  # noqa: S608
        for *key, mission in self._rows:
            store.rows(f"DELETE FROM mission_spending WHERE {_ROW} AND mission = ?", [*key, mission])  # noqa: S608
            store.rows(f"DELETE FROM spending WHERE {_ROW}", key)  # noqa: S608
            store.rows(f"INSERT INTO spending {others}", key)

    def write(self, store: ViewStore) -> None:
        rows = [
            (*key, *(min(sum(column), _MOST) for column in zip(*amounts, strict=True)))
            for key, amounts in self._rows.items()
        ]
        store.put("mission_spending", rows, on_conflict=ADD)
        store.put("spending", [(*row[:4], *row[5:]) for row in rows], on_conflict=ADD)


def report(
    store: ViewStore, wanted: SpendingFilter, after: Sequence[object] | None, limit: int
) -> list[tuple[Json, list[object]]]:
    """Return a row for each group, with its place in the order."""
    groups = ", ".join(name for name in wanted.by if name in GROUPS)
    given = {
        among_owners(wanted.users): json_list(wanted.users),
        "agent = ? COLLATE NOCASE": wanted.agent,
        "model = ? COLLATE NOCASE": wanted.model,
        "quarter >= ?": None if wanted.since is None else _day_start(wanted.since, wanted.zone, 0),
        "quarter < ?": None if wanted.until is None else _day_start(wanted.until - 1, wanted.zone, 1),
    }
    where: dict[str, Sequence[object]] = {test: [value] for test, value in given.items() if value is not None}
    if after:
        where[f"({groups}) > ({','.join('?' * len(after))})"] = after
    table = "mission_spending" if "mission" in wanted.by else "spending"
    query = f"""SELECT {groups}, {", ".join(f"total({name})" for name in _SUMS)}
        FROM (SELECT *, {_day_in(wanted.zone, datetime.now(UTC).year)} AS day FROM {table})
        WHERE {" AND ".join(where) or 1} GROUP BY {groups} ORDER BY {groups} LIMIT ?"""  # noqa: S608
    rows = store.rows(query, [*(value for values in where.values() for value in values), limit])
    return [(_shape(dict(zip((*wanted.by, *_SUMS), row, strict=True))), list(row[: len(wanted.by)])) for row in rows]


def _day_start(clock: int, zone: tzinfo, later: int) -> int:
    """Return the first quarter of that clock's day, or of a later one."""
    try:
        day = datetime.fromtimestamp(clock // 10**6, zone).date() + timedelta(days=later)
    except (OverflowError, ValueError):
        return clock // QUARTER
    return int(datetime.combine(day, time(), zone).timestamp()) // 900


@lru_cache(64)
def _day_in(zone: tzinfo, year: int) -> str:
    """SQL for a quarter's day, with a case for each change of the clocks up to the end of the next year."""

    def shift(quarter: int) -> int:
        return int((datetime.fromtimestamp(quarter * 900, zone).utcoffset() or timedelta()).total_seconds()) // 900

    shifts = [(0, shift(_FIRST_QUARTER))]
    for day in range(_FIRST_QUARTER, int(datetime(year + 2, 1, 1, tzinfo=UTC).timestamp()) // 900, _QUARTERS_A_DAY):
        if (after := shift(day + _QUARTERS_A_DAY)) != shifts[-1][1]:
            shifts.append((next(each for each in count(day) if shift(each) == after), after))
    cases = " ".join(f"WHEN quarter >= {start} THEN {quarters}" for start, quarters in reversed(shifts))
    return f"(quarter + CASE {cases} ELSE 0 END) / {_QUARTERS_A_DAY}"


def _shape(row: Json) -> Json:
    row |= {name: int(row[name]) for name in _SUMS}
    if "day" in row:
        row["day"] = (date(1970, 1, 1) + timedelta(days=row["day"])).isoformat()
    tokens = row["input_tokens"] + row["output_tokens"] + row["lost_tokens"]
    return row | {"tokens": tokens, "cost": row["cost"] / MILLIONTHS}
