"""The verb `undo`."""

from typing import cast

from ...actors.undo.undoing import Undo
from ...api.time_travel import TimeTravelVerbs, UndoActionReply, UndoReply, UndoRequest
from ...base.errors import RemitError
from .binding import handles
from .caller import Caller
from .records import known_modules


@handles(TimeTravelVerbs.undo)
async def undo(caller: Caller, request: UndoRequest) -> UndoReply:
    await caller.mission(id := caller.readable(request, request.task.strip().lower()))
    if id.user != caller.id:
        raise RemitError("forbidden", f"only {id.user} may undo their mission")
    defaults = {name: module.defaults for name, module in (await known_modules(caller.deployment)).items()}
    undoing = Undo(caller.deployment, caller.roster.actor(caller.id), caller.user, defaults, force=request.force)
    actions = await undoing.run(id, request.step, frozenset(request.apply))
    return {"mission": id.mission, "actions": cast(list[UndoActionReply], actions)}
