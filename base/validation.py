"""Fits plain data to a type, or says exactly where it does not fit and what was probably meant.

msgspec decides what is valid. This adds what it leaves out: the keys of mappings in a path, unknown
fields of dataclasses and TypedDicts, nearest names, and tolerance for the spelling of fixed choices.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from pathlib import PurePath
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import msgspec
import msgspec.inspect

from .cpu_limit import TooSlowError, within_limit
from .errors import suggestion
from .text import quoted

Location = tuple[str | int, ...]


class MismatchError(Exception):
    """A value does not fit. `location` is the path to it, and `problem` says what is wrong."""

    def __init__(self, location: Location, problem: str) -> None:
        self.location = location
        self.problem = problem
        super().__init__(f"{dotted(location)}: {problem}" if location else problem)


class Field(NamedTuple):
    """A named value that `conform_fields` expects: its type, and whether it must be given."""

    annotation: Any
    required: bool


def dotted(location: Iterable[str | int]) -> str:
    """Write a location as text, such as `agents.cashflow.tools` or `lines[2].amount`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{_key(step)}" for step in location).removeprefix(".")


def _key(name: str) -> str:
    return name if len(name) <= 80 and name.replace("-", "_").replace("$", "_").isidentifier() else quoted(name)


def build(value: Any, annotation: Any) -> Any:
    """The typed object for data that `conform` returned."""
    return msgspec.convert(value, annotation, strict=False, str_keys=True, dec_hook=_path)


def _path(kind: type, value: Any) -> Any:
    if _is_a(kind, PurePath) and not isinstance(value, str):
        raise TypeError("Expected `str`")
    return kind(value) if _is_a(kind, PurePath) else value


def conform(value: Any, annotation: Any, location: Location = ()) -> Any:
    """The same data in its plain, canonical spelling. Defaults are not filled in. Raises MismatchError."""
    return _limited(location, _conform, value, annotation, location)


def conform_fields(
    value: Mapping[str, Any], fields: Mapping[str, Field], location: Location = (), *, noun: str = "key"
) -> dict[str, Any]:
    """Like `conform`, for a mapping with these fields. `noun` is what an error calls a field."""
    return _limited(location, _conform_fields, value, fields, location, noun)


def _limited(location: Location, check: Callable[..., Any], *arguments: Any) -> Any:
    """A type may have a `pattern` that backtracks without end. Twice the limit leaves room for the largest values."""
    try:
        return within_limit(check, *arguments, times=2)
    except TooSlowError:
        raise MismatchError(location, "it takes too long to check against its type and patterns") from None


def _conform(value: Any, annotation: Any, location: Location) -> Any:
    if annotation is Any or (type(value) is annotation and annotation in (int, bool, str)):
        return value
    members = _members(annotation)
    if isinstance(value, dict):
        value = _conform_mapping(value, members, location)
    elif isinstance(value, list | tuple):
        value = _conform_items(value, members, location)
    elif isinstance(value, str):
        value = _conform_choice(value, members, location)
    try:
        built = build(value, annotation)
    except (msgspec.ValidationError, UnicodeError) as error:
        problem = str(error).replace("`", "")
        given = "" if isinstance(value, dict | list | None) else f" (given: {quoted(value)})"
        raise MismatchError(location, f"{problem[:1].lower()}{problem[1:]}{given}") from None
    if isinstance(built, float) and not math.isfinite(built):
        raise MismatchError(location, f"expected a finite number (given: {quoted(value)})")
    return value if isinstance(value, dict | list) else msgspec.to_builtins(built, enc_hook=str)


def _conform_fields(
    value: Mapping[str, Any], fields: Mapping[str, Field], location: Location, noun: str = "key"
) -> dict[str, Any]:
    conformed: dict[str, Any] = {}
    for name, item in value.items():
        if (field := fields.get(name)) is None:
            raise MismatchError((*location, name), f"unknown {noun}; {suggestion(name, fields)}")
        # Models send null for an optional field they mean to leave out.
        if item is not None or field.required or {NoneType, Any} & set(_members(field.annotation)):
            conformed[name] = _conform(item, field.annotation, (*location, name))
    if missing := [name for name, field in fields.items() if field.required and name not in conformed]:
        raise MismatchError(location, f"missing {noun}{'s' * (len(missing) > 1)} {', '.join(map(repr, missing))}")
    return conformed


def _members(annotation: Any) -> list[Any]:
    """The alternatives of a union, or the one type, without their wrappers."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, Required, NotRequired):
        return _members(arguments[0])
    if origin in (Union, UnionType):
        return [member for argument in arguments for member in _members(argument)]
    if aliased := getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None):
        return _members(aliased)
    return [annotation]


def _conform_mapping(value: dict[str, Any], members: list[Any], location: Location) -> dict[str, Any]:
    records = [member for member in members if _is_record(member)]
    if records and (tag_field := _tagging(records[0])[0]):
        by_tag = {_tagging(record)[1]: record for record in records}
        tag = Field(Literal[tuple(by_tag)], required=len(records) > 1)  # pyright: ignore[reportInvalidTypeForm]
        chosen = _conform_fields(
            {tag_field: value[tag_field]} if tag_field in value else {}, {tag_field: tag}, location
        )
        record = by_tag[chosen[tag_field]] if chosen else records[0]
        return _conform_fields(value, {tag_field: tag, **_fields(record)}, location)
    if records:
        return _conform_fields(value, _fields(records[0]), location)
    for member in members:
        if _is_a(get_origin(member), Mapping) and len(arguments := get_args(member)) == 2:
            return {key: _conform(item, arguments[1], (*location, key)) for key, item in value.items()}
    return value


def _conform_items(value: Collection[Any], members: list[Any], location: Location) -> list[Any]:
    for member in members:
        origin, arguments = get_origin(member), get_args(member)
        if arguments and _is_a(origin, Collection) and not _is_a(origin, Mapping):
            annotations = arguments if origin is tuple and ... not in arguments else arguments[:1] * len(value)
            if len(annotations) == len(value):
                pairs = enumerate(zip(value, annotations, strict=True))
                return [_conform(item, annotation, (*location, index)) for index, (item, annotation) in pairs]
    return list(value)


def _conform_choice(value: str, members: list[Any], location: Location) -> str:
    choices = [choice for member in members for choice in _choices(member) if isinstance(choice, str)]
    if not choices or value in choices or str in members:
        return value
    alike = [choice for choice in choices if choice.strip().casefold() == value.strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    if all(member is NoneType or _is_record(member) or _choices(member) for member in members):
        raise MismatchError(location, f"{quoted(value)} is not allowed; {suggestion(value, choices)}")
    return value


def _choices(member: Any) -> Collection[Any]:
    if get_origin(member) is Literal:
        return get_args(member)
    return [choice.value for choice in member] if _is_a(member, Enum) else ()


def _is_a(candidate: Any, base: type) -> bool:
    return isinstance(candidate, type) and issubclass(candidate, base)


def _is_record(member: Any) -> bool:
    is_typed_dict = _is_a(member, dict) and hasattr(member, "__required_keys__")
    return is_typed_dict or _is_a(member, msgspec.Struct) or (isinstance(member, type) and is_dataclass(member))


def _tagging(record: Any) -> tuple[str | None, Any]:
    config = getattr(record, "__struct_config__", None)
    return (config.tag_field, config.tag) if config else (None, None)


@cache
def _fields(record: type) -> dict[str, Field]:
    hints = get_type_hints(record, include_extras=True)
    described: Any = msgspec.inspect.type_info(record)
    return {field.encode_name: Field(hints[field.name], field.required) for field in described.fields}
