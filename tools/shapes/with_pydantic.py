"""The shape of a type that Pydantic checks. It is imported only for such a type."""

import math
from inspect import Parameter
from typing import Any

import msgspec
import pydantic
from pydantic.json_schema import GenerateJsonSchema

from ...base.json import Json
from ...base.text import quoted
from ...base.validation import MismatchError, dotted
from .base import Shape, UnsupportedTypeError
from .hints import is_model, parts_of
from .schemas import add_descriptions, inlined

_MOST_PROBLEMS = 5


class _Untitled(GenerateJsonSchema):
    """Leaves out the titles that only repeat a field's name."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class PydanticShape(Shape):
    """Holds the type as the one field of a model, so that all that `Field` can say counts."""

    def __init__(self, annotation: Any, default: Any = Parameter.empty) -> None:
        self.annotation = annotation
        try:
            field: Any = (annotation, ... if default is Parameter.empty else default)
            self._holder = pydantic.create_model("_Holder", value=field)
            whole = self._holder.model_json_schema(schema_generator=_Untitled)
        except (pydantic.PydanticUserError, TypeError, NameError) as error:
            raise UnsupportedTypeError(str(error).partition("\n")[0]) from error
        self._field = self._holder.model_fields["value"]
        if not isinstance(alias := self._field.validation_alias, str | None):
            alias = next(iter(whole["properties"]))
        self.alias, self._key, self.is_required = alias, alias or "value", self._field.is_required()
        add_descriptions(definitions := whole.get("$defs", {}), [annotation])
        (schema,), definitions = inlined([whole["properties"].get(self._key, {})], definitions)
        self.schema = schema | ({"$defs": definitions} if definitions else {})
        self._decides_extras = any("extra" in part.model_config for part in parts_of(annotation) if is_model(part))

    def default(self) -> Any:
        return self._validated({}).value

    def build(self, data: Any) -> Any:
        return self._validated({self._key: data}).value

    def plain(self, value: Any) -> Any:
        holder = self._holder.model_construct()
        vars(holder)["value"] = value
        return next(iter(holder.model_dump(mode="json", by_alias=True, warnings=False, fallback=str).values()), None)

    def conform(self, data: Any) -> Any:
        """What validators make of the data is not kept, since they would be applied to it again."""
        if isinstance(data, str):
            data = _choice_meant(self.schema, data)
        # A misspelled optional field would otherwise be dropped unseen.
        self._validated({self._key: data}, None if self._decides_extras else "forbid")
        return data

    def _validated(self, given: Json, extra: Any = None) -> Any:
        try:
            holder: Any = self._holder.model_validate_json(msgspec.json.encode(given), extra=extra)
        except pydantic.ValidationError as error:
            first, *others = error.errors(include_url=False)[:_MOST_PROBLEMS]
            more = "".join(f"; {dotted(each['loc'][1:])}: {_problem(each)}" for each in others)
            raise MismatchError(first["loc"][1:], _problem(first) + more) from None
        if given and not _is_finite(holder.value):
            raise MismatchError((), "expected a finite number")
        return holder


def _problem(error: Any) -> str:
    message = error["msg"].removeprefix("Value error, ")
    given = "" if isinstance(error["input"], dict | list | None) else f" (given: {quoted(error['input'])})"
    return f"{message[:1].lower()}{message[1:]}{given}" if message == error["msg"] else message + given


def _is_finite(value: Any) -> bool:
    """Pydantic reads "nan" as a number, which no rule's comparison would hold for."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, pydantic.BaseModel) or hasattr(value, "__dataclass_fields__"):
        value = {name: getattr(value, name) for name in getattr(value, "__dataclass_fields__", None) or vars(value)}
    if isinstance(value, dict):
        return all(map(_is_finite, value.values()))
    return not isinstance(value, list | tuple | set | frozenset) or all(map(_is_finite, value))


def _choice_meant(schema: Json, text: str) -> str:
    branches = [each for each in schema.get("anyOf", [schema]) if each.get("type") != "null"]
    choices = [choice for each in branches for choice in each.get("enum", ()) if isinstance(choice, str)]
    alike = [choice for choice in choices if choice.casefold() == text.strip().casefold()]
    return alike[0] if len(alike) == 1 and all("enum" in each for each in branches) else text
