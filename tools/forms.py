"""A form, given as a JSON Schema: how to tell a person what it takes, and how to read their words as its values."""

from contextlib import suppress
from typing import Any

from msgspec import json

from ..base.errors import RemitError
from ..base.json import Json, parse_json
from ..base.json_schema import violation
from ..base.numbers import with_decimal_point

_YES_OR_NO = {"yes": True, "y": True, "true": True, "ok": True, "done": True, "no": False, "n": False, "false": False}


def fields_of(schema: Json) -> dict[str, Json]:
    return {name: each if isinstance(each, dict) else {} for name, each in schema.get("properties", {}).items()}


def read_form(schema: Json, text: str) -> Json | None:
    """Read a person's answer as the form's values, or None if they decline. Raises ValueError if it does not fit."""
    if _word(text) == "decline":
        return None
    if not (fields := fields_of(schema)):
        if (agrees := _YES_OR_NO.get(_word(text))) is None:
            raise ValueError("it is neither 'yes' nor 'no'")
        return {} if agrees else None
    values = _values(text.removeprefix("\ufeff").strip(), fields)
    if problem := violation(schema, values):
        raise ValueError(problem)
    if any(isinstance(value, dict) for value in values.values()):
        raise ValueError("a value cannot be an object")
    return values


def _word(text: str) -> str:
    return text.strip("\ufeff \t\r\n.!'\"").casefold()


def directions(schema: Json) -> str:
    """Tell a person how to answer the form."""
    fields, required = fields_of(schema), schema.get("required", ())
    if not fields:
        return "Answer 'yes' to go on."
    lines = [f"{name}: {_describe(field, name in required)}" for name, field in fields.items()]
    if len(lines) == 1:
        return f"Answer with {lines[0]}."
    return "Answer with a line 'name: value' for each of these, or with a JSON object:\n" + "\n".join(lines) + "\n"


def _describe(field: Json, is_required: bool) -> str:
    kinds = {"boolean": "yes or no", "integer": "a whole number", "number": "a number", "array": "a list, with commas"}
    choices = ", ".join(_choices(field))
    kind = kinds.get(str(field.get("type")), str(field.get("format", "text")))
    if choices:
        kind = f"{'any' if field.get('type') == 'array' else 'one'} of {choices}"
    absent = f"by default {json.encode(field['default']).decode()}" if "default" in field else "optional"
    notes = [field.get("description"), absent if "default" in field or not is_required else ""]
    return f"{kind} ({noted})" if (noted := "; ".join(filter(None, notes))) else kind


def _choices(field: Json) -> dict[str, Any]:
    """The field's allowed values, by the title that a person is shown."""
    if isinstance(items := field.get("items"), dict):
        return _choices(items)
    titled = [each for each in field.get("oneOf") or field.get("anyOf") or () if isinstance(each, dict)]
    found = {str(each.get("title", each["const"])): each["const"] for each in titled if "const" in each}
    return found | {str(value): value for value in field.get("enum", ())}


def _values(text: str, fields: dict[str, Json]) -> Json:
    given, names = None, {name.casefold(): name for name in fields}
    if text.startswith("{"):
        with suppress(RemitError):
            given = parse_json(text, "the answer")
    if len(fields) == 1 and not (given and given.keys() == fields.keys()):
        given = dict.fromkeys(fields, text)
    elif given is None:
        pairs = [line.partition(":") for line in text.splitlines() if line.strip()]
        if not all(colon for _, colon, _ in pairs):
            raise ValueError("each line is 'name: value'")
        given = {name: value.strip() for name, _, value in pairs}
    values = {name: field["default"] for name, field in fields.items() if field.get("default") is not None}
    for key, value in given.items():
        if (name := key if key in fields else names.get(_word(key))) is None:
            raise ValueError(f"there is no field {key.strip()[:80]!r}")
        if value not in ("", None):
            values[name] = _typed(value, fields[name]) if isinstance(value, str) else value
    return values


def _typed(text: str, field: Json) -> Any:
    """The text itself if it is not of the field's type, so that the schema words the mistake."""
    if field.get("type") == "array":
        return [_chosen(item.strip(), field) for item in text.split(",") if item.strip()]
    if field.get("type") == "boolean":
        return _YES_OR_NO.get(_word(text), text)
    if field.get("type") in ("integer", "number"):
        with suppress(RemitError):
            return parse_json(with_decimal_point(text), "the answer")
    return _chosen(text, field)


def _chosen(text: str, field: Json) -> Any:
    choices = _choices(field)
    if text in choices.values():
        return text
    return next((value for title, value in choices.items() if _word(text) in (_word(title), _word(str(value)))), text)
