"""One module's records of one user: filtered, sorted and paged."""

import base64
from array import array
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from msgspec import MsgspecError, Struct, json

from ...base.errors import RemitError
from ...base.json import Json
from ...base.text import unaccented
from ...broker.stores.records import Record
from ...events import edits

_FEW = 2000
_SAMPLE = 200
_SLICE_ROWS = 10_000
_KEY_CHARS = 60
"""Of a text, these decide its order. A cursor holds them."""

_Place = tuple[int, int | float, str, str]
_NUMBER, _TEXT, _BLANK = 1, 2, 3


class Row(Struct, frozen=True, gc=False, array_like=True):
    """One record's current values, as lists sort and search them."""

    id: str
    values: Json
    created: int
    updated: int
    text: str
    """What a search looks at."""


class RecordQuery(Struct, frozen=True):
    """The filters, order and page that a list of records asks for."""

    where: Json
    since: Json
    until: Json
    words: list[str]
    sort: str
    descending: bool
    limit: int
    after: str | None


class PackedTable(Struct, frozen=True):
    """A table as a snapshot holds it."""

    ids: list[str]
    rows: list[Row | None]
    orders: dict[str, bytes]


def row_of(record: Record, defaults: Json, *, deleted: bool = False) -> Row | None:
    """Make a record's row, or None if it is deleted; with `deleted`, None unless it is.

    The row has today's fields, whichever the record was stored with.
    """
    history = record.history
    if not history or bool((stored := edits.values_of(history)).get(edits.DELETED)) != deleted:
        return None
    values = {name: stored.get(name, default) for name, default in defaults.items()}
    items = (item for value in values.values() for item in (value if isinstance(value, list) else [value]))
    text = unaccented("\n".join(str(item) for item in items if item and item is not True))
    return Row(record.id.record, values, history[0].edit.clock, history[-1].edit.clock, text)


