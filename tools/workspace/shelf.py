"""What can be done with one user's records of one module. Agents' tools and people's verbs both end here."""

from dataclasses import dataclass
from datetime import datetime, tzinfo

from ...broker.deployment import Deployment
from ...broker.records import Author, Record
from ...events.edits import DELETED, RecordId
from ...events.errors import RemitError, suggestion
from ...events.values import Json
from ...projections.records import current_table
from ...projections.records_table import Query, Row, row_of
from ..conforming import quoted
from .schema import Module

_MAX_WORDS = 20


@dataclass(frozen=True)
class Found:
    rows: list[tuple[Row, str]]
    """Each with its cursor."""
    next: str | None
    damaged: list[str]


@dataclass(frozen=True)
class Shelf:
    deployment: Deployment
    user: str
    module: Module
    zone: tzinfo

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
    ) -> Found:
        module, sort = self.module, (sort or "created").strip()
        sortable = {name.lower(): name for name in (*module.fields, "created", "updated")}
        if (field := sortable.get(sort.removeprefix("-").lower())) is None:
            raise RemitError("bad_request", f"sort: there is no field {quoted(sort)}; {suggestion(sort, sortable)}")
        if len(words := list(dict.fromkeys(query.casefold().split()))) > _MAX_WORDS:
            raise RemitError("bad_request", f"a search has at most {_MAX_WORDS} words")
        equal, *bounds = (self._checked(given or {}, single=True) for given in (where, since, until))
        lower, upper = ({name: value for name, value in given.items() if value is not None} for given in bounds)
        if listed := next((name for name in (*lower, *upper) if module.fields[name].many), None):
            raise RemitError("bad_request", f"{listed} is a list, so `since` and `until` do not apply; use `where`")
        table = await current_table(self.deployment, self.user, module.name, module.defaults, module.timed, self.zone)
        rows, more = table.page(Query(equal, lower, upper, words, field, sort.startswith("-"), limit, after))
        return Found(rows, rows[-1][1] if more else None, sorted(table.damaged)[:100])

    async def load(self, id: str) -> Record:
        """Also one that is deleted."""
        if not (record := await self.deployment.records.load(self._id(id))).entries:
            raise _missing(record)
        return record

    async def get(self, id: str) -> Row:
        if (row := row_of(record := await self.load(id), self.module.defaults)) is None:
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

        return (await self.deployment.records.write(self._id(id), edit, author, decide)).id

    async def update(self, id: str, values: Json, edit: str, author: Author) -> RecordId:
        if not (checked := self._checked(values)):
            raise RemitError("bad_request", "name at least one field to change")
        return await self._change(id, checked, edit, author)

    async def delete(self, id: str, edit: str, author: Author) -> RecordId:
        return await self._change(id, {DELETED: True}, edit, author)

    async def _change(self, id: str, values: Json, edit: str, author: Author) -> RecordId:
        def decide(record: Record) -> Json:
            if not record.exists:
                raise _missing(record)
            self.module.check_order(record.values, values, self.zone)
            return values

        return (await self.deployment.records.write(self._id(id), edit, author, decide)).id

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
