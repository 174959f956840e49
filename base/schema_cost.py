"""Tells from a JSON Schema's shape whether checking a value against it is sure to be quick."""

import math
import re
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import json

_MOST_STEPS = 5000
_MOST_WORK = 100_000
"""A schema's steps times a value's parts."""
_MOST_PARTS = 1000
"""`uniqueItems` compares very large numbers in pairs."""
_BYTES_A_PART = 64
_BACKTRACKS = re.compile(r"\(\?(?!:)|\\[1-9bBkgGKR]|[*+?}]\+")
_REPEATS = re.compile(r"(\d{1,6}),?\}")
_LOCAL = re.compile(r"#/(\$defs|definitions)/([\w.-]+)")
_OPEN_ENDED = ("$dynamicRef", "$recursiveRef", "$id", "id")
"""These, with a text as their value, change where a reference leads."""
_DEAR_STEPS = {"multipleOf": 50, "unevaluatedProperties": _MOST_STEPS // 4, "unevaluatedItems": _MOST_STEPS // 4}


class _Cost(NamedTuple):
    to_compile: float
    to_check: float


def compiles_quickly(schema: bytes) -> bool:
    return _cost(schema).to_compile <= _MOST_STEPS


def checks_quickly(schema: bytes, value: Any) -> bool:
    try:
        encoded = json.encode(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return False
    parts = 1 + encoded.count(b",") + encoded.count(b"[") + encoded.count(b"{") + len(encoded) // _BYTES_A_PART
    steps = max(_cost(schema))
    return parts <= _MOST_PARTS and steps <= _MOST_STEPS and steps * parts <= _MOST_WORK


@lru_cache(maxsize=512)
def _cost(encoded: bytes) -> _Cost:
    schema = json.decode(encoded)
    to_compile = _steps(schema, follow=False)
    to_check = _steps(schema, follow=True)
    # To compile these, the library follows references as it does to check.
    return _Cost(to_check if b'"unevaluated' in encoded else to_compile, to_check)


def _steps(schema: Any, *, follow: bool) -> float:
    """Count the schema's parts, up to the most that matter. With `follow`, a reference counts as what it leads to."""
    steps, pending = 0.0, [schema]
    while pending and steps <= _MOST_STEPS:
        node, steps = pending.pop(), steps + 1
        if isinstance(node, list):
            pending += node
        if not isinstance(node, dict):
            continue
        pending += (each for each in node.values() if isinstance(each, dict | list))
        named = node.get("patternProperties")
        patterns = [each for each in (node.get("pattern"), *(named if isinstance(named, dict) else ())) if each]
        patterns = [each for each in patterns if isinstance(each, str)]
        steps += sum(map(_size, patterns)) + sum(_DEAR_STEPS.get(key, 0) for key in node)
        if not follow:
            continue
        if any(map(_BACKTRACKS.search, patterns)) or any(isinstance(node.get(key), str) for key in _OPEN_ENDED):
            return math.inf
        if isinstance(reference := node.get("$ref"), str):
            found = _LOCAL.fullmatch(reference)
            if not (found and isinstance(schema, dict) and isinstance(defined := schema.get(found[1]), dict)):
                return math.inf
            pending.append(defined.get(found[2]))
    return steps


def _size(pattern: str) -> float:
    """About how large a pattern is, with its counted repetitions written out."""
    counts = [float(each) + 1 for each in _REPEATS.findall(pattern)]
    written_out = math.prod(counts) * len(pattern) if "){" in pattern else sum(counts) + len(pattern)
    return written_out * (20 if "\\p" in pattern.lower() else 1) / 4
