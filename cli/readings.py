"""What the VALUE of a NAME=VALUE on the command line stands for."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from msgspec import json

from ..base.errors import RemitError
from ..base.json import parse_json

_NUMBER = re.compile(r"[+-]?([0-9]{1,400}\.?[0-9]{0,400}|\.[0-9]{1,400})([eE][+-]?[0-9]{1,2})?")
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_EXACT = 2**53
"""Many readers of JSON round a larger integer."""


def plain_reading(text: str) -> Any:
    """Read a value for which there is no schema: as JSON if that keeps what was typed, and else as text."""
    try:
        value = parse_json(text, "the value")
    except RemitError:
        return text
    if isinstance(value, str | list | dict):
        return value
    is_exact = json.encode(value).decode() == text and abs(value or 0) <= _EXACT
    return value if is_exact else text


def readings(text: str) -> list[Any]:
    """List every value that the text could stand for, the text itself first, for a schema to choose from."""
    found: list[Any] = [text]
    if _NUMBER.fullmatch(word := text.strip().lower()):
        number = Decimal(word)
        if number == int(number):
            found.append(int(number))
        elif abs(number) < _EXACT:
            found.append(float(number))
    elif word in _TRUTHS:
        found.append(_TRUTHS[word])
    else:
        with suppress(RemitError):
            found.append(parse_json(text, "the value"))
    # Brackets mean a list, even one with a mistake in it.
    return found if word.startswith("[") else [*found, *([each] for each in found)]
