"""An agent's `instructions_from` function as a tool, so that its result is recorded like that of any call."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from ..base.errors import RemitError
from ..events.values import INSTRUCTIONS
from .function_tool import FunctionTool, tool

MAX_CHARS = 100_000


def instructions_tool(function: Callable[..., Any]) -> FunctionTool:
    """Make the tool, which no model is offered. Raises RemitError if the function needs more than its context."""

    def call(**context: Any) -> Any:
        # A plain decorator around an async function also returns something to await.
        return _awaited(result) if inspect.isawaitable(result := function(**context)) else _checked(result)

    async def call_async(**context: Any) -> str:
        return await _awaited(function(**context))

    wrapper = functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
    made = FunctionTool(tool(effect="read", name="instructions")(wrapper))
    if needed := made.spec.parameters["required"]:
        raise RemitError("config", f"it can take only a ToolContext, and needs '{needed[0]}'")
    made.spec, made.is_part_of_agent = replace(made.spec, name=INSTRUCTIONS), True
    return made


async def _awaited(result: Any) -> str:
    return _checked(await result)


def _checked(result: object) -> str:
    if not isinstance(result, str | None):
        raise TypeError(f"instructions are a str or None, not {type(result).__name__}")
    if len(text := result or "") > MAX_CHARS:
        raise ValueError(f"the instructions have {len(text)} characters; the limit is {MAX_CHARS}")
    return text.replace("\r\n", "\n").strip()
