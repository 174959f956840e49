"""What can be done with one user's records of one module. Agents' tools and people's verbs both end here."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, tzinfo

from ...base.errors import RemitError, suggestion
from ...base.json import Json
from ...base.text import quoted, unaccented
from ...broker.deployment import Deployment
from ...broker.stores.records import Author, Gate, Record
from ...events.edits import DELETED
from ...events.ids import RecordId
from ...projections.records.cache import current_table
from ...projections.records.table import RecordQuery, Row, row_of
from .schema import Module

_MAX_WORDS = 20

Basis = Callable[[Record], Json]
"""Gives the values that whoever asks for a change took the record to have."""


@dataclass(frozen=True)
class RecordPage:
    """One page of a search: its rows, the cursor of the next page, and the ids of records that cannot be read."""

    rows: list[tuple[Row, str]]
    """Each with its cursor."""
    next: str | None
    damaged: list[str]


@dataclass(frozen=True)
class RecordService:
    """Finds, reads, creates, changes and deletes one user's records of one module."""

    deployment: Deployment
    user: str
    module: Module
    zone: tzinfo
    gate: Gate | None = None

    async def find(
        self,
        *,
        query: str = "",
        where: Json | None = None,
        since: Json | None = None,
        until: Json | None = None,
        sort: str | None = None,
        limit: int = 50,
        after: str | None = None,
        deleted: bool = False,
    ) -> RecordPage:
        module, sort = self.module, (sort or "created").strip()
        sortable = {name.lower(): name for name in (*module.fields, "created", "updated")}
        if (field := sortable.get(sort.removeprefix("-").lower())) is None:
            raise RemitError("bad_request", f"sort: there is no field {quoted(sort)}; {suggestion(sort, sortable)}")
        if len(words := list(dict.fromkeys(unaccented(query).split()))) > _MAX_WORDS:
            raise RemitError("bad_request", f"a search has at most {_MAX_WORDS} words")
        equal, *bounds = (self._checked(given or {}, single=True) for given in (where, since, until))
        lower, upper = ({name: value for name, value in given.items() if value is not None} for given in bounds)
        if listed := next((name for name in (*lower, *upper) if module.fields[name].many), None):
            raise RemitError("bad_request", f"{listed} is a list, so `since` and `until` do not apply; use `where`")
        table = await current_table(
            self.deployment, self.user, module.name, module.defaults, module.timed, self.zone, deleted=deleted
        )
        rows, more = table.page(RecordQuery(equal, lower, upper, words, field, sort.startswith("-"), limit, after))
        return RecordPage(rows, rows[-1][1] if more else None, sorted(table.damaged)[:100])

    async def load(self, id: str) -> Record:
        """Load a record, even a deleted one. Raises RemitError if there is none to read."""
        if not (record := await self.deployment.records.load(self._id(id))).entries:
            raise _missing(record)
        return record

    async def get(self, id: str) -> Row:
        return self.row(await self.load(id))

    def row(self, record: Record) -> Row:
        if (row := row_of(record, self.module.defaults)) is None:
            raise _missing(record)
        return row

    async def create(self, id: str, values: Json, edit: str, author: Author) -> RecordId:
        # Defaults are stored, so that a later change of one leaves this record as it is.
        defaults = {name: value for name, value in self.module.defaults.items() if value not in (None, "", [])}
        given = self._checked(values, whole=True)
        whole = given | {name: value for name, value in defaults.items() if name not in given}

        def decide(record: Record) -> Json:
            if record.entries or record.sealed:
                by = " by a deleted record, whose history stays" if record.values.get(DELETED) else ""
                raise RemitError("conflict", f"the id of record {record.id} is taken{by}")
            return whole or {DELETED: False}

        return (await self.deployment.records.write(self._id(id), edit, author, decide, self.gate)).id

    async def update(self, id: str, values: Json, edit: str, author: Author, basis: Basis | None = None) -> RecordId:
        if not (checked := self._checked(values)):
            raise RemitError("bad_request", "name at least one field to change")
        return await self._change(id, checked, edit, author, basis)

    async def delete(self, id: str, edit: str, author: Author, basis: Basis | None = None) -> RecordId:
        return await self._change(id, {DELETED: True}, edit, author, basis)

    def basis(self, before: Json | None) -> Basis | None:
        """The `Basis` of a caller who says which values they saw, or None if they name none."""

        def seen(record: Record) -> Json:
            # A stored value may no longer pass its module's checks, so only the others are read as typed.
            now = self.module.shown(self.module.defaults | record.values, self.zone)
            same = {name: value for name, value in (before or {}).items() if name in now and now[name] == value}
            typed = {name: value for name, value in (before or {}).items() if name not in same}
            return typed | self._checked(typed) | same

        return seen if before else None

    def overtaken(self, record: Record, values: Json, seen: Json) -> list[str]:
        """The fields in which setting `values` would replace something else than was `seen`."""
        stored = self.module.defaults | record.values
        now, seen, values = (self.module.shown(each, self.zone) for each in (stored, seen, values))
        touched = self.module.fields if DELETED in values else [name for name in values if name in self.module.fields]
        return [
            name for name in touched if name in seen and now[name] not in (seen[name], values.get(name, seen[name]))
        ]

    async def _change(self, id: str, values: Json, edit: str, author: Author, basis: Basis | None) -> RecordId:
        def decide(record: Record) -> Json:
            if not record.exists:
                raise _missing(record)
            if basis and (names := self.overtaken(record, values, basis(record))):
                what = f"{', '.join(names)} of {record.id} changed in the meantime"
                raise RemitError("conflict", f"overtaken: {what}, so nothing was written; read the record again")
            self.module.check_order(record.values, values, self.zone)
            return values

        return (await self.deployment.records.write(self._id(id), edit, author, decide, self.gate)).id

    def _checked(self, values: Json, **how: bool) -> Json:
        return self.module.checked(values, datetime.now(self.zone), **how)

    def _id(self, id: str) -> RecordId:
        return RecordId(self.user, self.module.name, id)


def _missing(record: Record) -> RemitError:
    if record.is_erased or record.entries:
        return RemitError("not_found", f"record {record.id} was {'erased' if record.is_erased else 'deleted'}")
    if record.sealed:
        return RemitError("forbidden", f"the key of record {record.id} is not here")
    return RemitError("not_found", f"there is no record {record.id}")
