"""Rewrites an output schema in the part of JSON Schema that a provider can enforce while its model writes."""

import re
from typing import Any, NamedTuple

from ..base.json import Json


class SchemaRules(NamedTuple):
    """What one provider can enforce."""

    constraints: tuple[str, ...]
    formats: tuple[str, ...]
    takes_optional: bool
    takes_recursion: bool


_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems")
OPENAI = SchemaRules((*_BOUNDS, "pattern"), _FORMATS, takes_optional=False, takes_recursion=True)
ANTHROPIC = SchemaRules((), (*_FORMATS, "uri"), takes_optional=True, takes_recursion=False)

_KEPT = ("type", "title", "description", "enum", "const", "required")
_DEFINITIONS = ("$defs", "definitions")
# Leaving out one of these would change the shape of the answer, and not only loosen it.
_SHAPING = ("allOf", "if", "prefixItems", "patternProperties", "dependentSchemas", "$dynamicRef")
_DEFINITION = re.compile(r"#/(\$defs|definitions)/([^/]+)")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_DEEPEST = 10


class _OpenError(Exception):
    """The schema allows answers that no closed schema could."""


def closed(schema: Json, rules: SchemaRules) -> Json | None:
    """The schema with every object closed, and without the constraints that the provider lacks.

    None if that would keep the model from an answer that the author meant, as with a free-form object.
    """
    try:
        made = _closed(schema, schema, rules, 0)
    except _OpenError:
        return None
    return made if rules.takes_recursion or not _is_recursive(made, made, (), set()) else None


def resolve(reference: Any, whole: Json) -> Json | None:
    """What a `$ref` names, if that is the whole schema or one of its definitions."""
    if reference == "#":
        return whole
    found = _DEFINITION.fullmatch(reference) if isinstance(reference, str) else None
    target = whole.get(found[1], {}).get(found[2]) if found else None
    return target if isinstance(target, dict) else None


def _closed(schema: Any, whole: Json, rules: SchemaRules, depth: int) -> Json:
    if not isinstance(schema, dict) or not schema.keys().isdisjoint(_SHAPING) or depth > _DEEPEST:
        raise _OpenError
    made = {name: value for name, value in schema.items() if _is_kept(name, value, rules)}
    branches = schema.get("anyOf") or schema.get("oneOf")
    types = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    if "$ref" in schema:
        if resolve(schema["$ref"], whole) is None or "properties" in schema:
            raise _OpenError
        made = {"$ref": schema["$ref"]}
    elif branches:
        if "properties" in schema or "items" in schema:
            raise _OpenError
        made = {name: made[name] for name in ("title", "description") if name in made}
        made["anyOf"] = [_closed(each, whole, rules, depth) for each in branches]
    elif "enum" in schema or "const" in schema:
        if any(isinstance(each, dict | list) for each in schema.get("enum") or [schema.get("const")]):
            raise _OpenError
    elif types == [None]:
        raise _OpenError
    else:
        if "object" in types:
            made |= _closed_object(schema, whole, rules, depth)
        if "array" in types:
            made["items"] = _closed(schema.get("items"), whole, rules, depth)
    for name in _DEFINITIONS:
        if name in schema:
            made[name] = {key: _closed(each, whole, rules, 0) for key, each in schema[name].items()}
    return made


def _closed_object(schema: Json, whole: Json, rules: SchemaRules, depth: int) -> Json:
    properties, required = schema.get("properties", {}), schema.get("required", [])
    has_others = schema.get("additionalProperties", not properties) is not False or set(required) - set(properties)
    # To require an optional property would make the model invent its value.
    if has_others or (not rules.takes_optional and set(properties) - set(required)):
        raise _OpenError
    inner = {name: _closed(each, whole, rules, depth + 1) for name, each in properties.items()}
    return {"properties": inner, "required": required, "additionalProperties": False}


def _is_kept(name: str, value: Any, rules: SchemaRules) -> bool:
    if name == "format":
        return value in rules.formats
    if name == "pattern" and _LOOKAROUND.search(value):
        return False
    return name in _KEPT or name in rules.constraints or (name == "minItems" and value <= 1)


def _is_recursive(schema: Json, whole: Json, path: tuple[str, ...], cleared: set[str]) -> bool:
    if (reference := schema.get("$ref")) and reference not in cleared:
        if reference in path or _is_recursive(resolve(reference, whole) or {}, whole, (*path, reference), cleared):
            return True
        cleared.add(reference)
    inner = (*schema.get("properties", {}).values(), *schema.get("anyOf", ()), schema.get("items"))
    return any(_is_recursive(each, whole, path, cleared) for each in inner if each)
