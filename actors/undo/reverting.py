"""What it takes to undo one edit of a record. Pure decisions over the record's history."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct, json
from msgspec.structs import replace

from ...base.json import Json
from ...events.edits import DELETED, Edited, OpenedEdit, id_from


class Reversal(Struct, frozen=True):
    """The changes that undo one edit, and the fields that it leaves as they are."""

    changes: list[Json] = []
    """Each has `field`, `now`, `to`, and `overwrites` if someone has set it since."""
    kept: list[Json] = []
    """Each has `field`, `now`, and `by`."""

    @property
    def values(self) -> Json:
        return {change["field"]: change["to"] for change in self.changes}

    def token(self, edit: str) -> str:
        """Names exactly this change, so that no other is applied in its place."""
        return id_from(f"undo {edit} {json.encode(self.changes, order='sorted').decode()}")


class Standing:
    """For each field, the edits that still count. An undo cancels an edit, with any that it was forced over."""

    def __init__(self, history: Sequence[OpenedEdit], defaults: Json) -> None:
        self._unset = defaults | {DELETED: False}
        self._first = history[0].edit.id
        self._stacks: defaultdict[str, list[OpenedEdit]] = defaultdict(list)
        self._values: Json = {}
        self._undone: set[str] = set()
        for entry in history:
            self._add(entry)

    def reversal(self, entry: OpenedEdit, *, force: bool) -> Reversal:
        if entry.edit.id == self._first:
            return self._of_creation(force)
        changes, kept = list[Json](), list[Json]()
        for name in entry.content.values:
            stack, now = self._stacks[name], self._values[name]
            if (at := _place(stack, (entry.edit.id,))) is None:
                continue
            to = stack[at - 1].content.values[name] if at else self._unset.get(name)
            if at == len(stack) - 1:
                changes.append({"field": name, "now": now, "to": to})
            elif force:
                changes.append({"field": name, "now": now, "to": to, "overwrites": _who(stack[-1])})
            else:
                kept.append({"field": name, "now": now, "by": _who(stack[-1])})
        return Reversal(changes, kept)

    def suppose(self, entry: OpenedEdit, reversal: Reversal) -> None:
        """Goes on as if the reversal were stored."""
        if reversal.changes:
            self._add(OpenedEdit(replace(entry.edit, id="", undoes=(entry.edit.id,)), Edited(reversal.values)))

    def _of_creation(self, force: bool) -> Reversal:
        if self._values.get(DELETED) or (self._first in self._undone and not force):
            return Reversal()
        since = {name: stack[-1] for name, stack in self._stacks.items() if stack and stack[-1].edit.id != self._first}
        deletion = {"field": DELETED, "now": False, "to": True}
        if not since:
            return Reversal([deletion])
        by = _who(max(since.values(), key=lambda entry: entry.edit.clock))
        if force:
            return Reversal([deletion | {"overwrites": by}])
        return Reversal(kept=[{"field": DELETED, "now": False, "by": by}])

    def _add(self, entry: OpenedEdit) -> None:
        self._values |= entry.content.values
        self._undone.update(entry.edit.undoes)
        for name in entry.content.values:
            stack = self._stacks[name]
            if entry.edit.undoes and (at := _place(stack, entry.edit.undoes)) is not None:
                del stack[at:]
            else:
                stack.append(entry)


def _place(stack: list[OpenedEdit], ids: tuple[str, ...]) -> int | None:
    return next((at for at in reversed(range(len(stack))) if stack[at].edit.id in ids), None)


def _who(entry: OpenedEdit) -> Json:
    actor = entry.edit.actor
    return {"kind": actor.kind, "id": actor.id, "name": entry.content.name, "edit": entry.edit.id}
