"""Runs a graph from a task's objective to its answer."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from weakref import WeakSet

from langchain_core.messages import convert_to_messages
from langgraph.types import Command
from typing_extensions import is_typeddict

from ....threads import run_in_thread
from ...run import Run
from .agent import middleware_of
from .messages import from_remit, text_of
from .questions import answer_to, question_of
from .scope import GraphRun, graph_run, open_runs
from .storage import ToolsOnlyStore, new_checkpointer

_THREADS = 4096
_widened: WeakSet[asyncio.AbstractEventLoop] = WeakSet()


async def run_agent(agent: Any, run: Run) -> Any:
    _make_room_for_blocking_nodes()
    store = agent.store and ToolsOnlyStore(agent.store, run)
    graph = agent.copy({"checkpointer": new_checkpointer(), "store": store, "cache": None})
    config = {"configurable": {"thread_id": run.context.task}}
    options = {"context": _context(graph, run), "durability": "exit", "version": "v2"}
    is_blocking = (own := middleware_of.get(graph.builder)) is not None and own.is_blocking
    given: Any = _input(graph, run)
    graph_run.set(state := GraphRun(graph.builder))
    open_runs.add(state)
    try:
        while True:
            if is_blocking:
                output = await run_in_thread(partial(graph.invoke, given, config, **options))
            else:
                output = await graph.ainvoke(given, config, **options)
            if not output.interrupts:
                break
            # They come in the order in which their nodes got there, which varies.
            asked = sorted({each.id: each for each in output.interrupts}.values(), key=lambda it: question_of(it.value))
            given = Command(
                resume={it.id: await answer_to(run, question_of(it.value), it.response_schema) for it in asked}
            )
            state.resumes += 1
    finally:
        open_runs.discard(state)
    if waiting := (await graph.aget_state(config)).next:
        run.refuse(f"the graph stopped at a breakpoint in {waiting[0]}; call interrupt() there")
    return _answer(output.value, run)


def _make_room_for_blocking_nodes() -> None:
    """A plain `def` node holds a thread of the loop's executor while it waits, and by default there are only a few."""
    if (loop := asyncio.get_running_loop()) not in _widened:
        _widened.add(loop)
        loop.set_default_executor(ThreadPoolExecutor(_THREADS, "remit-node"))


def _context(graph: Any, run: Run) -> Any:
    """LangGraph would make the object from a dict itself, and then a tool's changes to it would not be tracked."""
    schema = graph.context_schema
    if schema is None or not isinstance(run.deps, dict | None):
        return run.deps
    return run.track(run.deps or {}) if is_typeddict(schema) else run.track(schema(**(run.deps or {})))


def _input(graph: Any, run: Run) -> dict[str, Any]:
    builder = graph.builder
    keys = builder.schemas[builder.input_schema]
    # A caller sets no key of a chat's state, such as `is_admin`, unless the graph declares it as an input.
    is_declared = builder.input_schema is not builder.state_schema and builder not in middleware_of
    inputs = run.inputs if isinstance(run.inputs, dict) and (is_declared or "messages" not in keys) else {}
    offered = {**inputs, "objective": run.objective, "messages": [*map(from_remit, (*run.history, run.opening))]}
    if not (given := {key: value for key, value in offered.items() if key in keys}):
        raise ValueError(
            f"the graph has no key `messages` or `objective`, and the inputs have none of {', '.join(keys)}"
        )
    return given


def _answer(output: Any, run: Run) -> Any:
    values = output if isinstance(output, dict) else getattr(output, "__dict__", {})
    if values.get("structured_response") is not None:
        return values["structured_response"]
    if values.get("messages"):
        return text_of(convert_to_messages(values["messages"][-1:])[0], run)
    return output
