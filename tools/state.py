"""What a call left in `context.state`, checked where the call ran."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, json

from ..base.errors import RemitError
from ..base.json import parse_json
from ..events.tool_state import too_large
from .context import valid_unicode


class LeftState(Struct, frozen=True):
    """The state as a call left it, or why it cannot be stored."""

    data: bytes = b"{}"
    problem: str = ""


def left_in(state: Mapping[str, Any]) -> LeftState:
    if not state:
        return LeftState()
    try:
        data = json.encode(state, enc_hook=_refuse)
        if problem := too_large(len(data)):
            return LeftState(problem=problem)
        parse_json(data.decode(), "the state")
    except RemitError as error:
        return LeftState(problem=error.message)
    except Exception as error:  # The values are a user's objects, and the call has had its effect.
        return LeftState(problem=valid_unicode(f"the state must be JSON: {error}"))
    return LeftState(data)


def _refuse(value: object) -> None:
    raise TypeError(f"it holds a {type(value).__name__}")
