"""Runs Pydantic AI agents unchanged. Within a run, every `Agent` gets Remit's model, and its tools are governed."""

import functools
from dataclasses import is_dataclass
from typing import Any

import pydantic_ai
from pydantic import BaseModel, TypeAdapter
from pydantic_ai import Agent
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.models import Model
from pydantic_ai.toolsets import AbstractToolset, ExternalToolset, FunctionToolset
from pydantic_ai.usage import UsageLimits

from ...run import Run, current_run
from .. import AgentDescription
from .model import RunModel, hosted, past_messages, spec_of
from .tools import Governance, TableTools, external, plain


def prepare() -> None:
    pydantic_ai.BANNER_ENABLED = False  # Showing it would also look for a newer version.
    create, iterate, prepare_request = Agent.__init__, Agent.iter, Model.prepare_request

    @functools.wraps(create)
    def create_without_key(self: Any, *args: Any, **options: Any) -> None:
        create(self, *args, **options | {"defer_model_check": True})

    @functools.wraps(iterate)
    def iterate_governed(self: Any, *args: Any, **options: Any) -> Any:
        if run := current_run():
            options |= {"model": RunModel(run), "capabilities": [*(options.get("capabilities") or ()), Governance()]}
        return iterate(self, *args, **options)

    @functools.wraps(prepare_request)
    def refuse_other_models(self: Any, *args: Any, **options: Any) -> Any:
        if (run := current_run()) and not isinstance(self, RunModel):
            run.refuse(f"the code asks the model {self.model_name} itself, and not the one of the agent's table")
        return prepare_request(self, *args, **options)

    Agent.__init__, Agent.iter, Model.prepare_request = create_without_key, iterate_governed, refuse_other_models


def describe(agent: Any) -> AgentDescription:
    if not isinstance(agent, AbstractAgent):
        raise ValueError(f"expected a Pydantic AI Agent, and this is a {type(agent).__name__}")
    toolsets: list[AbstractToolset[Any]] = []
    for toolset in agent.toolsets:
        toolset.apply(toolsets.append)
    tools = [
        tool.tool_def for each in agent.toolsets if isinstance(each, FunctionToolset) for tool in each.tools.values()
    ]
    escapes = [hosted(tool) for tool in agent.root_capability.get_native_tools() if _is_required(tool)]
    escapes += [
        external(tool.name) for each in toolsets if isinstance(each, ExternalToolset) for tool in each.tool_defs
    ]
    output: Any = agent.output_type
    deps = agent.deps_type
    is_class = isinstance(output, type) and (issubclass(output, BaseModel) or is_dataclass(output))
    return AgentDescription(
        tuple(map(spec_of, tools)),
        has_more_tools=not all(isinstance(each, FunctionToolset) for each in agent.toolsets),
        output_schema=TypeAdapter[Any](output).json_schema(mode="serialization") if is_class else None,
        needs_deps=deps.__name__ if isinstance(deps, type) and deps not in (object, type(None), Any) else "",
        escapes=tuple(escapes),
    )


def _is_required(tool: Any) -> bool:
    """Whether a hosted tool is sure to be asked for. Any other is refused if it turns up in a request."""
    return not (callable(tool) or getattr(tool, "optional", False))


async def run_agent(agent: Any, run: Run) -> Any:
    result = await agent.run(
        run.opening.text,
        deps=run.deps,
        message_history=past_messages(run.history) or None,
        instructions=run.instructions or None,
        toolsets=[TableTools(run.tools)] if run.tools else None,
        capabilities=[ReinjectSystemPrompt()] if run.history else None,
        usage_limits=UsageLimits(request_limit=None),  # The mission's limits apply.
        infer_name=False,
    )
    return plain(result.output)
