"""Checks values against JSON Schemas, with their formats. Nothing is ever fetched for one, nor read from a file.

A check that is not sure to be quick is made in another process, under a time limit.
"""

import json as plain_json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

from msgspec import json

from .cpu_limit import TooSlowError
from .errors import RemitError, suggestion
from .json import Json
from .schema_cost import checks_quickly, compiles_quickly
from .text import quoted
from .validation import dotted

_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_MESSAGE_CHARS = 400
_TOO_SLOW = "it takes too long to check against the schema"
_DRAFT = re.compile(r"https?://json-schema\.org/(draft-0[467]|draft/2019-09|draft/2020-12)/schema#?")
_EXAMPLES = {
    "date": "2027-03-04",
    "time": "14:30:00+01:00",
    "date-time": "2027-03-04T14:30:00+01:00",
    "duration": "P1DT2H30M",
    "email": "ana@example.com",
    "uri": "https://example.com/caf%C3%A9",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "hostname": "example.com",
}
_LATER_FORMATS = ("uuid", "duration")
"""Formats that the library skips under a draft from before their time."""


def check_schema(schema: Json) -> None:
    """Raise RemitError unless this is a JSON Schema that values can be checked against."""
    try:
        problem = (_flaw if compiles_quickly(_encoded(schema)) else _apart(_flaw))(schema)
    except TooSlowError:
        problem = "the schema takes too long to read; it needs fewer or simpler patterns and references"
    if problem:
        raise RemitError("bad_schema", problem)


def violation(schema: Json, value: Any) -> str | None:
    """The first thing that is wrong with the value, or None if it fits."""
    return _problem(_violation, schema, value)


def misformatted(schema: Json, value: Any) -> str | None:
    """Like `violation`, but only for formats: for a value whose Python types have checked the rest."""
    return _problem(_misformatted, schema, value) if b'"format"' in _encoded(schema) else None


def best_reading(schema: Json, name: str, readings: Sequence[Any]) -> Any:
    """Pick one of several readings of a property's value: the first that fits, else the first of the right type.

    Failing both it is the first. Checking the whole object is left to `violation`.
    """
    try:
        is_quick = checks_quickly(_encoded(schema), readings)
        return readings[(_best_reading if is_quick else _apart(_best_reading))(schema, name, readings)]
    except (RemitError, TooSlowError, ValueError):
        return readings[0]


def _problem(check: Callable[[Json, Any], str | None], schema: Json, value: Any) -> str | None:
    try:
        return (check if checks_quickly(_encoded(schema), value) else _apart(check))(schema, value)
    except RemitError as error:
        return error.message
    except TooSlowError:
        return _TOO_SLOW
    except RecursionError:
        return "the value is nested too deeply"
    except (TypeError, ValueError) as error:
        return f"it is not JSON: {error}"


def _apart(check: Callable[..., Any]) -> Callable[..., Any]:
    """The same check, made in the other process."""
    return lambda schema, *rest: _process().ask(
        plain_json.dumps([check.__name__, json.decode(_encoded(schema)), *rest]).encode()
    )


@cache
def _process() -> Any:
    from .schema_process import SchemaProcess

    return SchemaProcess(__name__)


def _flaw(schema: Json) -> str | None:
    try:
        _validator(schema)
    except RemitError as error:
        return error.message
    return None


def _violation(schema: Json, value: Any) -> str | None:
    from jsonschema_rs import ValidationError

    try:
        _validator(schema).validate(value)
    except RemitError as error:
        return error.message
    except ValidationError as error:
        return _describe(error, value)
    except UnicodeError:
        return "a text in it is not valid Unicode"
    except ValueError as error:
        return "the value is nested too deeply" if "Recursion" in str(error) else f"it is not JSON: {error}"
    return None


def _misformatted(schema: Json, value: Any) -> str | None:
    try:
        errors = [*_validator(schema).iter_errors(value)]
    except (RemitError, ValueError):
        return None
    while errors:
        error = errors.pop(0)
        # A `timedelta` may be negative, or have a fraction of a second.
        if error.kind.name == "format" and error.kind.format != "duration":
            return _describe(error, value)
        errors += [each for branch in _branches(error) for each in branch]
    return None


def _best_reading(schema: Json, name: str, readings: Sequence[Any]) -> int:
    try:
        validator = _validator(schema)
        errors = [[*_about_properties(validator.iter_errors({name: each}))] for each in readings]
    except (RemitError, ValueError):
        return 0
    faults = [bool(found) + any(map(_is_of_other_type, found)) for found in errors]
    return faults.index(min(faults))


def _about_properties(errors: Iterator[Any]) -> Iterator[Any]:
    for error in errors:
        if error.instance_path:
            yield error
        elif branches := [[*_about_properties(iter(branch))] for branch in _branches(error)]:
            yield from min(branches, key=len)


def _branches(error: Any) -> list[list[Any]]:
    """Why each alternative of an `anyOf` or `oneOf` failed. Empty for any other error."""
    branches = getattr(error.kind, "context", [])
    return branches if all(branches) else []


