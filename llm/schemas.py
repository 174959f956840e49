"""Adapts a prompt's JSON Schemas to what a provider takes.

Only the request changes: calls and answers are still checked against the schemas as their authors wrote them. The
result depends on the schema alone, so each step sends the same bytes and the provider's cache holds.
"""

from functools import lru_cache
from typing import Any

from msgspec import json
from msgspec.structs import replace

from ..base.json import Json
from ..events.values import Prompt
from .history import instructions
from .strict_schemas import ANTHROPIC, OPENAI, closed, resolve

OPENAI_KINDS = ("openai", "azure", "responses")
"""The dialects' kinds that follow OpenAI's rules."""

_NAMED = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "contains", "anyOf", "oneOf", "allOf", "not", "then", "else")
_COMBINED = ("allOf", "anyOf", "oneOf")
_NOT_AT_ROOT = (*_COMBINED, "enum", "const", "not")


def adapted(prompt: Prompt, kind: str) -> Prompt:
    """The prompt for a dialect of this kind. An output schema that it cannot take is only shown to the model."""
    tools = tuple(
        replace(tool, parameters=_parameters(json.encode(tool.parameters), kind in OPENAI_KINDS))
        for tool in prompt.tools
    )
    schema = _output(json.encode(prompt.output_schema), kind) if prompt.output_schema else None
    return replace(prompt, system=instructions(prompt), tools=tools, output_schema=schema)


def is_strict(schema: Json) -> bool:
    """Whether OpenAI takes this output schema with `strict`."""
    return closed(schema, OPENAI) == schema


@lru_cache(maxsize=256)
def _output(encoded: bytes, kind: str) -> Json | None:
    schema = json.decode(encoded)
    if kind == "anthropic":
        return closed(schema, ANTHROPIC)
    if kind not in OPENAI_KINDS:
        return schema
    schema = _inlined(schema, schema)
    if schema.get("type") != "object" or not schema.keys().isdisjoint(_NOT_AT_ROOT):
        return None
    return closed(schema, OPENAI) or {"properties": {}} | _with_items(schema)


@lru_cache(maxsize=2048)
def _parameters(encoded: bytes, needs_properties: bool) -> Json:
    whole = _with_items(json.decode(encoded))
    schema = _inlined(whole, whole)
    if rules := {name: schema[name] for name in _NOT_AT_ROOT if name in schema}:
        properties, required = _fields(schema, whole, set())
        told = f"{schema.get('description', '')} The arguments must also fit: {json.encode(rules).decode()}"
        schema = {name: value for name, value in schema.items() if name not in rules}
        schema |= {"properties": properties, "required": required, "description": told.strip()}
    return schema | {"type": "object"} | ({"properties": schema.get("properties", {})} if needs_properties else {})


def _with_items(schema: Any) -> Any:
    """The schema with an object as the `items` of every array, which OpenAI and Gemini insist on."""
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    made = dict(schema)
    for name, value in schema.items():
        if name in _NESTED:
            made[name] = _with_items(value)
        elif name in _NAMED and isinstance(value, dict):
            made[name] = {key: _with_items(each) for key, each in value.items()}
    types, items = made.get("type"), made.get("items")
    if "array" in (types if isinstance(types, list) else [types]) and not isinstance(items, dict):
        if isinstance(items, list):  # A tuple, as drafts before 2020 wrote it.
            made["prefixItems"] = items
        elif items is False:
            made.setdefault("maxItems", len(made.get("prefixItems", ())))
        made["items"] = {}
    return made


def _inlined(schema: Json, whole: Json) -> Json:
    """The schema with what it refers to in place of its own `$ref`."""
    target = resolve(schema.get("$ref"), whole)
    return schema if target is None else target | {name: value for name, value in schema.items() if name != "$ref"}


def _fields(schema: Any, whole: Json, seen: set[int]) -> tuple[Json, list[str]]:
    """The properties that any branch of an object's schema has, and the names that all branches require."""
    if not isinstance(schema, dict) or id(schema) in seen:
        return {}, []
    seen.add(id(schema))
    schema = _inlined(schema, whole)
    own, required = schema.get("properties", {}), list(schema.get("required", ()))
    choices: dict[str, list[Any]] = {}
    for keyword in _COMBINED:
        branches = [_fields(each, whole, seen) for each in schema.get(keyword, ())]
        for properties, names in branches:
            required += [each for each in names if keyword == "allOf" or all(each in other for _, other in branches)]
            for name, each in properties.items():
                if each not in choices.setdefault(name, []):
                    choices[name].append(each)
    merged = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in choices.items()}
    return merged | own, list(dict.fromkeys(required))
