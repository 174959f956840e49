"""A workflow's state whose class, or some of whose fields, Pydantic checks."""

from dataclasses import fields, is_dataclass
from inspect import Parameter
from typing import Any

import msgspec

from ...base.cpu_limit import TooSlowError, within_limit
from ...base.json import Json
from ...base.validation import MismatchError
from ..shapes.base import Shape, UnsupportedTypeError
from ..shapes.choosing import shape_of
from ..shapes.hints import hints_of, is_field, is_for_pydantic, parts_of
from .state import StateType, is_text, state_field


def state_type(kind: type) -> StateType:
    """Raises ValueError for a mistake in the declaration."""
    return (PydanticState if any(map(is_for_pydantic, parts_of(kind))) else StateType)(kind)


class PydanticState(StateType):
    """Builds and checks the state through the shapes of its class and fields."""

    def _read_fields(self) -> None:
        kind, hints = self.kind, hints_of(self.kind)
        defaults = (
            {each.name: each.default for each in fields(kind) if is_field(each.default)} if is_dataclass(kind) else {}
        )
        try:
            self._shape = shape_of(kind)
            self._shapes: dict[str, Shape] = {
                name: shape_of(hint, defaults.get(name, Parameter.empty)) for name, hint in hints.items()
            }
        except UnsupportedTypeError as error:
            raise ValueError(f"{kind.__name__} cannot be stored as JSON: {error}") from None
        self.schema = self._shape.schema
        if self.schema["properties"].keys() != hints.keys():
            raise ValueError(f"the fields of {kind.__name__} cannot be renamed")
        required = self.schema.get("required", ())
        self.fields = {name: state_field(kind, name, hint, name in required) for name, hint in hints.items()}

    def schema_for(self, field: str) -> Json | None:
        if is_text(item := self.fields[field].item):
            return None
        inner = dict((shape_of(item) if self.fields[field].container is list else self._shapes[field]).schema)
        shared = {"$defs": inner.pop("$defs")} if "$defs" in inner else {}
        return {"type": "object", "properties": {field: inner}, "required": [field], **shared}

    def build(self, values: Json) -> Any:
        try:
            return self._shape.build(values)
        except MismatchError as error:
            raise msgspec.ValidationError(str(error)) from None

    def _conformed(self, given: Any) -> Json:
        try:
            return within_limit(self._shape.conform, given, times=2)
        except TooSlowError as error:
            raise MismatchError((), str(error)) from None

    def _plain(self, state: Any) -> Json:
        return {name: shape.plain(getattr(state, name)) for name, shape in self._shapes.items()}

    def _stored(self, name: str, value: Any, is_stored: bool) -> Any:
        shape = self._shapes[name]
        return within_limit(shape.conform, value if is_stored else shape.plain(value))
