"""Tells a request that is sent again from another one with the same mission id."""

import hashlib
from typing import Any

from msgspec import json

from ...base.errors import RemitError
from ...events import types as e
from ...events.task import Task


def digest_of(request: Any) -> str:
    return hashlib.sha256(json.encode(request, order="sorted")).hexdigest()[:32]


def require_repeat(task: Task, start: e.TaskStarted) -> None:
    """Raises unless `start` comes from the request that began `task`."""
    first, again = task.start.content, start.content
    if not again.request or first.request == again.request:
        return
    compared = {
        "agent": task.agent.casefold() != start.agent.casefold() and "unknown" not in (task.agent, start.agent),
        "objective": first.objective != again.objective,
    }
    differing = [name for name, differs in compared.items() if differs]
    if differing or first.request:  # Without a digest, these two are all that can be compared.
        other = f"another {' and '.join(differing)}" if differing else "other inputs or options"
        raise RemitError(
            "conflict", f"there is already a mission {task.id.mission}, with {other}; a new mission needs a new id"
        )