class Table:
    """The rows of one user's module, kept sorted by each field.

    Orders hold slots, not rows: walking an order then reads little memory, however the rows are scattered.
    """

    def __init__(self, fields: Iterable[str]) -> None:
        self.damaged: set[str] = set()
        self._sortable = ("created", "updated", *fields)
        self._rows: list[Any] = []
        """By slot, a Row, or None where one was removed."""
        self._slots: dict[str, int] = {}
        self._orders: dict[str, array[int]] = {}
        self._changes = 0

    @property
    def is_sorted(self) -> bool:
        return len(self._orders) == len(self._sortable)

    def packed(self) -> PackedTable:
        orders = {field: order.tobytes() for field, order in self._orders.items()}
        return PackedTable([*self._slots], self._rows, orders)

    def restore(self, packed: PackedTable) -> None:
        self._rows, self._slots = packed.rows, {id: slot for slot, id in enumerate(packed.ids)}
        self._orders = {field: array("I", order) for field, order in packed.orders.items()}
        self._changes = 0

    def put(self, id: str, row: Row | None) -> None:
        if (slot := self._slots.get(id)) is None:
            if row is None:
                return
            slot = self._slots[id] = len(self._rows)
            self._rows.append(None)
        self._changes += 1
        if self._changes > max(_SAMPLE, len(self._rows) // 20):  # Sorting anew costs less than keeping up.
            self._orders.clear()
        orders = [(order, self._placing(field)) for field, order in self._orders.items()]
        if self._rows[slot]:
            for order, place in orders:
                del order[bisect_left(order, place(slot), key=place)]
        self._rows[slot] = row
        if row:
            for order, place in orders:
                insort(order, slot, key=place)

    def sorting(self) -> Iterator[None]:
        """Makes the missing orders, yielding where the caller can pause. It gives up if a row is put meanwhile."""
        self._changes = 0
        if not self.is_sorted:
            for _ in self._sorting():
                yield
                if self._changes:
                    return

    def _sorting(self) -> Iterator[None]:
        # The order of `_placing`, by stable sorts on plain keys, which are several times quicker than tuples.
        by_id = [self._slots[id] for id in sorted(self._slots)]
        for field in [field for field in self._sortable if field not in self._orders]:
            kinds, keys = bytearray(), list[Any]()
            for start in range(0, len(self._rows), _SLICE_ROWS):
                yield
                for row in self._rows[start : start + _SLICE_ROWS]:
                    kind, number, text = _rank(row, field) if row else (0, 0, "")
                    kinds.append(kind)
                    keys.append(text or number)
            order = array("I")
            for kind in (_NUMBER, _TEXT, _BLANK):
                yield
                order.extend(sorted((slot for slot in by_id if kinds[slot] == kind), key=keys.__getitem__))
            self._orders[field] = order

    def page(self, query: RecordQuery) -> tuple[list[tuple[Row, str]], bool]:
        """Return rows with their cursors, and whether more follow. The table must be sorted."""
        rows, place = self._rows, self._placing(query.sort)
        sample = [row.text for row in rows[:: len(rows) // _SAMPLE + 1] if row]
        words = sorted(query.words, key=lambda word: sum(word in text for text in sample))
        onward = _onward(self._orders[query.sort], query, place)
        page = list(islice(_matching((rows[slot] for slot in onward[:_FEW]), words, query), query.limit + 1))
        if len(page) <= query.limit and len(onward) > _FEW:
            # Matches are rare or far on, and rows are read several times quicker in the order of their slots.
            matches = bytearray(len(rows))
            for row in _matching(filter(None, rows), words, query):
                matches[self._slots[row.id]] = True
            rest = islice(filter(matches.__getitem__, onward[_FEW:]), query.limit + 1 - len(page))
            page += (rows[slot] for slot in rest)
        return [(row, _cursor(place(self._slots[row.id]))) for row in page[: query.limit]], len(page) > query.limit

    def _placing(self, field: str) -> Callable[[int], _Place]:
        return lambda slot: (*_rank(row := self._rows[slot], field), row.id)


def _rank(row: Row, field: str) -> tuple[int, int | float, str]:
    value = row.values[field] if field in row.values else getattr(row, field)
    if not value and value != 0:
        return _BLANK, 0, ""
    if isinstance(value, int | float):
        return _NUMBER, value + 0, ""  # A cursor holds a truth as 0 or 1.
    return _TEXT, 0, unaccented(str(value)[:_KEY_CHARS])


def _onward(order: "array[int]", query: RecordQuery, place: Callable[[int], _Place]) -> Sequence[int]:
    """Return the slots after the query's cursor. Records without a value come last in both directions."""
    after = _place_of(query.after) if query.after else None
    if not query.descending:
        return order[bisect_right(order, after, key=place) :] if after else order
    blanks = bisect_left(order, (_BLANK, 0, "", ""), key=place)
    end = bisect_left(order, after, key=place) if after else blanks
    return order[blanks:end][::-1] if after and after[0] == _BLANK else (order[blanks:] + order[:end])[::-1]


def _matching(rows: Iterable[Row], words: list[str], query: RecordQuery) -> Iterable[Row]:
    for word in words:
        rows = _holding(rows, word)
    for name, value in query.where.items():
        rows = _equal(rows, name, value)
    for bounds, is_lower in ((query.since, True), (query.until, False)):
        for name, value in bounds.items():
            rows = _bounded(rows, name, value, is_lower)
    return rows


def _holding(rows: Iterable[Row], word: str) -> Iterator[Row]:
    return (row for row in rows if word in row.text)


def _equal(rows: Iterable[Row], name: str, wanted: Any) -> Iterator[Row]:
    """A list matches if one of its items does. Letter case does not count."""
    if not (wanted and isinstance(wanted, str)):
        return (
            row for row in rows if (value := row.values[name]) == wanted or (type(value) is list and wanted in value)
        )
    folded, plain = wanted.casefold(), unaccented(wanted)
    return (row for row in rows if plain in row.text and _has_text(row.values[name], folded))


def _has_text(value: Any, folded: str) -> bool:
    if isinstance(value, str):
        return value.casefold() == folded
    return isinstance(value, list) and any(_has_text(item, folded) for item in value)


def _bounded(rows: Iterable[Row], name: str, bound: Any, is_lower: bool) -> Iterator[Row]:
    kinds: Any = str if isinstance(bound, str) else (int, float)
    return (row for row in rows if isinstance(value := row.values[name], kinds) and (value >= bound) is is_lower)


def _cursor(place: _Place) -> str:
    return base64.urlsafe_b64encode(json.encode(place)).decode()


def _place_of(cursor: str) -> _Place:
    try:
        return json.decode(base64.urlsafe_b64decode(cursor), type=_Place)
    except (MsgspecError, ValueError):
        raise RemitError("bad_request", "after: this is not the `next` of an earlier page") from None
