"""OpenAPI's schemas as JSON Schema 2020-12. Each `$ref` is converted once, so none can multiply."""

import re
from typing import Any, NamedTuple

from msgspec import json

from ...base.errors import RemitError
from ...base.json import Json
from ...base.json_schema import check_schema
from .description import DescriptionError, items, mapping, resolved, target_of

MAX_SCHEMA_BYTES = 256 << 10

_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_PLAIN: dict[str, tuple[type, ...]] = {"description": (str,), "format": (str,), "enum": (list,), "uniqueItems": (bool,)}
_PLAIN |= dict.fromkeys(_NUMBERS, (int, float)) | dict.fromkeys(_COUNTS, (int,))
_MOST_PARTS = 200


class _Converted(NamedTuple):
    schema: Json
    references: list[str]
    size: int


class SchemaConverter:
    """Converts the schemas of one description.

    Keywords that are unknown or malformed are dropped: the API itself has the last word on a request.
    """

    def __init__(self, document: Json) -> None:
        self._document = document
        self._converted: dict[str, _Converted] = {}
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()

    def of_arguments(self, described: dict[str, Any], required: list[str]) -> tuple[Json, int]:
        """A schema that stands alone, and about how many bytes it has."""
        pending: list[str] = []
        properties, definitions, size = {}, {}, 0
        for name, node in described.items():
            properties[name] = self._convert(resolved(self._document, node), pending)
            size = _within_limit(size + len(json.encode(properties[name])))
        while pending:
            if (name := self._names[reference := pending.pop()]) not in definitions:
                found = self._definition(reference)
                definitions[name], size = found.schema, _within_limit(size + found.size)
                pending += found.references
        schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        return schema | ({"$defs": definitions} if definitions else {}), size

    def fields_of(self, node: Any) -> tuple[Json, list[str]] | None:
        """The properties and required names of an object that is no more than those."""
        properties, required, parts = {}, [], [node]
        for count, each in enumerate(parts):
            part = resolved(self._document, each)
            is_open = part.get("additionalProperties", False) is not False or {"oneOf", "anyOf"} & part.keys()
            if is_open or count > _MOST_PARTS or part.get("type", "object") not in ("object", ["object", "null"]):
                return None
            own, needed = self._writable(part)
            properties = own | properties
            required += needed
            parts += items(part.get("allOf"))
        return (properties, required) if properties else None

    def _definition(self, reference: str) -> _Converted:
        if reference not in self._converted:
            references: list[str] = []
            schema = self._convert(resolved(self._document, {"$ref": reference}), references)
            self._converted[reference] = _Converted(schema, references, len(json.encode(schema)))
        return self._converted[reference]

    def _name(self, reference: str) -> str:
        if reference not in self._names:
            name = re.sub(r"[^A-Za-z0-9_.-]", "_", reference.rpartition("/")[2])
            while name in self._taken:
                name += f"_{len(self._names)}"
            self._names[reference] = name
            self._taken.add(name)
        return self._names[reference]

    def _writable(self, node: Json) -> tuple[Json, list[str]]:
        given = mapping(node.get("properties"))
        hidden = {name for name, each in given.items() if resolved(self._document, each).get("readOnly") is True}
        required = [name for name in items(node.get("required")) if isinstance(name, str) and name not in hidden]
        return {name: each for name, each in given.items() if name not in hidden}, [*dict.fromkeys(required)]

    def _convert(self, node: Any, references: list[str]) -> Json:
        node = mapping(node)
        schema = _constraints(node)
        if "$ref" in node:
            target_of(self._document, node["$ref"])
            references.append(node["$ref"])
            schema["$ref"] = f"#/$defs/{self._name(node['$ref'])}"
        properties, required = self._writable(node)
        if properties:
            schema["properties"] = {name: self._convert(each, references) for name, each in properties.items()}
        if required:
            schema["required"] = required
        for key in ("items", "additionalProperties"):
            if key in node and not (key == "additionalProperties" and "patternProperties" in node):
                schema[key] = node[key] if isinstance(node[key], bool) else self._convert(node[key], references)
        # Alternatives often overlap, and differ only by a discriminator, so `oneOf` would refuse good values.
        for key, given in (("allOf", "allOf"), ("prefixItems", "prefixItems"), ("anyOf", "anyOf"), ("anyOf", "oneOf")):
            if parts := items(node.get(given)):
                schema[key] = [self._convert(part, references) for part in parts]
        return _or_null(schema) if node.get("nullable") is True else schema


def _constraints(node: Json) -> Json:
    schema = {key: value for key, value in node.items() if type(value) in _PLAIN.get(key, ())}
    schema |= {key: node[key] for key in ("const", "default") if key in node}
    if types := [each for each in _TYPES if each == node.get("type") or each in items(node.get("type"))]:
        schema["type"] = types[0] if len(types) == 1 else types
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if node.get(flag) is True and bound in schema:  # As 3.0 writes it.
            schema[flag] = schema.pop(bound)
    if _is_pattern(node.get("pattern")):
        schema["pattern"] = node["pattern"]
    return schema


def _is_pattern(text: Any) -> bool:
    if not isinstance(text, str):
        return False
    try:
        check_schema({"pattern": text})
    except RemitError:
        return False
    return True


def _or_null(schema: Json) -> Json:
    if isinstance(schema.get("type"), str) and not {"$ref", "allOf", "anyOf", "enum", "const"} & schema.keys():
        return schema | {"type": [*dict.fromkeys((schema["type"], "null"))]}
    notes = {key: schema.pop(key) for key in ("description", "default") if key in schema}
    return notes | {"anyOf": [schema, {"type": "null"}]}


def _within_limit(size: int) -> int:
    if size > MAX_SCHEMA_BYTES:
        raise DescriptionError(f"the schema of its arguments is larger than {MAX_SCHEMA_BYTES >> 10} KiB")
    return size
