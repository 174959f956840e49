"""Turns what a tool returns into a record, and a record into what the SDK would have had from the tool."""

import base64
import mimetypes
import zlib
from contextlib import suppress
from typing import Any, get_type_hints

from agents import FunctionTool, ItemHelpers
from agents.tool_context import ToolContext
from pydantic import TypeAdapter

from ....file import File
from ...run import CallOutcome, DetailedResult, Run

_ANY = TypeAdapter[Any](Any)


def plain(value: Any) -> Any:
    return _ANY.dump_python(value, mode="json", by_alias=True, fallback=str)


def rendered(context: ToolContext[Any], output: Any) -> Any:
    """Return an output as the SDK sends it to a model: a text, or a list of parts."""
    assert context.tool_call is not None
    return ItemHelpers.tool_call_output_item(context.tool_call, output)["output"]


def recordable(run: Run, tool: FunctionTool, context: ToolContext[Any], output: Any) -> DetailedResult:
    untrusted, sent = tool._mcp_tool_binding is not None, rendered(context, output)
    if not isinstance(sent, str):
        parts = [_part(run, tool, part) for part in sent]
        is_text = all(isinstance(part, str) for part in parts)
        return DetailedResult("\n\n".join(map(str, parts)) if is_text else parts, untrusted=untrusted)
    if _is_data(output):
        return DetailedResult(output, untrusted=untrusted)
    if tool.output_json_schema is not None:
        return DetailedResult(plain(output), untrusted=untrusted)
    # The model gets only `str()` of any other object, which may leave out fields on purpose.
    extra = None
    if _is_looked_at(tool, context):
        with suppress(Exception):
            extra = {"object": _returns(tool).dump_json(output, by_alias=True).decode(), "text": _checksum(sent)}
    return DetailedResult(sent, extra, untrusted=untrusted)


def restored(tool: FunctionTool, outcome: CallOutcome) -> Any:
    """Return the output of a call that took effect. An object comes back unless a guardrail changed its text."""
    extra = outcome.extra or {}
    if "object" in extra and extra["text"] == _checksum(outcome.text.removeprefix(outcome.note)):
        with suppress(Exception):
            return _returns(tool).validate_json(extra["object"])
    return outcome.value if outcome.outcome == "ok" else outcome.text


def _is_data(value: Any) -> bool:
    if type(value) is dict:
        return all(isinstance(key, str) and _is_data(each) for key, each in value.items())
    if type(value) in (list, tuple):
        return all(map(_is_data, value))
    return value is None or type(value) in (str, int, float, bool, File)


def _is_looked_at(tool: FunctionTool, context: ToolContext[Any]) -> bool:
    """Whether the agent's own code gets the tool's output."""
    agent: Any = context.agent
    is_checked = tool.tool_output_guardrails or tool.custom_data_extractor
    return bool(is_checked or agent.hooks or agent.tool_use_behavior != "run_llm_again")


def _returns(tool: FunctionTool) -> TypeAdapter[Any]:
    agent = tool._agent_instance
    return TypeAdapter(agent.output_type if agent else get_type_hints(tool.__wrapped__)["return"])


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _part(run: Run, tool: FunctionTool, part: Any) -> str | File:
    if "text" in part:
        return part["text"]
    data = part.get("image_url") or part.get("file_data") or ""
    if not data or (part.get("image_url") and not data.startswith("data:")):
        run.refuse(f"the tool {tool.name} returns a file by its URL or id, for the provider to fetch; return its data")
    head, _, encoded = data.rpartition(",")
    kind, content = head.removeprefix("data:").partition(";")[0], base64.b64decode(encoded)
    name = f"{tool.name}-{zlib.crc32(content):08x}{mimetypes.guess_extension(kind) or ''}"
    return File(part.get("filename") or name, content, kind)
