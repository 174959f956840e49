"""Errors that are meant for people: one line, and a stable code for programs."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal, cast

# fmt: off
ErrorCode = Literal[
    # A request to the API
    "bad_json", "bad_method", "bad_request", "busy", "clock_ahead", "conflict", "forbidden", "not_found", "timeout",
    "too_deep", "too_large", "unauthorized",
    # Reaching Remit or its broker
    "broker", "internal", "no_serve", "not_remit", "unavailable", "unreachable",
    # Stored data and its keys
    "altered", "bad_archive", "bad_key", "damaged", "newer_format", "no_key", "restoring", "unsealable", "untrusted",
    "views", "wrong_key",
    # Configuring and starting a process
    "already_up", "bad_config", "bad_home", "bad_schema", "broker_failed", "cannot_listen", "config", "no_server",
    # A mission, or one of its calls
    "bad_arguments", "bad_card", "bad_inputs", "bad_state", "blocked", "context_overflow", "cycle", "denied",
    "graph_changed", "hop_limit", "invalid_output", "node_failed", "nonsense", "refused", "too_many_calls",
    "ungoverned", "unknown_agent", "unknown_skill", "unknown_tool", "visit_limit",
    # The command line
    "ambiguous", "bad_file", "cannot_write", "declined", "exists", "not_pending", "tool_failed",
]
"""The codes that Remit raises by name. Programs match on them, so a spelling never changes."""
# fmt: on

HTTP_STATUS: dict[ErrorCode, int] = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "bad_method": 405,
    "timeout": 408,
    "conflict": 409,
    "too_large": 413,
    "busy": 429,
    "broker": 500,
    "damaged": 500,
    "internal": 500,
    "newer_format": 500,
    "unsealable": 500,
    "views": 500,
    "wrong_key": 500,
    "unavailable": 503,
    "unreachable": 503,
}
"""Every other code has the status 400."""

TRANSIENT: tuple[ErrorCode, ...] = ("unreachable", "no_serve", "unavailable")
"""The codes of an outage: the same request may succeed a moment later."""

OUTCOME_UNKNOWN: tuple[ErrorCode, ...] = (*TRANSIENT, "internal", "broker")
"""The codes of failures after which a command may have taken effect all the same."""

_NAMES_SHOWN = 20


class RemitError(Exception):
    """A failure whose message is complete without a traceback.

    `code` is an `ErrorCode`, unless it comes from a user's tool, a model, a remote agent or a later version of Remit.
    """

    def __init__(self, code: ErrorCode | str, message: str) -> None:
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
    """A mission was removed, and only its tombstone is left."""

    def __init__(self, mission: str) -> None:
        super().__init__("conflict", f"mission {mission} was removed, and its id cannot be used again")


def http_status(code: ErrorCode | str) -> int:
    return HTTP_STATUS.get(cast(ErrorCode, code), 400)


def suggestion(name: str, valid: Iterable[str]) -> str:
    """The end of a sentence about an unknown name: the nearest valid one, or else a list of them."""
    by_folded = {candidate.casefold(): candidate for candidate in valid}
    if nearest := get_close_matches(name.strip().casefold()[:200], by_folded, n=1):
        return f"did you mean '{by_folded[nearest[0]]}'?"
    names = sorted(by_folded.values())
    more = f", and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f"choose from: {', '.join(names[:_NAMES_SHOWN])}{more}" if names else "there are none"
