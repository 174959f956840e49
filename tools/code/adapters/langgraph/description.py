"""Finds a graph's tools, and what would escape Remit, by following what its nodes and tools refer to."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable, RunnableBinding, RunnableSequence, RunnableWithFallbacks
from langchain_core.tools import BaseTool
from langgraph import prebuilt
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol
from pydantic import BaseModel
from typing_extensions import is_typeddict

from .....events.values import ToolSpec
from .. import AgentDescription
from .agent import create_agent, middleware_of
from .guard import FOR_MODELS, FOR_TOOLS
from .messages import hosted_name, spec_of
from .model import GovernedModel, chat_model
from .tools import ToolNode


def describe(agent: Any) -> AgentDescription:
    if not isinstance(agent, CompiledStateGraph):
        expected = "what create_agent() or a StateGraph's compile() returns"
        raise ValueError(f"expected {expected}, and this is a {type(agent).__name__}")
    survey, own = _Survey(), middleware_of.get(agent.builder)
    survey.visit(agent, "the graph")
    form: Any = own and own.response_format
    answer: Any = form if inspect.isclass(form) else getattr(form, "schema", None)
    model = answer if isinstance(answer, type) and issubclass(answer, BaseModel) else None
    return AgentDescription(
        tools=tuple(survey.tools.values()),
        has_more_tools=own is None or bool(own.others),
        output_schema=model.model_json_schema(mode="serialization") if model else None,
        needs_deps=_needed(agent.context_schema),
        escapes=tuple(dict.fromkeys(survey.escapes)),
    )


class _Survey:
    def __init__(self) -> None:
        self.tools: dict[str, ToolSpec] = {}
        self.escapes: list[str] = []
        self._seen: dict[int, object] = {}

    def visit(self, value: Any, place: str) -> None:
        if id(value) in self._seen or isinstance(value, GovernedModel):
            return
        self._seen[id(value)] = value
        if isinstance(value, Pregel):
            self._graph(value)
        elif isinstance(value, PregelProtocol):
            self.escapes.append(f"the remote graph in {place}")
        elif isinstance(value, BaseLanguageModel):
            self.escapes.append(f"the model {type(value).__name__} in {place} ({FOR_MODELS})")
        elif isinstance(value, prebuilt.ToolNode):
            if not isinstance(value, ToolNode):
                self.escapes.append(f"the tools in {place} ({FOR_TOOLS})")
            self._tools(value)
        else:
            if isinstance(value, RunnableBinding):
                self._hosted(value.kwargs.get("tools") or ())
            for part in _parts(value):
                self.visit(part, place)

    def _graph(self, graph: Any) -> None:
        for key in ("interrupt_before", "interrupt_after"):
            if getattr(graph, f"{key}_nodes"):
                self.escapes.append(f'the breakpoints of {key} (give a tool the rule "approve", or call interrupt())')
        if (own := middleware_of.get(getattr(graph, "builder", graph))) is None:
            for name, node in graph.nodes.items():
                self.visit(node.bound, f"the node {name}")
            return
        self._hosted(own.given_tools)
        self._tools(graph.nodes["tools"].bound)
        for each in own.others:
            if isinstance(model := getattr(each, "model", None), Runnable):
                self.visit(model, each.name)

    def _tools(self, node: prebuilt.ToolNode) -> None:
        for name, tool in node.tools_by_name.items():
            self.tools.setdefault(name, spec_of(tool))
            self.visit(tool, f"the tool {name}")

    def _hosted(self, tools: Any) -> None:
        self.escapes += [f"the tool {name}, which a provider hosts" for name in map(hosted_name, tools) if name]


def _parts(value: Any) -> Iterator[Any]:
    """What a runnable is made of, or what a function of the user's refers to."""
    if isinstance(value, RunnableBinding):
        yield value.bound
    elif isinstance(value, RunnableSequence):
        yield from value.steps
    elif isinstance(value, RunnableWithFallbacks):
        yield from value.runnables
    elif isinstance(value, BaseTool | Runnable):
        yield from (getattr(value, name, None) for name in ("func", "afunc", "coroutine"))
    elif isinstance(value, partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif inspect.isfunction(value) and not value.__module__.startswith(f"{__name__.partition('.')[0]}."):
        with suppress(ValueError):  # A name that is not yet bound.
            found = inspect.getclosurevars(value)
            named = [*found.nonlocals.values(), *found.globals.values()]
            if any(each is chat_model or each is create_agent for each in named):  # Only a run shows which it calls.
                named = [each for each in named if not isinstance(each, BaseLanguageModel)]
            for each in named:
                if isinstance(each, Runnable) or (inspect.isfunction(each) and each.__module__ == value.__module__):
                    yield each


def _needed(schema: Any) -> str:
    if schema is None:
        return ""
    if is_typeddict(schema):
        return schema.__name__ if schema.__required_keys__ else ""
    try:
        inspect.signature(schema).bind()
    except TypeError:
        return schema.__name__
    return ""