def _is_of_other_type(error: Any) -> bool:
    if branches := _branches(error):
        return all(any(map(_is_of_other_type, branch)) for branch in branches)
    return error.kind.name == "type"


def _validator(schema: Json) -> Any:
    return _compiled(_encoded(schema))


def _encoded(schema: Json) -> bytes:
    try:
        return json.encode(schema)
    except RecursionError:
        raise RemitError("bad_schema", "the schema is nested too deeply") from None


@lru_cache(maxsize=512)
def _compiled(encoded: bytes) -> Any:
    from jsonschema_rs import ValidationError, validator_for

    schema = json.decode(encoded)
    if isinstance(schema, dict) and isinstance(draft := schema.get("$schema"), str) and not _DRAFT.fullmatch(draft):
        del schema["$schema"]
    try:
        # Unless it is offline, the library follows a $ref to any address or file.
        return validator_for(schema, offline=True, validate_formats=True, formats=_later_formats())
    except ValidationError as error:
        raise RemitError("bad_schema", _schema_problem(error, schema)) from None
    except ValueError as error:
        problem = "the schema is nested too deeply" if "Recursion" in str(error) else f"not a JSON Schema: {error}"
        raise RemitError("bad_schema", problem) from None


@cache
def _later_formats() -> dict[str, Any]:
    from jsonschema_rs import Draft202012Validator

    return {name: Draft202012Validator({"format": name}, validate_formats=True).is_valid for name in _LATER_FORMATS}


def _schema_problem(error: Any, schema: Json) -> str:
    if error.kind.name == "$ref":
        named = re.search(r"'(.*?)'", error.message)
        reference = quoted(re.sub("^/", "#/", named[1])) if named else f"({error.message[:_MESSAGE_CHARS]})"
        return f"the $ref {reference} is not within the schema, and nothing is fetched; define it under $defs"
    path, given = error.instance_path, error.instance
    if path and path[-1] == "type" and isinstance(given, str):
        return f"not a valid JSON Schema: {dotted(path)}: {quoted(given)} is no type; {suggestion(given, _TYPES)}"
    return f"not a valid JSON Schema: {_describe(error, schema)}"


def _describe(error: Any, whole: Any) -> str:
    branches = _branches(error)
    # Where only one alternative is of the value's type, as in "this or null", its error is the one that helps.
    depth = len(error.instance_path)
    near = [each for each, *_ in branches if each.kind.name != "type" or len(each.instance_path) > depth]
    if len(near) == 1:
        return _describe(near[0], whole)
    message = _message(error) + "".join(f"; {_describe(each[0], whole)}" for each in branches[:3])
    line = f"{dotted(_location(error.instance_path, whole))}: {message}" if depth else message
    return line if len(line) <= _MESSAGE_CHARS else f"{line[:_MESSAGE_CHARS]}..."


def _message(error: Any) -> str:
    kind, given = error.kind, quoted(error.instance)
    match kind.name:
        case "type":
            return f"{given} is not of type {', '.join(map(repr, kind.types))}"
        case "required":
            return f"{quoted(kind.property)} is a required property"
        case "enum":
            return f"{given} is not one of {kind.options!r}"
        case "format" if kind.format == "regex":
            return f"{given} is not a 'regex' in ECMAScript's syntax"
        case "format":
            example = f", such as {_EXAMPLES[kind.format]}" if kind.format in _EXAMPLES else ""
            return f"{given} is not {'an' if kind.format.startswith(('e', 'i')) else 'a'} {kind.format!r}{example}"
        case "pattern" if hasattr(kind, "pattern"):
            return f"{given} does not match {kind.pattern!r}"
        case "pattern":
            return f"{given} takes too long to match against the pattern"
        case "anyOf" | "oneOf" if _branches(error):
            return f"{given} is not valid under any of the given schemas"
        case _:
            return _printable(error.message)


def _printable(message: str) -> str:
    """Shorten and escape the library's message, which holds the whole value at its start or its end."""
    half = _MESSAGE_CHARS // 4
    ends = message if len(message) <= 2 * half else message[:half] + message[-half:]
    shown = "".join(each if each.isprintable() else repr(each)[1:-1] for each in ends)
    return shown if max(len(message), len(shown)) <= 2 * half else f"{shown[:half]}...{shown[-half:]}"


def _location(path: Sequence[str | int], value: Any) -> Iterator[str | int]:
    """The path with keys of digits as text again, since the library gives them as numbers."""
    for step in path:
        if isinstance(value, dict):
            yield str(step)
            value = value.get(str(step))
        else:
            yield step
            value = value[step] if isinstance(value, list) and isinstance(step, int) and step < len(value) else None


if __name__ == "__main__":
    from .schema_process import answer_requests

    _later_formats()  # Loading the library is no part of a check's time.
    answer_requests({check.__name__: check for check in (_flaw, _violation, _misformatted, _best_reading)})
