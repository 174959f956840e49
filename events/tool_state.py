"""The state that tools keep through a conversation, and the changes to it that calls' results carry."""

import hashlib
from collections.abc import Iterable

from msgspec import json

from ..base.json import Json
from .values import Value

MAX_STATE_BYTES = 64_000


class StateChange(Value):
    """The keys of `context.state` that a call, or a child task, set and removed."""

    set: Json = {}
    removed: tuple[str, ...] = ()
    before: str = ""
    """A digest of what those keys held when the call began."""

    def applied_to(self, state: Json) -> Json:
        gone = frozenset(self.removed)
        return {key: value for key, value in state.items() if key not in gone} | self.set

    def problem_with(self, state: Json) -> str:
        """Why this cannot be applied to the state as it is now. Empty if it can. It quotes nothing of the state."""
        if _digest(state, (*self.set, *self.removed)) != self.before:
            return "another call changed the same keys meanwhile"
        return too_large(len(json.encode(self.applied_to(state))))


def change_between(before: Json, after: Json) -> StateChange | None:
    # Compared as JSON, since in Python 1 equals True.
    changed = {
        k: value for k, value in after.items() if k not in before or json.encode(before[k]) != json.encode(value)
    }
    removed = tuple(key for key in before if key not in after)
    return StateChange(changed, removed, _digest(before, (*changed, *removed))) if changed or removed else None


def too_large(size: int) -> str:
    return f"the state would have {size} bytes, and the limit is {MAX_STATE_BYTES}" if size > MAX_STATE_BYTES else ""


def _digest(state: Json, keys: Iterable[str]) -> str:
    held = {key: state[key] for key in keys if key in state}
    return hashlib.sha256(json.encode(held, order="sorted")).hexdigest()[:32]
