"""Errors that are meant for people: one line, and a stable code for programs."""

from collections.abc import Iterable
from difflib import get_close_matches

_NAMES_SHOWN = 20


class RemitError(Exception):
    """A failure whose message is complete without a traceback."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class DamagedError(RemitError):
    """A task's commits are not the ones that were written."""

    def __init__(self, task: str, position: int, cause: str) -> None:
        super().__init__("damaged", f"task {task} is damaged at position {position}: {cause}")
        self.task = task
        self.position = position


class RemovedError(RemitError):
    def __init__(self, mission: str) -> None:
        super().__init__("conflict", f"mission {mission} was removed, and its id cannot be used again")


def suggestion(name: str, valid: Iterable[str]) -> str:
    """The end of a sentence about an unknown name: the nearest valid one, or else a list of them."""
    by_folded = {candidate.casefold(): candidate for candidate in valid}
    if nearest := get_close_matches(name.strip().casefold()[:200], by_folded, n=1):
        return f"did you mean '{by_folded[nearest[0]]}'?"
    names = sorted(by_folded.values())
    more = f", and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f"choose from: {', '.join(names[:_NAMES_SHOWN])}{more}" if names else "there are none"
