"""LangChain's `create_agent`, with a last middleware that hands its model and tool calls to the run."""

import copy
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from langchain import agents
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware, ModelRequest
from langchain_core.language_models import BaseChatModel
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt.tool_node import ToolCallRequest
from msgspec import to_builtins

from ...run import current_run
from .model import GovernedModel, chat_model
from .scope import allowed_tool, governing_run, graph_run
from .tools import Handler, call, call_blocking


class RemitMiddleware(AgentMiddleware[Any, Any, Any]):
    """It is the innermost, so it sees each request as all other middleware left it."""

    def __init__(self, model: GovernedModel, others: Sequence[Any], given: Sequence[Any], answer: Any) -> None:
        super().__init__()
        self.model, self.others, self.given_tools, self.response_format = model, others, given, answer

    @property
    def is_blocking(self) -> bool:
        """Whether other middleware works only under `invoke()`."""
        return any(
            _overrides(each, name) and not _overrides(each, f"a{name}")
            for each in self.others
            for name in ("wrap_model_call", "wrap_tool_call")
        )

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return handler(self._final(request))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return await handler(self._final(request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return call_blocking(request, handler, self._needs_approval)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return await call(request, handler, self._needs_approval)

    def _final(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        if (run := governing_run()) is None:
            return request.override(model=self.model.original()) if request.model is self.model else request
        graph, tools = graph_run.get(), request.tools
        if graph and middleware_of.get(graph.builder) is self and allowed_tool.get() is None:
            own = {getattr(each, "name", "") for each in tools}
            tools = [*tools, *(to_builtins(each) for each in run.tools if each.name not in own)]
        return request.override(model=self.model, tools=tools)

    def _needs_approval(self, request: ToolCallRequest) -> bool:
        asking = (each for each in self.others if isinstance(each, HumanInTheLoopMiddleware))
        rules = (each.interrupt_on.get(request.tool_call["name"]) for each in asking)
        return any(rule is not None and ((when := rule.get("when")) is None or when(request)) for rule in rules)


middleware_of: WeakKeyDictionary[Any, RemitMiddleware] = WeakKeyDictionary()
"""By a graph's builder, which its copies share."""


def create_agent(
    model: str | BaseChatModel, tools: Sequence[Any] | None = None, *, middleware: Sequence[Any] = (), **options: Any
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Create an agent as `langchain.agents.create_agent` does. Within a mission, Remit governs its model and tools."""
    last = RemitMiddleware(chat_model(model), [*middleware], [*(tools or ())], options.get("response_format"))
    graph = agents.create_agent(last.model, tools, middleware=[*map(_without_interrupts, middleware), last], **options)
    middleware_of[graph.builder] = last
    return graph


def _without_interrupts(middleware: Any) -> Any:
    """Within a mission, the calls for which it would interrupt become proposals."""
    if not isinstance(middleware, HumanInTheLoopMiddleware):
        return middleware

    def outside(when: Any) -> Callable[[ToolCallRequest], bool]:
        return lambda request: current_run() is None and (when is None or when(request))

    quiet: Any = copy.copy(middleware)
    quiet.interrupt_on = {name: {**it, "when": outside(it.get("when"))} for name, it in middleware.interrupt_on.items()}
    return quiet


def _overrides(middleware: object, name: str) -> bool:
    return getattr(type(middleware), name) is not getattr(AgentMiddleware, name)
