"""JSON from users and models."""

import re
from typing import Any

import msgspec

from .errors import RemitError

Json = dict[str, Any]

MAX_NESTING = 32
_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def parse_answer(text: str, what: str) -> Any:
    """Parse a model's answer as JSON, with or without a code fence around it."""
    fenced = _FENCE.fullmatch(text.strip())
    return parse_json(fenced[1] if fenced else text, what)


def parse_json(text: str | bytes, what: str) -> Any:
    """The value, if it is JSON and no deeper than `MAX_NESTING`. Errors begin with `what`."""
    try:
        value = msgspec.json.decode(text)
    except RecursionError:
        raise _too_deep(what) from None
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise RemitError("bad_json", f"{what} is not valid JSON: {error}") from None
    if len(text) <= 2 * MAX_NESTING:  # Each level takes two brackets.
        return value
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return value
        level = [item for found in containers for item in (found.values() if isinstance(found, dict) else found)]
    raise _too_deep(what)


def _too_deep(what: str) -> RemitError:
    return RemitError("too_deep", f"{what} is nested more than {MAX_NESTING} levels deep")
