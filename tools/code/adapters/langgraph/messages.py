"""Converts between LangChain's messages and tools and Remit's."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call
from langchain_core.utils.function_calling import convert_to_openai_tool
from msgspec import MsgspecError, json

from .....events.values import Message, ToolCall, ToolSpec
from ....context import valid_unicode
from ....output import to_output
from ...run import Run

_REPEATED = ("tool_call", "tool_use", "reasoning", "thinking")
"""Blocks that say nothing that the message's calls and Remit's record of the reply do not."""


def hosted_name(tool: Any) -> str:
    """Return the name of a tool that its provider would run, and nothing for any other."""
    if not isinstance(tool, dict):
        return ""
    if tool.get("type") in ("function", "object") or ("type" not in tool and {"name", "title"} & {*tool}):
        return ""
    return str(tool.get("type") or next(iter(tool), "{}"))


def spec_of(tool: Any) -> ToolSpec:
    found = convert_to_openai_tool(tool)["function"]
    return ToolSpec(found["name"], found.get("description", ""), found.get("parameters") or {"type": "object"})


def text_of(message: BaseMessage, run: Run) -> str:
    """Refuses a block that is no text, which the model would otherwise miss without a word."""
    texts: list[str] = []
    for block in [message.content] if isinstance(message.content, str) else message.content:
        if isinstance(block, str) or block.get("type") == "text":
            texts.append(block if isinstance(block, str) else block["text"])
        elif block.get("type") not in _REPEATED:
            run.refuse(
                f"a {message.type} message holds a block of type {block.get('type')}; send it as a mission's file"
            )
    return to_output("\n".join(texts)).text


def to_remit(messages: Sequence[BaseMessage], run: Run) -> tuple[list[str], list[Message]]:
    """Return the system texts, and the other messages."""
    system: list[str] = []
    found: list[Message] = []
    names: dict[str, str] = {}
    for each in messages:
        text, role = text_of(each, run), getattr(each, "role", "")
        if isinstance(each, SystemMessage) or role in ("system", "developer"):
            system.append(text)
        elif isinstance(each, AIMessage):
            calls = [ToolCall(c["id"] or "", c["name"], to_output(c["args"]).text) for c in each.tool_calls]
            calls += [ToolCall(c["id"] or "", c["name"] or "", c["args"] or "") for c in each.invalid_tool_calls]
            names.update((call.id, call.name) for call in calls)
            found.append(Message("assistant", text, tuple(calls)))
        elif isinstance(each, ToolMessage):
            id, name = each.tool_call_id, names.get(each.tool_call_id, each.name or "")
            found.append(Message("tool", text, call_id=id, tool=name, is_error=each.status == "error"))
        else:
            found.append(Message("assistant" if role == "assistant" else "user", valid_unicode(text)))
    return system, found


def from_remit(message: Message) -> BaseMessage:
    if message.role == "user":
        return HumanMessage(message.text)
    if message.role == "tool":
        status = "error" if message.is_error else "success"
        return ToolMessage(message.text, tool_call_id=message.call_id, name=message.tool, status=status)
    return reply_of(message)


def reply_of(message: Message) -> AIMessage:
    reply = AIMessage(message.text)
    for call in message.calls:
        try:
            arguments = json.decode(call.arguments or "{}", type=dict[str, Any])
            reply.tool_calls.append(tool_call(name=call.name, args=arguments, id=call.id))
        except (MsgspecError, RecursionError):
            problem = "the arguments are no JSON object"
            reply.invalid_tool_calls.append(
                invalid_tool_call(name=call.name, args=call.arguments, id=call.id, error=problem)
            )
    return reply
