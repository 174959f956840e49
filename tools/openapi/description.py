"""An OpenAPI description as plain JSON data, of bounded size."""

import json
import re
from typing import Any
from urllib.parse import unquote

import yaml

from ...base.json import Json
from ...base.text import quoted

MAX_BYTES = 16 << 20
_MAX_DEPTH = 100
_MAX_REFERENCE_CHAIN = 32
_NODE_BYTES = 8
_TOO_DEEP = f"it is nested more than {_MAX_DEPTH} levels deep"


class DescriptionError(Exception):
    """An OpenAPI description, or one operation in it, cannot be used. The message says why."""


class _Loader(yaml.CSafeLoader):
    """OpenAPI asks for YAML 1.2, in which `no`, `on`, `12:30` and `2026-01-31` are text."""

    yaml_implicit_resolvers = {}


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(0|[1-9][0-9]*)(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def parse(content: bytes) -> Json:
    if len(content) > MAX_BYTES:
        raise DescriptionError(f"it is larger than {MAX_BYTES >> 20} MiB")
    try:
        text = content.decode(json.detect_encoding(content))
        document = _from_json(text) if text.lstrip().startswith("{") else _from_yaml(text)
    except UnicodeError:
        raise DescriptionError("it is not UTF-8 text") from None
    except RecursionError:
        raise DescriptionError(_TOO_DEEP) from None
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise DescriptionError(f"it is not valid JSON or YAML: {' '.join(str(error).split())[:300]}") from None
    if isinstance(document, dict) and "swagger" in document:
        raise DescriptionError("it is Swagger 2; convert it to OpenAPI 3.0 or 3.1, for example with swagger2openapi")
    if not isinstance(document, dict) or "openapi" not in document:
        raise DescriptionError("it is no OpenAPI description: it lacks the key 'openapi'")
    if not re.match(r"3\.[01]\b", str(document["openapi"]).strip()):
        raise DescriptionError(f"it is OpenAPI {quoted(document['openapi'])}, and only 3.0 and 3.1 are read")
    return document


def _from_json(text: str) -> Any:
    document = json.loads(text, parse_constant=str)
    level = [document]
    for _ in range(_MAX_DEPTH):
        inner = (each for found in level for each in (found.values() if isinstance(found, dict) else found))
        if not (level := [each for each in inner if isinstance(each, dict | list)]):
            return document
    raise DescriptionError(_TOO_DEEP)


def _from_yaml(text: str) -> Any:
    _measure(text)
    document = yaml.load(text, _Loader)  # noqa: S506
    return _from_json(json.dumps(document, default=str)) if isinstance(document, dict) else None


def _measure(text: str) -> None:
    """Refuse YAML that is too large or deep, before it is built.

    Aliases multiply, and libyaml builds nested nodes on the C stack.
    """
    size, anchored, begun = 0, dict[str | None, int](), list[tuple[str | None, int]]()
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise DescriptionError(f"the alias {quoted(event.anchor)} is undefined, or is part of itself")
            size += anchored[event.anchor]
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = _NODE_BYTES + len(event.value)
            size += anchored[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            begun.append((event.anchor, size))
            size += _NODE_BYTES
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = begun.pop()
            anchored[anchor] = size - before
        if len(begun) > _MAX_DEPTH:
            raise DescriptionError(_TOO_DEEP)
        if size > min(2 * MAX_BYTES, (1 << 20) + 50 * len(text)):
            raise DescriptionError("its aliases expand to too much")


def target_of(document: Json, reference: Any) -> Any:
    if not (isinstance(reference, str) and reference.startswith("#/")):
        raise DescriptionError(f"the $ref {quoted(reference)} leads out of the description; bundle it into one file")
    found: Any = document
    try:
        for step in unquote(reference).split("/")[1:]:
            found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        raise DescriptionError(f"the $ref {quoted(reference)} leads nowhere") from None
    return found


def resolved(document: Json, node: Any) -> Json:
    """The object that a node stands for. Keys beside a `$ref` win."""
    for _ in range(_MAX_REFERENCE_CHAIN):
        if "$ref" not in (node := mapping(node)):
            return node
        node = mapping(target_of(document, node["$ref"])) | {key: node[key] for key in node if key != "$ref"}
    raise DescriptionError("its $refs form a cycle")


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
