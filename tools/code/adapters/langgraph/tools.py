"""Sends a graph's tool calls through the run."""

import asyncio
import dataclasses
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from langgraph import prebuilt
from langgraph._internal._constants import CONF, CONFIG_KEY_CHECKPOINT_NS, CONFIG_KEY_SCRATCHPAD, CONFIG_KEY_SEND
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest

from .....events.values import Message, ToolCall
from ....output import to_output
from ....threads import run_in_thread
from ...operations import running_tool
from ...run import CallOutcome, DetailedResult, Run
from .questions import answer_to, question_of
from .results import recorded, restored
from .scope import allowed_tool, governing_run, graph_run, wait_for

Handler = Callable[[ToolCallRequest], Any]
NeedsApproval = Callable[[ToolCallRequest], bool]


class ToolNode(prebuilt.ToolNode):
    """LangGraph's `ToolNode`, whose calls Remit governs within a mission. Your own wrappers run before that."""

    def __init__(
        self, tools: Sequence[Any], *, wrap_tool_call: Any = None, awrap_tool_call: Any = None, **options: Any
    ) -> None:
        def wrap(request: ToolCallRequest, handler: Handler) -> Any:
            governed = partial(call_blocking, handler=handler)
            return wrap_tool_call(request, governed) if wrap_tool_call else governed(request)

        async def awrap(request: ToolCallRequest, handler: Handler) -> Any:
            governed = partial(call, handler=handler)
            if awrap_tool_call or not wrap_tool_call:
                return await (awrap_tool_call(request, governed) if awrap_tool_call else governed(request))
            loop = asyncio.get_running_loop()
            return await run_in_thread(
                lambda: wrap_tool_call(
                    request, lambda it: asyncio.run_coroutine_threadsafe(governed(it), loop).result()
                )
            )

        super().__init__(tools, wrap_tool_call=wrap, awrap_tool_call=awrap, **options)


async def call(request: ToolCallRequest, handler: Handler, needs_approval: NeedsApproval | None = None) -> Any:
    if (run := governing_run()) is None:
        return await handler(request)
    return restored(await _once(run, request, handler, bool(needs_approval and needs_approval(request))), request)


def call_blocking(request: ToolCallRequest, handler: Handler, needs_approval: NeedsApproval | None = None) -> Any:
    if (run := governing_run()) is None:
        return handler(request)
    in_thread: Handler = lambda final: run_in_thread(partial(handler, final))  # noqa: E731
    return wait_for(run, partial(call, request, in_thread, needs_approval), f"the tool {request.tool_call['name']}")


async def _once(run: Run, request: ToolCallRequest, handler: Handler, needs_approval: bool) -> CallOutcome:
    """After an interrupt LangGraph starts a node again. The calls that it made before are not made again."""
    given = request.tool_call
    asked = ToolCall(given["id"] or "", given["name"], to_output(given["args"]).text)
    if (graph := graph_run.get()) is None:
        return await _outcome(run, asked, request, handler, needs_approval)
    key = request.runtime.config.get(CONF, {}).get(CONFIG_KEY_CHECKPOINT_NS), asked.id, asked.name, asked.arguments
    earlier = graph.calls.get(key)
    if earlier and earlier[0] < graph.resumes and (found := await asyncio.shield(asyncio.wrap_future(earlier[1]))):
        return found
    graph.calls[key], found = (graph.resumes, future := Future[CallOutcome | None]()), None
    try:
        found = await _outcome(run, asked, request, handler, needs_approval)
        return found
    finally:
        future.set_result(found)


async def _outcome(
    run: Run, asked: ToolCall, request: ToolCallRequest, handler: Handler, needs_approval: bool
) -> CallOutcome:
    """A tool that calls `interrupt()` ends there, and is called again with the answer, as in LangGraph."""
    answers: list[Any] = []

    async def function(**arguments: Any) -> DetailedResult:
        final = request.override(tool_call={**request.tool_call, "args": arguments})
        if is_recorded := running_tool.get() is not None:
            _give_answers(final, answers)
        reset = allowed_tool.set([asked.name])
        try:
            return recorded(await handler(final), request, run)
        except ParentCommand as raised:
            if not is_recorded:
                raise
            run.refuse(f"the tool {asked.name} raised {type(raised).__name__}; have it return its Command")
        except GraphInterrupt as raised:
            if not is_recorded:  # A sub-agent goes on from its checkpoint.
                raise
            first = raised.args[0][0]
            return DetailedResult(question_of(first.value), {"v": 1, "asks": first.response_schema})
        finally:
            allowed_tool.reset(reset)

    if request.tool is None and any(each.name == asked.name for each in run.tools) and allowed_tool.get() is None:
        return await run.call(asked, needs_approval=needs_approval)
    if request.tool is None:
        names = ", ".join(each.name for each in request.runtime.tools)
        text = f"there is no tool {asked.name}; the tools are: {names}"
        return CallOutcome(False, "invalid", None, text, None, Message("tool", text))
    outcome = await run.call(asked, function=function, needs_approval=needs_approval)
    while "asks" in (outcome.extra or ()):
        answers.append(await answer_to(run, outcome.text.removeprefix(outcome.note), outcome.extra["asks"]))
        outcome = await run.call(asked, outcome.arguments, function=function, needs_approval=needs_approval)
    return outcome


def _give_answers(request: ToolCallRequest, answers: list[Any]) -> None:
    """Have `interrupt()` count this call's questions apart from its node's, since a later run skips the call."""
    config = request.runtime.config  # Each call has its own, and the tool is run with it.
    if shared := (given := config.get(CONF, {})).get(CONFIG_KEY_SCRATCHPAD):
        own = dataclasses.replace(
            shared, resume=[*answers], interrupt_counter=itertools.count().__next__, get_null_resume=_nothing
        )
        config[CONF] = {**given, CONFIG_KEY_SCRATCHPAD: own, CONFIG_KEY_SEND: _nothing}


def _nothing(*_: object) -> None:
    return None
