"""Makes a call of each handoff that runs the user's code, so that it needs a rule and its effects happen once."""

import copy
import inspect
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agents import Agent, Handoff, RunContextWrapper
from msgspec import json

from .....events.values import ToolSpec
from ...run import Run


@dataclass(frozen=True)
class HandoffParts:
    """What `handoff()` was given. Of a `Handoff` that was made by hand, nothing is known."""

    agent: Agent[Any] | None = None
    runs_code: bool = True


class _NotHandedOffError(Exception):
    """The handoff's call was denied, was rejected or failed. The message is for the model."""


def parts_of(handoff: Handoff[Any, Any]) -> HandoffParts:
    with suppress(AttributeError, IndexError, KeyError, TypeError):
        invoke: Any = handoff.on_invoke_handoff
        if invoke.args[0].__module__ == Handoff.__module__:
            given = inspect.getclosurevars(invoke.args[0]).nonlocals
            return HandoffParts(given["agent"], given["on_handoff"] is not None)
    return HandoffParts()


def handoff_spec(handoff: Handoff[Any, Any]) -> ToolSpec:
    return ToolSpec(handoff.tool_name, handoff.tool_description, handoff.input_json_schema or {"type": "object"})


def governed_handoff(run: Run, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
    parts = parts_of(handoff)
    if not parts.runs_code:
        return handoff

    async def invoke(context: RunContextWrapper[Any], arguments: str) -> Any:
        chosen = parts.agent

        async def body(**final: Any) -> str:
            nonlocal chosen
            chosen = await handoff.on_invoke_handoff(context, json.encode(final).decode())
            return handoff.get_transfer_message(chosen)

        # Where only the function knows the agent, it has to run again in each run.
        outcome = await run.call(handoff.tool_name, arguments or "{}", function=body, inline=parts.agent is None)
        if not outcome.ok:
            raise _NotHandedOffError(outcome.text)
        return chosen

    def explain(context: RunContextWrapper[Any], error: Exception) -> Any:
        if handoff.failure_error_function:
            return handoff.failure_error_function(context, error)
        if isinstance(error, _NotHandedOffError):
            return str(error)
        raise error

    governed = copy.copy(handoff)
    governed.on_invoke_handoff, governed.failure_error_function = invoke, explain
    return governed
