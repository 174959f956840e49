"""Runs agents of the OpenAI Agents SDK unchanged. Within a run, every `Runner` gets Remit's model and governed tools.

No agent, tool or handoff of the user's is changed, since missions share them: each turn gets governed copies.
"""

import asyncio
import functools
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from agents import (
    Agent,
    InputGuardrail,
    InputGuardrailTripwireTriggered,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    Runner,
)
from agents.run import AgentRunner
from agents.run_internal import run_loop
from agents.tracing.provider import DefaultTraceProvider

from ...run import Run, current_run
from .description import describe, escapes_of, kept_elsewhere
from .handoffs import governed_handoff
from .model import AgentsModel
from .results import plain
from .servers import connect, user_of_servers
from .tools import governed_tool, name_of, table_tool
from .transcript import nesting, transcript_of

__all__ = ["describe", "prepare", "run_agent"]

_NO_TIMEOUT = ModelSettings(timeout=1e9)
"""The table's model has a time limit. The agent's own would also count the waits for a person or an outage."""


def prepare() -> None:
    _govern_runners()
    _govern_turns()
    for model in (OpenAIResponsesModel, OpenAIChatCompletionsModel):
        for name in ("get_response", "stream_response"):
            setattr(model, name, _refused_in_a_run(getattr(model, name)))
    create_trace = DefaultTraceProvider.create_trace

    @functools.wraps(create_trace)
    def create_no_trace(*args: Any, **options: Any) -> Any:
        return create_trace(*args, **options | ({"disabled": True} if current_run() else {}))

    DefaultTraceProvider.create_trace = create_no_trace
    # A guardrail that raced with the agent could lose to a write, and end differently in the next run.
    InputGuardrail.run_in_parallel = property(  # pyright: ignore[reportAttributeAccessIssue]
        lambda self: current_run() is None and vars(self)["run_in_parallel"],
        lambda self, value: vars(self).update(run_in_parallel=value),
    )


def _govern_runners() -> None:
    run, run_streamed = AgentRunner.run, AgentRunner.run_streamed

    @functools.wraps(run)
    async def run_governed(self: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
        with _governed(starting_agent, options):
            return await run(self, starting_agent, input, **options)

    @functools.wraps(run_streamed)
    def stream_governed(self: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
        with _governed(starting_agent, options):
            return run_streamed(self, starting_agent, input, **options)

    AgentRunner.run, AgentRunner.run_streamed = run_governed, stream_governed


@contextmanager
def _governed(agent: Agent[Any], options: dict[str, Any]) -> Generator[None]:
    """Within a run, change a runner's options in place."""
    if (run := current_run()) is None:
        yield
        return
    given = options.get("run_config") or {}
    config = RunConfig(**given) if isinstance(given, dict) else given
    for what in (*escapes_of(agent), *kept_elsewhere(agent, options | {"sandbox": config.sandbox})):
        run.refuse(f"the code uses {what}")
    settings = (config.model_settings or ModelSettings()).resolve(_NO_TIMEOUT)
    options["run_config"] = replace(config, model=AgentsModel(), model_settings=settings, tracing_disabled=True)
    outer, user = nesting.set(nesting.get() + 1), user_of_servers.set(user_of_servers.get() or asyncio.current_task())
    try:
        yield
    finally:
        nesting.reset(outer)
        user_of_servers.reset(user)


def _govern_turns() -> None:
    get_tools, get_handoffs = run_loop.get_all_tools, run_loop.get_handoffs

    async def governed_tools(agent: Agent[Any], context_wrapper: Any) -> list[Any]:
        if (run := current_run()) is None:
            return await get_tools(agent, context_wrapper)
        for what in escapes_of(agent):
            run.refuse(f"the code uses {what}")
        for server in agent.mcp_servers:
            await connect(server)
        own = [governed_tool(run, tool) for tool in await get_tools(agent, context_wrapper)]
        names, more = {*map(name_of, own)}, run.tools if nesting.get() == 1 else ()
        return [*own, *(table_tool(run, spec) for spec in more if spec.name not in names)]

    async def governed_handoffs(agent: Agent[Any], context_wrapper: Any) -> list[Any]:
        handoffs = await get_handoffs(agent, context_wrapper)
        return [governed_handoff(run, each) for each in handoffs] if (run := current_run()) else handoffs

    run_loop.get_all_tools, run_loop.get_handoffs = governed_tools, governed_handoffs


def _refused_in_a_run(request: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(request)
    def refusing(self: Any, *args: Any, **options: Any) -> Any:
        if run := current_run():
            run.refuse(f"the code asks the model {self.model} itself, and not the one of the agent's table")
        return request(self, *args, **options)

    return refusing


async def run_agent(agent: Any, run: Run) -> Any:
    nesting.set(0)
    said = transcript_of(run).items([*run.history, run.opening]) if run.history else run.opening.text
    try:
        result = await Runner.run(agent, said, context=run.deps, max_turns=None)  # The mission's limits apply.
    except (InputGuardrailTripwireTriggered, OutputGuardrailTripwireTriggered) as error:
        error.args = (f"its guardrail {error.guardrail_result.guardrail.get_name()} stopped it",)
        raise
    return plain(result.final_output)
