"""Puts together the JSON Schemas that the libraries make of types."""

from collections.abc import Iterable
from typing import Any

from ...base.json import Json
from .hints import description_of, hints_of, parts_of

_DEFINITIONS = "#/$defs/"


def add_descriptions(definitions: Json, annotations: Iterable[Any]) -> None:
    """Give records' fields the descriptions that were written as plain text, which neither library reads."""
    for kind in parts_of(*annotations):
        if isinstance(kind, type) and (properties := definitions.get(kind.__name__, {}).get("properties")):
            for name, hint in hints_of(kind).items():
                if name in properties and (text := description_of(hint)):
                    properties[name].setdefault("description", text)


def inlined(schemas: Iterable[Json], definitions: Json) -> tuple[list[Json], Json]:
    """The schemas with their references written out, and the definitions that they still need.

    Small models and several providers do not follow references, so only recursive ones are kept.
    """
    recursive: list[str] = []

    def written(node: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [written(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        if ("anyOf" in node or "oneOf" in node) and "discriminator" in node:  # Its mapping is made of references.
            node = {key: value for key, value in node.items() if key != "discriminator"}
        reference = node.get("$ref")
        name = reference.removeprefix(_DEFINITIONS) if isinstance(reference, str) else None
        if name is None or name not in definitions:
            return {key: written(value, inside) for key, value in node.items()}
        if name in inside:
            if name not in recursive:
                recursive.append(name)
            return node
        return written(definitions[name], (*inside, name)) | {key: node[key] for key in node if key != "$ref"}

    found = [written(schema, ()) for schema in schemas]
    return found, {name: written(definitions[name], (name,)) for name in recursive}  # The list grows meanwhile.
