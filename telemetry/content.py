"""Shortens what people, models and tools wrote to the size of a span's attribute. JSON stays valid."""

from contextlib import suppress
from typing import Any

from msgspec import DecodeError, json

ATTRIBUTE_BYTES = 2048
"""Tempo cuts a longer attribute wherever that falls."""
_SHORTEST = 16


def fitted(value: str | list[Any], limit: int) -> str:
    """The value as text of at most `limit` bytes. In JSON the texts and lists are cut, and the structure is kept."""
    whole = value if isinstance(value, str) else json.encode(value).decode()
    if len(encoded := whole.encode(errors="replace")) <= limit:
        return whole
    with suppress(DecodeError, RecursionError):
        if isinstance(data := json.decode(encoded), dict | list):
            size = limit
            while size >= _SHORTEST:
                if len(short := json.encode(_shortened(data, size))) <= limit:
                    return short.decode()
                size = size * 3 // 4
            return json.encode({"cut": _mark(whole)}).decode()
    return _cut(whole, limit - len(_mark(whole)))


def _shortened(value: Any, size: int) -> Any:
    """Each text has about `size` bytes at most, and each list and object a share of that many entries."""
    most = size // _SHORTEST
    if isinstance(value, str):
        return _cut(value, size)
    if isinstance(value, list):
        return [_shortened(each, size) for each in value[:most]]
    if isinstance(value, dict):
        return {key: _shortened(value[key], size) for key in list(value)[: max(most, 4)]}
    return value


def _cut(text: str, size: int) -> str:
    start = text[: max(size, 0)].encode(errors="replace")[: max(size, 0)].decode(errors="ignore")
    return text if start == text else start + _mark(text)


def _mark(text: str) -> str:
    return f"[cut: {len(text)} characters in all]"
