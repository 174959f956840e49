"""The function or class that an agent's `deps` names, which makes each run's typed context."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from ..context import ToolContext
from ..threads import run_guarded


@cache
def takes_context(maker: Callable[..., Any]) -> bool:
    """Whether it is called with the run's `ToolContext`. Raises ValueError if it needs anything else."""
    try:
        parameters = list(inspect.signature(maker).parameters.values())
    except ValueError:  # Such as `dict`.
        return False
    needed = [p for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    first = parameters[0] if parameters else None
    takes = first is not None and first.kind is not first.KEYWORD_ONLY
    if first and takes and "ToolContext" not in str(first.annotation):
        takes = first in needed and first.annotation is first.empty and not inspect.isclass(maker)
    if missing := [each.name for each in needed if not (takes and each is first)]:
        raise ValueError(f"it needs '{missing[0]}'; name a function that takes a ToolContext and returns the object")
    return takes


async def make_deps(maker: Callable[..., Any], context: ToolContext) -> Any:
    given = (context,) if takes_context(maker) else ()
    is_quick = inspect.iscoroutinefunction(maker) or inspect.isclass(maker)
    return await run_guarded(lambda: maker(*given), is_quick, lambda made: made)
