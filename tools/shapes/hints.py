"""Looks through a type for its descriptions, and for the library that its constraints are written for."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Annotated, Any, Literal, NotRequired, Required, get_args, get_origin, get_type_hints

import msgspec

_PYDANTIC_PACKAGES = ("pydantic", "pydantic_core", "annotated_types")


def parts_of(*roots: Any) -> Iterator[Any]:
    """These types, every type within them, and each one's `Annotated` marks."""
    left, seen = list(roots), dict[int, Any]()
    while left:
        if id(part := left.pop()) in seen:
            continue
        seen[id(part)] = part
        yield part
        if (origin := get_origin(part)) is not None:
            left += [] if origin is Literal else [origin, *get_args(part)]
        elif isinstance(part, type):
            left += hints_of(part).values()
            left += [each.default for each in fields(part) if is_field(each.default)] if is_dataclass(part) else []
        else:
            left += [getattr(part, name) for name in ("__supertype__", "__value__") if hasattr(part, name)]


def hints_of(kind: type) -> dict[str, Any]:
    """The types of a record's fields. Any other class has none."""
    if is_model(kind):
        return {name: each.rebuild_annotation() for name, each in vars(kind).get("__pydantic_fields__", {}).items()}
    if is_dataclass(kind) or issubclass(kind, msgspec.Struct | dict | tuple) or hasattr(kind, "__attrs_attrs__"):
        with suppress(NameError, TypeError):  # The library that builds it reports these.
            return get_type_hints(kind, include_extras=True)
    return {}


def is_model(kind: Any) -> bool:
    pydantic = sys.modules.get("pydantic.main")
    return pydantic is not None and isinstance(kind, type) and issubclass(kind, pydantic.BaseModel)


def model_as_data(value: Any) -> Any:
    """An `enc_hook` with which msgspec encodes a Pydantic model, or a value of one of Pydantic's types."""
    if not is_for_pydantic(value):
        raise TypeError(f"Encoding objects of type {type(value).__name__} is unsupported")
    return sys.modules["pydantic_core"].to_jsonable_python(value, by_alias=True)


def is_field(value: Any) -> bool:
    """Whether it is what Pydantic's `Field` returns."""
    return (module := sys.modules.get("pydantic.fields")) is not None and isinstance(value, module.FieldInfo)


def is_for_pydantic(part: Any) -> bool:
    kind = part if isinstance(part, type) else type(part)
    if hasattr(kind, "__get_pydantic_core_schema__") or hasattr(kind, "__pydantic_validator__"):
        return True
    return any(base.__module__.partition(".")[0] in _PYDANTIC_PACKAGES for base in kind.__mro__)


def is_for_msgspec(part: Any) -> bool:
    return isinstance(part, msgspec.Meta) or (isinstance(part, type) and issubclass(part, msgspec.Struct))


def description_of(annotation: Any) -> str:
    """The text in `Annotated[str, "text"]` or `Annotated[str, Doc("text")]`, also where that is optional."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        texts = (getattr(mark, "documentation", mark) for mark in reversed(arguments[1:]))
        return next((text for text in texts if isinstance(text, str) and not text.startswith("remit: ")), "")
    if origin in (Required, NotRequired) or type(None) in arguments:
        return next(filter(None, map(description_of, arguments)), "")
    return ""
