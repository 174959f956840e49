"""The six tools of a module."""

import copy
from datetime import datetime
from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from ...base.decoding import decoded
from ...base.errors import RemitError
from ...base.json import Json
from ...base.text import quoted
from ...base.validation import Field, MismatchError, conform_fields
from ...base.zones import zone_of
from ...events.edits import id_from
from ...events.ids import is_id
from ...events.policy.rights import User
from ...events.values import ToolSpec
from ..base import Tool, ToolFailedError, ToolInvocation
from ..output import ToolOutput, to_output
from .schema import Module

MAX_LIMIT = 200
WRITES = ("create", "update", "delete")

_PURPOSES = {
    "list": "List records of {}",
    "search": "Find the records of {} that hold all the words of a query",
    "get": "Read one record of {}",
    "create": "Add a record to {}",
    "update": "Change a record of {}. Give only the fields that change",
    "delete": "Delete a record of {}",
}
_FILTERS = {
    "where": "Only records with these values",
    "since": "By field, the lowest value or earliest date",
    "until": "By field, the value or date to stay below",
}
_FINDING = {
    **dict.fromkeys(_FILTERS, Field(Json, False)),
    "sort": Field(str, False),
    "limit": Field(Annotated[int, Meta(ge=1, le=MAX_LIMIT)], False),
    "after": Field(str, False),
}
_ARGUMENTS = {"list": _FINDING, "search": {"query": Field(str, True), **_FINDING}}


def tools_of(module: Module, origin: str) -> dict[str, Tool]:
    return {(tool := RecordTool(module, verb, origin)).name: tool for verb in _PURPOSES}


class RecordTool(Tool):
    """One of a module's six tools. `verb` says which: list, search, get, create, update or delete."""

    def __init__(self, module: Module, verb: str, origin: str) -> None:
        description = f"{_PURPOSES[verb].format(module.name)}. {module.description}".strip()
        super().__init__(
            spec=ToolSpec(f"{module.name}_{verb}", description, _parameters(module, verb)),
            effect="idempotent" if verb in WRITES else "read",
            group=module.name,
            origin=origin,
            scopes=(module.name,),
        )
        self.module, self._verb = module, verb
        self._zone, self._clock = zone_of(""), 0

    def for_user(self, user: User | None, clock: int = 0) -> Tool:
        bound = copy.copy(self)
        bound._zone, bound._clock = zone_of(user.time_zone if user else ""), clock
        return bound

    def _checked(self, values: Json, **how: bool) -> Json:
        """Check values, and write their moments in the user's zone, since a proposal shows them."""
        now = datetime.fromtimestamp(self._clock / 1e6, self._zone) if self._clock else datetime.now(self._zone)
        return self.module.shown(self.module.checked(values, now, **how), self._zone)

    def validate(self, arguments: Json) -> Json:
        try:
            if not isinstance(arguments, dict):
                raise MismatchError((), f"expected a JSON object (given: {quoted(arguments)})")
            return self._conformed(decoded(self.spec.parameters, arguments))
        except (MismatchError, RemitError) as error:
            raise RemitError("bad_arguments", f"bad arguments for {self.name}: {error}") from None

    def with_defaults(self, arguments: Json) -> Json:
        return self.module.defaults | arguments if self._verb == "create" else arguments

    def _conformed(self, arguments: Json) -> Json:
        module = self.module
        if self._verb == "create":
            return self._checked(arguments, whole=True)
        if self._verb in _ARGUMENTS:
            given = conform_fields(arguments, _ARGUMENTS[self._verb], noun="argument")
            return given | {name: self._checked(given[name], single=True) for name in _FILTERS if name in given}
        values = {name: value for name, value in arguments.items() if name != "id" and self._verb == "update"}
        rest = {name: value for name, value in arguments.items() if name not in values}
        id = conform_fields(rest, {"id": Field(str, True)}, noun="argument")["id"].strip()
        if not is_id(id := id.removeprefix(f"{module.name}/")):
            raise MismatchError(("id",), f"{quoted(id)} is no record's id; {module.name}_search finds it")
        if not (values := self._checked(values)) and self._verb == "update":
            raise MismatchError((), "name at least one field to change")
        return {"id": id} | values

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        try:
            return to_output(await self._run(dict(arguments), run))
        except RemitError as error:
            raise ToolFailedError(error.message) from None

    async def _run(self, arguments: Json, run: ToolInvocation) -> Any:
        from ...broker.stores.records import Author
        from .overtaking import proposed_at, values_when_proposed
        from .service import RecordService

        if run.recorded is None:
            raise ToolFailedError("outside a mission, use `remit records`")
        task, key = run.recorded.task, run.context.idempotency_key
        service = RecordService(run.recorded.deployment, task.id.user, self.module, self._zone)
        author, edit = Author(task.actor, task.id.mission, task.id.task, run.recorded.call.id), id_from(f"edit {key}")
        shown = partial(self.module.shown, zone=self._zone)
        basis = None
        if self._verb in ("update", "delete") and any(each.call == author.call for each in task.proposals.values()):
            clock = await proposed_at(service.deployment, task.id, author.call)
            basis = partial(values_when_proposed, task=task.id, clock=clock, defaults=self.module.defaults)
        match self._verb:
            case "get":
                return {"id": arguments["id"]} | shown((await service.get(arguments["id"])).values)
            case "create":
                return {"created": (await service.create(id_from(f"record {key}"), arguments, edit, author)).record}
            case "update":
                return {"updated": (await service.update(arguments.pop("id"), arguments, edit, author, basis)).record}
            case "delete":
                return {"deleted": (await service.delete(arguments["id"], edit, author, basis)).record}
            case _:
                found = await service.find(**arguments)
                cut = found.next and f"only {len(found.rows)} records are here; give `next` as `after` for more"
                # These come first, so that they are part of an excerpt.
                said = {"cut": cut, "next": found.next, "damaged": found.damaged}
                notes = {name: value for name, value in said.items() if value}
                return notes | {"records": [{"id": row.id} | shown(row.values) for row, _ in found.rows]}


def _parameters(module: Module, verb: str) -> Json:
    fields = {name: field.json_schema() for name, field in module.fields.items()}
    properties: Json = {"id": {"type": "string"}} | (fields if verb == "update" else {})
    required = ["id"]
    if verb == "create":
        properties, required = fields, [name for name, field in module.fields.items() if field.required]
    elif verb in _ARGUMENTS:
        required = ["query"] if verb == "search" else []
        properties = {name: {"type": "string"} for name in required}
        properties |= {name: {"type": "object", "description": text} for name, text in _FILTERS.items()}
        properties["where"]["properties"] = {name: schema.get("items", schema) for name, schema in fields.items()}
        properties |= {
            "sort": {"type": "string", "description": "A field, created or updated. A leading - reverses the order"},
            "limit": {"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": 50},
            "after": {"type": "string", "description": "The `next` of the page before"},
        }
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
