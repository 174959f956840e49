"""The verb `undo`."""

from typing import Annotated

from msgspec import Meta

from ...actors.undo.undoing import Undo
from ...base.errors import RemitError
from ...base.json import Json
from ...events.ids import ROOT
from .caller import Caller, Verbs
from .records import known_modules
from .requests import Name, Offset, OnMission


class UndoRequest(OnMission, frozen=True, kw_only=True):
    task: Name = ROOT
    step: Annotated[int, Meta(ge=0)] | None = None
    force: bool = False
    apply: tuple[Name, ...] = ()
    """Tokens from a preview."""
    offset: Offset | None = None


async def undo(caller: Caller, request: UndoRequest) -> Json:
    await caller.mission(id := caller.readable(request, request.task.strip().lower()))
    if id.user != caller.id:
        raise RemitError("forbidden", f"only {id.user} may undo their mission")
    defaults = {name: module.defaults for name, module in (await known_modules(caller)).items()}
    undoing = Undo(caller.deployment, caller.roster.actor(caller.id), caller.user, defaults, force=request.force)
    return {"mission": id.mission, "actions": await undoing.run(id, request.step, frozenset(request.apply))}


VERBS: Verbs = {"undo": (UndoRequest, undo)}
