"""Keeps integers exact over A2A, whose SDK holds every number as a double."""

import re
import secrets
from collections.abc import Callable
from typing import Any

from msgspec import MsgspecError, json

_LARGEST_EXACT = 2**53
_MANY_DIGITS = re.compile(rb"\d{16}")
_MARK = f"integer-{secrets.token_hex(8)}:"
"""It never leaves the process, so no text from outside can begin with it."""


def outgoing(data: Any) -> Any:
    """Large integers become strings of digits, as in protobuf's JSON, since the other side would round them too."""
    return _mapped(data, lambda value: str(value) if _is_large(value) else value)


def protected(body: bytes) -> bytes:
    """A request or reply whose data parts hold their large integers as marked text, for the SDK to parse."""
    if not _MANY_DIGITS.search(body):
        return body
    try:
        return json.encode(_with_marks(json.decode(body)))
    except (MsgspecError, UnicodeError, RecursionError):
        return body  # The SDK says what is wrong with it.


def incoming(data: Any) -> Any:
    """What the SDK parsed from a `protected` body, with whole numbers as integers again."""

    def restored(value: Any) -> Any:
        if isinstance(value, str) and value.startswith(_MARK):
            return int(value.removeprefix(_MARK))
        return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= _LARGEST_EXACT else value

    return _mapped(data, restored)


def _with_marks(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return [_with_marks(item, key) for item in value]
    if not isinstance(value, dict):
        return value
    if key == "parts" and "data" in value:
        return value | {"data": _mapped(value["data"], lambda item: f"{_MARK}{item}" if _is_large(item) else item)}
    return {name: item if name == "metadata" else _with_marks(item, name) for name, item in value.items()}


def _is_large(value: Any) -> bool:
    return isinstance(value, int) and abs(value) > _LARGEST_EXACT


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Keys are sorted, because protobuf gives them in any order."""
    if isinstance(value, dict):
        return {key: _mapped(value[key], change) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return [_mapped(item, change) for item in value]
    return change(value)
