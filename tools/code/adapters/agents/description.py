"""What can be known of an agent, and of those that it leads to, without running it."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any, cast, get_args

from agents import Agent, FunctionTool, Handoff
from agents.sandbox import SandboxAgent
from pydantic import BaseModel, TypeAdapter

from .....events.values import ToolSpec
from .. import AgentDescription
from .handoffs import handoff_spec, parts_of
from .tools import spec_of, ungovernable

_KEPT_ELSEWHERE = {
    "session": "a session, whose history is outside the record (use a conversation)",
    "conversation_id": "a conversation_id, whose history is at OpenAI",
    "previous_response_id": "a previous_response_id, whose history is at OpenAI",
    "sandbox": "a sandbox, whose files are outside the record",
}


def describe(agent: Any) -> AgentDescription:
    if not isinstance(agent, Agent):
        raise ValueError(f"expected an Agent of the OpenAI Agents SDK, and this is a {type(agent).__name__}")
    agents, specs, escapes, has_more = _reached(agent, by_tools=True), dict[str, ToolSpec](), list[str](), False
    for each in agents:
        tools = [tool for tool in each.tools if isinstance(tool, FunctionTool)]
        coded = [handoff for handoff in each.handoffs if isinstance(handoff, Handoff) and parts_of(handoff).runs_code]
        specs = {spec.name: spec for spec in (*map(spec_of, tools), *map(handoff_spec, coded))} | specs
        escapes += escapes_of(each)
        for tool in tools:
            if tool._agent_instance and (body := getattr(tool.on_invoke_tool, "_invoke_tool_impl", None)):
                escapes += kept_elsewhere(tool._agent_instance, inspect.getclosurevars(body).nonlocals)
        # A guardrail may run an agent of its own, and a subclass or a hook may add tools.
        may_add = each.mcp_servers or each.input_guardrails or each.output_guardrails or each.hooks
        has_more |= bool(may_add) or type(each) is not Agent or any(not parts_of(one).agent for one in coded)
    context = next(iter(get_args(getattr(agent, "__orig_class__", None))), None)
    return AgentDescription(
        tuple(specs.values()),
        has_more_tools=has_more,
        output_schema=_output_schema(_reached(agent, by_tools=False)),
        needs_deps=context.__name__ if isinstance(context, type) and context not in (object, type(None), Any) else "",
        escapes=tuple(dict.fromkeys(escapes)),
    )


def escapes_of(agent: Agent[Any]) -> Iterator[str]:
    """Name what this one agent has that Remit cannot govern."""
    yield from filter(None, map(ungovernable, agent.tools))
    if agent.prompt is not None:
        yield f"the `prompt` of {agent.name}, which is stored at OpenAI"
    if isinstance(agent, SandboxAgent):
        yield f"the SandboxAgent {agent.name}, whose files are outside the record"


def kept_elsewhere(agent: Agent[Any], options: Mapping[str, Any]) -> list[str]:
    """Name those of a runner's options that keep state which no record can bring back."""
    return [f"{agent.name} with {what}" for name, what in _KEPT_ELSEWHERE.items() if options.get(name) is not None]


def _reached(first: Agent[Any], *, by_tools: bool) -> list[Agent[Any]]:
    """Return an agent with all that it can hand off to, and optionally those that it has as tools."""
    found = [first]
    for agent in found:
        others = [parts_of(each).agent if isinstance(each, Handoff) else each for each in agent.handoffs]
        others += [tool._agent_instance for tool in agent.tools if by_tools and isinstance(tool, FunctionTool)]
        for other in others:
            if isinstance(other, Agent) and not any(other is each for each in found):
                found.append(other)
    return found


def _output_schema(answering: list[Agent[Any]]) -> dict[str, Any] | None:
    """Return the schema of the answer, if it is the same class whichever agent gives it."""
    output = answering[0].output_type
    for agent in answering:
        is_open = any(isinstance(each, Handoff) and not parts_of(each).agent for each in agent.handoffs)
        if is_open or agent.output_type is not output or agent.tool_use_behavior != "run_llm_again":
            return None
    is_class = isinstance(output, type) and (issubclass(output, BaseModel) or is_dataclass(output))
    return TypeAdapter[Any](cast(Any, output)).json_schema(mode="serialization") if is_class else None
