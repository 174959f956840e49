"""Passes each tool call of a Pydantic AI agent through its run, and offers it the tools of its table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from msgspec import json
from pydantic import TypeAdapter
from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, RunContext, ToolFailed
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import ToolReturn, is_multi_modal_content
from pydantic_ai.tools import DeferredToolRequests, DeferredToolResults, ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset
from pydantic_core import SchemaValidator, core_schema

from .....base.json import Json
from .....events.values import ToolSpec
from ....file import File
from ...run import CallOutcome, DetailedResult, Run, current_run

_ANY = TypeAdapter[Any](Any)
_UNCHECKED = SchemaValidator(core_schema.any_schema())
_OF_TABLE = "remit_table"
_BUILT_IN = ("tool-search", "capability-load")
"""The framework's own tools, which only change what the model is offered."""


def plain(value: Any, *, exclude_unset: bool = False) -> Any:
    return _ANY.dump_python(value, mode="json", by_alias=True, exclude_unset=exclude_unset, fallback=str)


def external(name: str) -> str:
    return f"{name}, a tool that is run outside the agent"


def _run() -> Run:
    run = current_run()
    assert run is not None
    return run


@dataclass
class Governance(AbstractCapability[Any]):
    """Wraps all of an agent's tools, and leaves its approvals to Remit."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GovernedTools(toolset)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        for call in requests.calls:
            _run().refuse(f"the agent calls {external(call.tool_name)}")
        # This runs nothing: a call that comes marked as approved becomes a proposal.
        return requests.build_results(approve_all=True)


class TableTools(AbstractToolset[Any]):
    """Remit's own tools, which check their arguments and run elsewhere."""

    def __init__(self, specs: Sequence[ToolSpec]) -> None:
        self._specs = specs

    @property
    def id(self) -> str:
        return _OF_TABLE

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        def offered(spec: ToolSpec) -> ToolsetTool[Any]:
            described = {"description": spec.description, "parameters_json_schema": spec.parameters}
            definition = ToolDefinition(name=spec.name, metadata={_OF_TABLE: True}, **described)
            return ToolsetTool(toolset=self, tool_def=definition, max_retries=3, args_validator=_UNCHECKED)

        return {spec.name: offered(spec) for spec in self._specs}

    async def call_tool(self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        outcome = await _run().call(name, tool_args, needs_approval=ctx.tool_call_approved)
        if not outcome.ok:
            raise ToolFailed(outcome.text)
        return outcome.text


class _GovernedTools(WrapperToolset[Any]):
    async def call_tool(self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        definition, run = tool.tool_def, _run()
        if definition.tool_kind in _BUILT_IN or _OF_TABLE in (definition.metadata or {}):
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        shown = _as_in_schema(tool_args, definition)

        async def body(**final: Any) -> DetailedResult:
            arguments = tool_args
            if final != shown:
                arguments = tool.args_validator.validate_json(json.encode(final), context=ctx.validation_context)
            context = ctx if run.is_approved == ctx.tool_call_approved else replace(ctx, tool_call_approved=True)
            try:
                return _recordable(await self.wrapped.call_tool(name, arguments, context, tool), tool)
            except (ModelRetry, ToolFailed) as error:
                return DetailedResult(error.message, {"retry": isinstance(error, ModelRetry)}, failed=True)
            except ApprovalRequired:
                return DetailedResult("it asks for approval first", {"approval": True}, failed=True)
            except CallDeferred as deferred:
                if deferred.kind != "question":
                    run.refuse(f"the agent calls {external(name)}")
                question = (deferred.metadata or {}).get("question") or final.get("question") or f"{name}: {final}"
                return DetailedResult("It asks the user.", {"question": str(question)})

        return await _result(run, await run.call(name, shown, function=body, needs_approval=ctx.tool_call_approved))


def _as_in_schema(arguments: Json, definition: ToolDefinition) -> Json:
    """Return validated arguments as JSON. A tool whose only parameter is a class has that class's fields."""
    shown = {name: plain(value, exclude_unset=True) for name, value in arguments.items()}
    if len(shown) == 1 and shown.keys().isdisjoint(definition.parameters_json_schema.get("properties", shown)):
        (only,) = shown.values()
        return only if isinstance(only, dict) else shown
    return shown


def _recordable(returned: Any, tool: ToolsetTool[Any]) -> DetailedResult:
    more = None
    if isinstance(returned, ToolReturn):
        if returned.tools or not isinstance(returned.content, str | None):
            _run().refuse(f"the tool {tool.tool_def.name} returns tools, or content that is no text")
        returned, more = returned.return_value, {"content": returned.content, "metadata": plain(returned.metadata)}
    items = returned if isinstance(returned, list) else [returned]
    if any(map(is_multi_modal_content, items)):
        _run().refuse(f"the tool {tool.tool_def.name} returns an image or another medium; return a remit.File")
    while source := getattr(tool, "source_tool", None):
        tool = source
    value = returned if any(isinstance(each, File) for each in items) else plain(returned)
    # Any other toolset may be a server's, as with MCP.
    return DetailedResult(value, more and {"more": more}, untrusted=not isinstance(tool.toolset, FunctionToolset))


async def _result(run: Run, outcome: CallOutcome) -> Any:
    """Return or raise what the framework would have had from the tool itself."""
    extra = outcome.extra or {}
    if extra.get("approval"):
        raise ApprovalRequired
    if not outcome.ok:
        raise ModelRetry(outcome.text) if extra.get("retry") else ToolFailed(outcome.text)
    if "question" in extra:
        return await run.ask(extra["question"])
    value = outcome.text if outcome.note or outcome.outcome != "ok" else outcome.value
    return ToolReturn(value, **extra["more"]) if "more" in extra else value
