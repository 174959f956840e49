"""Passes each tool call of an agent through its run, and offers it the tools of its table."""

import copy
import inspect
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any

from agents import (
    FunctionTool,
    ModelBehaviorError,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrailData,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
    ToolTimeoutError,
    UserError,
)
from agents import tool as sdk
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval
from msgspec import json
from msgspec.structs import replace

from .....events.values import ToolCall, ToolSpec
from .....events.written import canonical
from ...run import CallOutcome, DetailedResult, Run
from .results import recordable, rendered, restored
from .transcript import transcript_of

_HOSTED = (
    sdk.CodeInterpreterTool,
    sdk.FileSearchTool,
    sdk.HostedMCPTool,
    sdk.ImageGenerationTool,
    sdk.ProgrammaticToolCallingTool,
    sdk.ToolSearchTool,
    sdk.WebSearchTool,
)


def name_of(tool: FunctionTool) -> str:
    return tool.qualified_name.replace(".", "_")


def spec_of(tool: FunctionTool) -> ToolSpec:
    return ToolSpec(name_of(tool), tool.description, tool.params_json_schema)


def ungovernable(tool: Any) -> str:
    """Name a tool that Remit cannot govern. Empty for any other."""
    if isinstance(tool, FunctionTool):
        return f"{tool.name}, which runs Codex with a model of its own" if tool._is_codex_tool else ""
    why = "that the provider runs" if isinstance(tool, _HOSTED) else "that is no function tool"
    return f"{type(tool).__name__}, a tool {why}"


def is_governed(tool: Any) -> bool:
    return isinstance(getattr(tool, "on_invoke_tool", None), _Invoker)


def table_tool(run: Run, spec: ToolSpec) -> FunctionTool:
    """Return one of Remit's own tools, which checks its arguments and runs elsewhere."""

    async def call(_: ToolContext[Any], asked: ToolCall) -> tuple[Any, CallOutcome]:
        outcome = await run.call(asked)
        return outcome.text, outcome

    return FunctionTool(spec.name, spec.description, spec.parameters, _Invoker(run, call), strict_json_schema=False)


def governed_tool(run: Run, tool: Any) -> FunctionTool:
    """Return the tool that the SDK gets in place of one of the agent's own.

    It has the tool's guardrails. The approval and the time limit are part of the call, where they are recorded.
    """
    if what := ungovernable(tool):
        run.refuse(f"the code uses {what}")

    not_run = set[str]()

    async def call(context: ToolContext[Any], asked: ToolCall) -> tuple[Any, CallOutcome]:
        async def body(**final: Any) -> DetailedResult:
            return await _execute(run, tool, context, json.encode(final).decode())

        approval = await evaluate_function_tool_approval(tool, context, asked.arguments, context.tool_call_id)
        needed = approval.outcome != "invoke"
        outcome = await run.call(asked, function=body, needs_approval=needed, inline=tool._is_agent_tool)
        if outcome.outcome not in ("ok", "error"):
            not_run.add(context.tool_call_id)
        if outcome.ok:
            return restored(tool, outcome), outcome
        if (failure := (outcome.extra or {}).get("failure")) == "raised":
            raise UserError(f"its tool {asked.name} failed: {outcome.text}")
        hidden = outcome.note + sdk.default_tool_error_function(context, Exception())
        return hidden if failure == "hidden" else outcome.text, outcome

    return FunctionTool(
        name_of(tool),
        tool.description,
        tool.params_json_schema,
        _Invoker(run, call),
        strict_json_schema=False,  # It is strict already, if it is to be.
        tool_input_guardrails=tool.tool_input_guardrails,
        tool_output_guardrails=[_unless(not_run, each) for each in tool.tool_output_guardrails or ()],
        custom_data_extractor=tool.custom_data_extractor,
        _tool_origin=tool._tool_origin,
    )


def _unless(skipped: set[str], guardrail: ToolOutputGuardrail[Any]) -> ToolOutputGuardrail[Any]:
    """Return a guardrail that passes these calls, whose output is Remit's word and not the tool's."""

    async def check(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        is_skipped = data.context.tool_call_id in skipped
        return ToolGuardrailFunctionOutput.allow() if is_skipped else await guardrail.run(data)

    return ToolOutputGuardrail(check, guardrail.get_name())


class _Invoker:
    """What the SDK calls. It notes which message the model is to get for the output that it returns."""

    def __init__(self, run: Run, call: Callable[[ToolContext[Any], ToolCall], Awaitable[tuple[Any, CallOutcome]]]):
        self._transcript, self._call = transcript_of(run), call

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        transcript, id = self._transcript, context.tool_call_id
        async with transcript.turns.get(id) or nullcontext():
            output, outcome = await self._call(context, transcript.call(id, context.tool_name, arguments or "{}"))
        message = outcome.message if outcome.ok else replace(outcome.message, text=output)
        transcript.stands_for(id, rendered(context, output), message)
        return output


async def _execute(run: Run, tool: FunctionTool, context: ToolContext[Any], arguments: str) -> DetailedResult:
    """Run the user's tool. The SDK would make an ordinary result of its failure, which the record must not."""
    if canonical(arguments) != canonical(context.tool_arguments):
        context.tool_arguments = arguments
        if objection := await _objection(tool, context):
            return DetailedResult(objection, failed=True)
    raising = sdk.set_function_tool_failure_error_function(copy.copy(tool), None)
    raising.timeout_behavior = "raise_exception"
    try:
        output = await sdk.invoke_function_tool(function_tool=raising, context=context, arguments=arguments)
    except Exception as error:
        return await _failure(tool, context, error)
    return recordable(run, tool, context, output)


async def _objection(tool: FunctionTool, context: ToolContext[Any]) -> str:
    """Put edited arguments to the tool's input guardrails, which saw only the model's."""
    agent: Any = context.agent
    for guardrail in tool.tool_input_guardrails or ():
        behavior = (await guardrail.run(ToolInputGuardrailData(context, agent))).behavior
        if behavior["type"] != "allow":
            return behavior.get("message") or f"its guardrail {guardrail.get_name()} stopped it"
    return ""


async def _failure(tool: FunctionTool, context: ToolContext[Any], error: Exception) -> DetailedResult:
    """Record a failure, with whether the tool's settings raise it, hide it from the model, or word it."""
    cause, untrusted = f"{type(error).__name__}: {error}", tool._mcp_tool_binding is not None
    if isinstance(error, ToolTimeoutError) and error.tool_name == tool.name:
        word = (
            (tool.timeout_error_function or (lambda *_: cause)) if tool.timeout_behavior == "error_as_result" else None
        )
    else:
        word = sdk.resolve_function_tool_failure_error_function(tool, context)
    if word is None:
        return DetailedResult(cause, {"failure": "raised"}, failed=True, untrusted=untrusted)
    if word is sdk.default_tool_error_function:
        extra = None if isinstance(error, ModelBehaviorError) else {"failure": "hidden"}  # It can mend its arguments.
        return DetailedResult(cause, extra, failed=True, untrusted=untrusted)
    text = word(context, error)
    return DetailedResult(str(await text if inspect.isawaitable(text) else text), failed=True, untrusted=untrusted)
