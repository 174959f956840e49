"""Reads the values that a model sent as text where a JSON Schema wants a number, a list or the like."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from .errors import RemitError
from .json import Json, parse_json
from .json_schema import violation

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_ANY = frozenset((*_TYPES.values(), "null"))
_MAX_DEPTH = 32
_EXACT_FLOATS = 2**53


def decoded(schema: Json, arguments: Any) -> Any:
    """The arguments, with each text read as JSON where the schema takes no text and does take what it holds.

    Arguments that fit already stay as they are, and so does all that cannot be read. The caller still checks them.
    """
    if not isinstance(arguments, dict):
        return arguments
    try:
        result = _Place(_Schema(schema), [schema]).read(arguments, 0)
        return arguments if result == arguments or violation(schema, arguments) is None else result
    except RecursionError:
        return arguments


class _Schema:
    """One whole schema, in which references are looked up."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._types: dict[int, frozenset[str]] = {}

    def types(self, node: Any) -> frozenset[str]:
        """The JSON types that a part of the schema may take."""
        if not isinstance(node, dict):
            return frozenset() if node is False else _ANY
        if id(node) not in self._types:
            self._types[id(node)] = _ANY  # For a reference that leads back here.
            found = _own_types(node).intersection(*map(self.types, self._required(node)))
            for key in ("anyOf", "oneOf"):
                if branches := _listed(node, key):
                    found &= frozenset[str]().union(*map(self.types, branches))
            self._types[id(node)] = found
        return self._types[id(node)]

    def parts(self, nodes: Sequence[Any]) -> Iterator[Json]:
        """These parts, and each that they refer to or combine."""
        left, seen = list(nodes), set[int]()
        while left:
            if isinstance(node := left.pop(), dict) and id(node) not in seen:
                seen.add(id(node))
                left += [*self._required(node), *_listed(node, "anyOf"), *_listed(node, "oneOf")]
                yield node

    def _required(self, node: Json) -> list[Any]:
        target: Any = None
        if isinstance(reference := node.get("$ref"), str) and reference.partition("/")[0] == "#":
            target = self._root
            for step in unquote(reference).split("/")[1:]:
                steps = {str(at): each for at, each in enumerate(target)} if isinstance(target, list) else target
                target = steps.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(steps, dict) else None
        return [target, *_listed(node, "allOf")]


class _Place:
    """What the schema says of one place in a value. It is worked out once, however many items a list has."""

    def __init__(self, schema: _Schema, nodes: Sequence[Any]) -> None:
        self._schema, self._parts = schema, list(schema.parts(nodes))
        self._types = frozenset[str]().union(*map(schema.types, nodes))
        self._names = {name for part in self._parts for name in _properties(part)}
        self._positions = max((len(_positions(part)) for part in self._parts), default=0)
        self._inner: dict[str | int | None, _Place] = {}

    def read(self, value: Any, depth: int) -> Any:
        if not self._parts or depth > _MAX_DEPTH:
            return value
        if isinstance(value, str) and "string" not in self._types:
            value = self._parsed(value)
        if isinstance(value, dict):
            return {
                key: self._at(key if key in self._names else None).read(item, depth + 1) for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._at(min(index, self._positions)).read(item, depth + 1) for index, item in enumerate(value)]
        return value

    def _parsed(self, text: str) -> Any:
        try:
            value = parse_json(text, "it")
        except RemitError:
            return text
        if isinstance(value, float) and "number" not in self._types and value.is_integer():
            value = int(value) if abs(value) < _EXACT_FLOATS else value
        return value if _type_of(value) in self._types else text

    def _at(self, step: str | int | None) -> "_Place":
        """The place of an item or a property. None stands for each property that the schema does not name."""
        if step not in self._inner:
            if isinstance(step, int):
                nodes = [(_positions(part)[step:] or [part.get("items")])[0] for part in self._parts]
            else:
                nodes = [_properties(part).get(step, part.get("additionalProperties")) for part in self._parts]
            self._inner[step] = _Place(self._schema, [node for node in nodes if isinstance(node, dict)])
        return self._inner[step]


def _own_types(node: Json) -> frozenset[str]:
    if isinstance(named := node.get("type"), str | list):
        found = {named} if isinstance(named, str) else set(map(str, named))
    elif choices := [node["const"]] if "const" in node else _listed(node, "enum"):
        found = set(map(_type_of, choices))
    else:
        return _ANY
    return frozenset(found | {"integer"} if "number" in found else found)


def _type_of(value: Any) -> str:
    return _TYPES.get(type(value), "null")


def _listed(node: Json, key: str) -> list[Any]:
    return found if isinstance(found := node.get(key), list) else []


def _positions(node: Json) -> list[Any]:
    return _listed(node, "prefixItems") or _listed(node, "items")


def _properties(node: Json) -> dict[Any, Any]:
    return found if isinstance(found := node.get("properties"), dict) else {}
