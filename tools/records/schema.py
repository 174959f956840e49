"""What a module's records hold. It is plain data, so `serve` can check a record without running a user's code."""

import re
from collections.abc import Collection
from datetime import UTC, date, datetime, tzinfo
from typing import Any, Literal

from ...base.errors import RemitError
from ...base.json import Json
from ...base.text import is_blank, quoted
from ...base.times import UnclearError, read_time, rewritten, written
from ...base.validation import Field, MismatchError, conform_fields
from ...base.zones import zone_of
from ...events.values import Value

Kind = Literal["string", "integer", "number", "boolean", "date", "date-time"]

MODULE_NAME = re.compile(r"[a-z][a-z0-9_]{0,47}")
_TYPES: dict[Kind, type] = {"integer": int, "number": float, "boolean": bool}
_TRUTHS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}
_EXAMPLES = {"date": "2027-03-04, tomorrow or friday", "date-time": "2027-03-04T09:30, tomorrow 9am or friday 15:00"}


class FieldSpec(Value):
    """One field of a module: its type, any choices, and its default. With `many` it is a list."""

    kind: Kind
    choices: tuple[str, ...] = ()
    many: bool = False
    nullable: bool = False
    required: bool = False
    default: Any = None

    def json_schema(self) -> Json:
        schema: Json = {"type": self.kind}
        if self.kind.startswith("date"):
            schema = {"type": "string", "description": f"Such as {_EXAMPLES[self.kind]}, in the user's time zone"}
        schema |= {"enum": list(self.choices)} if self.choices else {}
        schema = {"type": "array", "items": schema} if self.many else schema
        return {"anyOf": [schema, {"type": "null"}]} if self.nullable else schema

    def annotation(self) -> Any:
        one: Any = Literal[self.choices] if self.choices else _TYPES.get(self.kind, str)  # pyright: ignore[reportInvalidTypeForm]
        whole: Any = list[one] if self.many else one
        return whole | None if self.nullable else whole

    def tidied(self, value: Any, now: datetime, on: date | None = None) -> Any:
        """What was meant by a value as it was typed. `on` is the day of a bare time of day. Raises UnclearError."""
        if not self.many or value is None:
            return self._tidied_one(value, now, on)
        items = [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value
        return [self._tidied_one(item, now, on) for item in items] if isinstance(items, list) else items

    def _tidied_one(self, value: Any, now: datetime, on: date | None) -> Any:
        if not isinstance(value, str) or (self.kind == "string" and not self.choices):
            return value
        if (text := " ".join(value.split())).lower() in ("", "null") and self.nullable:
            return None
        if self.kind == "boolean":
            return _TRUTHS.get(text.lower(), text)
        if self.kind == "date":
            return read_time(text, now, "record").date().isoformat()
        if self.kind == "date-time":
            return written(read_time(text, now, "record", on), UTC)
        return text


class Module(Value):
    """A kind of record, such as `todo`: its fields, and the checks for their values."""

    name: str
    description: str
    fields: dict[str, FieldSpec]

    @property
    def defaults(self) -> Json:
        return {name: field.default for name, field in self.fields.items()}

    @property
    def timed(self) -> tuple[str, ...]:
        """The fields that hold moments."""
        return tuple(name for name, field in self.fields.items() if field.kind == "date-time")

    def checked(self, given: Json, now: datetime | None = None, *, whole: bool = False, single: bool = False) -> Json:
        """Check values, and return them in their canonical spelling, with moments in UTC. Raises RemitError.

        Args:
            now: In the user's zone, for reading dates. By default it is this machine's.
            whole: The values are a new record, so every required field must be given.
            single: The values are filters, so a list field takes one item.
        """
        now = now or datetime.now(zone_of(""))
        specs = {name: _item_of(field) if single else field for name, field in self.fields.items()}
        values, starts = {_spelled(typed, specs): value for typed, value in given.items()}, self._starts()
        try:
            for name in sorted(values.keys() & specs.keys(), key=lambda name: (name in starts, name)):
                start = _moment_in(values.get(starts.get(name, "")), now.tzinfo or UTC)
                values[name] = _tidied(name, specs[name], values[name], now, start and start.date())
                if not single and specs[name].required and isinstance(values[name], str) and is_blank(values[name]):
                    raise MismatchError((name,), "it is blank, and this field needs a value")
            fields = {name: Field(spec.annotation(), whole and spec.required) for name, spec in specs.items()}
            values = conform_fields(values, fields, noun="field")
        except MismatchError as error:
            raise RemitError("bad_request", f"{self.name}: {error}") from None
        if not single:
            self.check_order({}, values, now.tzinfo or UTC)
        return values

    def check_order(self, stored: Json, change: Json, zone: tzinfo) -> None:
        """Raises RemitError if the change moves a start or an end so that the end comes first."""
        values = self.shown(stored | change, zone)
        for end, start in self._starts().items():
            first, last = _moment_in(values.get(start), zone), _moment_in(values.get(end), zone)
            if not (first and last and change.keys() & {start, end}):
                continue
            are_moments = start in self.timed and end in self.timed
            if last.timestamp() < first.timestamp() if are_moments else last.date() < first.date():
                problem = f"{end} ({values[end]}) is before {start} ({values[start]})"
                raise RemitError("bad_request", f"{self.name}: {problem}")

    def shown(self, values: Json, zone: tzinfo) -> Json:
        """The values with their moments written in `zone`."""
        return values | {name: rewritten(values[name], zone, zone) for name in self.timed if name in values}

    def _starts(self) -> dict[str, str]:
        """For each date field with a name such as `end` or `ends_at`, the one named for its start."""
        dated = [name for name, field in self.fields.items() if field.kind.startswith("date") and not field.many]
        pairs = {name: re.sub(r"(?<![a-z])end(?=(s|ed)?(_|$))", "start", name) for name in dated}
        return {end: start for end, start in pairs.items() if start != end and start in dated}


def _tidied(name: str, spec: FieldSpec, value: Any, now: datetime, on: date | None) -> Any:
    try:
        tidied = spec.tidied(value, now, on)
        # A date without a year is taken as the coming one, which no birthday is.
        if spec.kind == "date" and "birth" in name and tidied and not re.search(r"(?i)\d{4}|(to|ter)day", str(value)):
            raise UnclearError("needs a year of four digits")
    except UnclearError as error:
        raise MismatchError((name,), f"{quoted(value)} {error}; write it like {_EXAMPLES[spec.kind]}") from None
    return tidied


def _moment_in(value: Any, zone: tzinfo) -> datetime | None:
    try:
        return datetime.fromisoformat(rewritten(value, zone, zone))
    except (TypeError, ValueError):
        return None


def _item_of(field: FieldSpec) -> FieldSpec:
    return FieldSpec(field.kind, field.choices) if field.many else field


def _spelled(typed: str, names: Collection[str]) -> str:
    return typed if typed in names else next((name for name in names if name.lower() == typed.strip().lower()), typed)
