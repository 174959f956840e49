"""Records what a LangChain tool returned, a `Command` too, and makes it again from the record.

The text of the call's own message is kept apart, so that guardrails see it. A message of the graph's state is recorded
by its position, since its id is new in each run.
"""

from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage, convert_to_messages
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Send

from ....file import File
from ...run import CallOutcome, DetailedResult, Run
from .messages import text_of

_serializer = JsonPlusSerializer(allowed_msgpack_modules=True)


def recorded(returned: Any, request: ToolCallRequest, run: Run) -> DetailedResult:
    call, own = request.tool_call, list[ToolMessage]()
    positions = {each.id: at for at, each in enumerate(_messages_in(request.state)) if each.id}

    def packed(value: Any) -> Any:
        if isinstance(value, dict) and value.get("role") == "tool" and value.get("tool_call_id") == call["id"]:
            value = convert_to_messages([value])[0]
        if isinstance(value, BaseMessage) and value.id in positions:
            at = positions[value.id]
            if isinstance(value, RemoveMessage):
                return ["remove", at]
            return ["state", at] if value == _messages_in(request.state)[at] else ["replace", at, stored(value)]
        if isinstance(value, ToolMessage) and value.tool_call_id == call["id"]:
            own.append(value)
            return ["own", packed(None if _files_in(value) else value.artifact)]
        if isinstance(value, Command):
            return ["command", *map(packed, (value.graph, value.update, value.resume, value.goto))]
        if isinstance(value, Send):
            return ["send", value.node, packed(value.arg)]
        if type(value) in (list, tuple):
            return [type(value).__name__, *map(packed, value)]
        if type(value) is dict:
            return ["dict", *([packed(key), packed(each)] for key, each in value.items())]
        return value if value is None or type(value) in (str, bool) else ["value", stored(value)]

    def stored(value: Any) -> list[str]:
        with suppress(TypeError, ValueError):
            kind, data = _serializer.dumps_typed(value)
            if type(_serializer.loads_typed((kind, data))) is type(value):
                return [kind, b64encode(data).decode()]
        what = f"the tool {call['name']} returned a {type(value).__name__}"
        return run.refuse(f"{what}, and no record can bring that back")

    shape = packed(returned)
    text = text_of(own[0], run) if own else ""
    failed, files = bool(own) and own[0].status == "error", _files_in(own[0]) if own else []
    value = {"result": text, "files": files} if files and not failed else text
    return DetailedResult(value, None if shape == ["own", None] else {"v": 1, "returned": shape}, failed)


def restored(outcome: CallOutcome, request: ToolCallRequest) -> Any:
    call, messages = request.tool_call, _messages_in(request.state)

    def unpacked(value: Any) -> Any:
        match value:
            case ["own", artifact]:
                about = {"name": call["name"], "status": "success" if outcome.ok else "error"}
                return ToolMessage(outcome.text, tool_call_id=call["id"], artifact=unpacked(artifact), **about)
            case ["state", int(at)]:
                return messages[at]
            case ["remove", int(at)]:
                return RemoveMessage(messages[at].id or "")
            case ["replace", int(at), message]:
                return unpacked(["value", message]).model_copy(update={"id": messages[at].id})
            case ["command", *parts]:
                graph, update, resume, goto = map(unpacked, parts)
                return Command(graph=graph, update=update, resume=resume, goto=goto)
            case ["send", node, argument]:
                return Send(node, unpacked(argument))
            case ["list" | "tuple" as kind, *items]:
                return (list if kind == "list" else tuple)(map(unpacked, items))
            case ["dict", *pairs]:
                return {unpacked(key): unpacked(each) for key, each in pairs}
            case ["value", [kind, data]]:
                return _serializer.loads_typed((kind, b64decode(data)))
            case _:
                return value

    return unpacked((outcome.extra or {}).get("returned", ["own", None]))


def _messages_in(state: Any) -> list[BaseMessage]:
    found = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
    return [each for each in found if isinstance(each, BaseMessage)] if isinstance(found, list) else []


def _files_in(message: ToolMessage) -> list[File]:
    given = message.artifact if isinstance(message.artifact, list) else [message.artifact]
    return given if all(isinstance(each, File) for each in given) else []
