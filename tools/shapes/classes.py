"""A class that remit.toml names in place of a JSON Schema, as in `"models.py:Invoice"`."""

import re
from functools import cache
from typing import Any

from msgspec import json

from ...base.validation import MismatchError
from .base import Shape
from .choosing import shape_of

_REFERENCE = re.compile(r"(?P<source>.+\.py|[\w.]{2,})\s*:\s*(?P<name>[^\W\d]\w*)", re.IGNORECASE)

class_shape = cache(shape_of)


def class_named(text: object) -> tuple[str, str] | None:
    """The file or module, and the name in it, if this text names a class."""
    found = _REFERENCE.fullmatch(text.strip()) if isinstance(text, str) else None
    return (found["source"], found["name"]) if found else None


def verdict_of(shape: Shape, given: bytes) -> str:
    """Run a class's validators on JSON. Returns JSON: the `data` that they made of it, or their `problem`."""
    verdict: dict[str, Any]
    try:
        verdict = {"data": shape.plain(shape.build(json.decode(given)))}
    except MismatchError as error:
        verdict = {"problem": str(error)}
    except Exception as error:
        verdict = {"problem": f"its class raised {error!r}"}
    return json.encode(verdict).decode()
