"""The `@module` decorator, which makes a module of a dataclass."""

import dataclasses
import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform, overload

import msgspec
from msgspec import inspect as types

from ...base.text import quoted
from .schema import MODULE_NAME, FieldSpec, Kind, Module

T = TypeVar("T")

_ATTRIBUTE = "__remit_module__"
_RESERVED = ("id", "created", "updated")
_KINDS: list[tuple[types.Type, Kind]] = [
    (types.StrType(), "string"),
    (types.IntType(), "integer"),
    (types.FloatType(), "number"),
    (types.BoolType(), "boolean"),
    (types.DateType(), "date"),
    (types.DateTimeType(), "date-time"),
]


@overload
def module(record: type[T], /) -> type[T]: ...
@overload
def module(*, name: str) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform()
def module(record: type | None = None, /, *, name: str | None = None) -> Any:
    """Declare a kind of record that agents keep for each user.

    The class becomes a dataclass. An agent that lists the module in `modules` gets six tools, which list, search, get,
    create, update and delete its records. The class's docstring describes them to the model, and its methods are not
    run.

    A field is a `str`, `int`, `float`, `bool`, `date`, `datetime`, a `Literal` or `Enum` of texts, or a list of one of
    these, with or without `| None`. The field names `id`, `created` and `updated` are reserved.

    Example:
        ```python
        @module
        class Books:
            '''What the user has read.'''

            title: str
            finished: date | None = None
        ```

    Args:
        record: The class, where the decorator is used without parentheses.
        name: What the module is called, if not the class's name in snake case.
    """

    def mark(record: type) -> type:
        if not inspect.isclass(record):
            raise TypeError('@module goes on a class and takes its name by name, as in @module(name="books")')
        chosen = name or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", record.__name__).lower()
        if not MODULE_NAME.fullmatch(chosen):
            raise ValueError(f"a module's name is up to 48 of a-z, 0-9 and _, a letter first, not {quoted(chosen)}")
        if "__dataclass_fields__" not in vars(record):
            record = dataclasses.dataclass(kw_only=True)(record)
        setattr(record, _ATTRIBUTE, chosen)
        return record

    return mark if record is None else mark(record)


def is_module(candidate: object) -> bool:
    return isinstance(candidate, type) and _ATTRIBUTE in vars(candidate)


def module_of(record: type) -> Module:
    """Read a class marked with `@module`.

    Call it once its file has run, so that its hints may name types defined further down. Raises TypeError or NameError.
    """
    described: Any = types.type_info(record)
    by_name = {field.name: field for field in described.fields}
    fields = {field.name: _field_spec(by_name[field.name]) for field in dataclasses.fields(record)}
    if not fields:
        raise TypeError("it needs a field with a type, as in 'title: str'")
    text = inspect.getdoc(record) or ""
    return Module(getattr(record, _ATTRIBUTE), "" if text.startswith(f"{record.__name__}(") else text, fields)


def _field_spec(field: types.Field) -> FieldSpec:
    if field.name in _RESERVED or field.name.startswith("_"):
        raise TypeError(f"the field name '{field.name}' is Remit's own; choose another")
    found, nullable, many = field.type, False, False
    if isinstance(found, types.UnionType) and found.includes_none and len(found.types) == 2:
        found, nullable = next(each for each in found.types if not isinstance(each, types.NoneType)), True
    if isinstance(found, types.ListType) and found == types.ListType(found.item_type):
        found, many = found.item_type, True
    choices = found.values if isinstance(found, types.LiteralType) else ()
    choices = tuple(each.value for each in found.cls) if isinstance(found, types.EnumType) else choices
    words = tuple(choice for choice in choices if isinstance(choice, str))
    kind: Kind | None = (
        "string" if words and words == choices else next((kind for each, kind in _KINDS if each == found), None)
    )
    if kind is None:
        advice = "use str, int, float, bool, date, datetime, a Literal or Enum of texts, or a list of one of these"
        raise TypeError(f"the field '{field.name}' has an unsupported type; {advice}")
    default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    if field.default_factory not in (msgspec.NODEFAULT, list) and not many:
        raise TypeError(f"the default of the field '{field.name}' must be a fixed value")
    plain = None if field.required else msgspec.json.decode(msgspec.json.encode(default))
    return FieldSpec(kind, words, many, nullable, field.required, plain)
