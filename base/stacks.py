"""What may be logged of an exception: its type and places, and not its message, which can quote content."""

import traceback
from typing import Any

_FRAMES = 30
_CAUSES = 8


class RaisedElsewhereError(Exception):
    """Stands in a log line for an exception of another process."""

    def __init__(self, facts: dict[str, Any]) -> None:
        self.facts = {key: facts[key] for key in ("error", "stack", "causes") if key in facts}


def causes_of(error: BaseException) -> list[BaseException]:
    """The exception, and the first few that led to it."""
    chain, pending = list[BaseException](), [error]
    while pending and len(chain) < _CAUSES:
        chain.append(error := pending.pop(0))
        if isinstance(error, BaseExceptionGroup):
            pending += error.exceptions
        elif cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
            pending.append(cause)
    return chain


def facts_of(error: BaseException) -> dict[str, Any]:
    """The fields of a log line: `error`, `stack` and, if it has any, `causes`."""
    if isinstance(error, RaisedElsewhereError):
        return error.facts
    own, *causes = ({"error": type(each).__qualname__, "stack": _places(each)} for each in causes_of(error))
    return {**own, "causes": causes} if causes else own


def _places(error: BaseException) -> list[str]:
    frames = list(traceback.walk_tb(error.__traceback__))[-_FRAMES:]
    return [f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}" for frame, line in frames]
