"""Translates between the SDK's input items and Remit's messages, so that what is on record is recognized."""

import asyncio
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from .....events.values import Message, ToolCall
from ...run import Run

nesting: ContextVar[int] = ContextVar("nesting", default=1)
"""It is 1 within the runner of the table's own agent, and more within any other."""


class ItemTranscript:
    """What one run must remember of its calls. The SDK needs ids that never repeat, and a model's may."""

    def __init__(self) -> None:
        self._calls: dict[str, ToolCall] = {}
        self._results: dict[str, tuple[Any, Message]] = {}
        self.turns: dict[str, asyncio.Lock] = {}
        """By id, the lock of calls that must not run in parallel."""

    def new_id(self, call: ToolCall) -> str:
        """Return the id by which the SDK is to know a call."""
        id = call.id
        while not id or id in self._calls:
            id = f"{id}-{len(self._calls)}"
        self._calls[id] = call
        return id

    def call(self, id: str, name: str, arguments: str) -> ToolCall:
        """Return a call with the id that the model gave it."""
        return ToolCall(self._calls[id].id if id in self._calls else id, name, arguments)

    def stands_for(self, id: str, output: Any, message: Message) -> None:
        """Have the model sent `message` for this call, unless the agent has changed its `output` by then."""
        self._results[id] = output, message

    def items(self, messages: Iterable[Message]) -> list[Any]:
        items, ids = list[Any](), dict[str, str]()
        for message in messages:
            if message.role == "tool":
                id = ids.get(message.call_id, message.call_id)
                items.append({"type": "function_call_output", "call_id": id, "output": message.text})
            elif message.text or not message.calls:
                items.append({"role": message.role, "content": message.text})
            for call in message.calls:
                ids[call.id] = id = self.new_id(call)
                items.append({"type": "function_call", "call_id": id, "name": call.name, "arguments": call.arguments})
        return items

    def messages(self, items: Iterable[Any], system: list[str]) -> list[Message]:
        """Adds system messages to `system`. Raises ValueError for what is no text or call."""
        messages: list[Message] = []
        for item in items:
            match item.get("type", "message"):
                case "message" if item["role"] in ("system", "developer"):
                    system.append(_text(item["content"]))
                case "message":
                    messages.append(Message(item["role"], _text(item["content"])))
                case "function_call":
                    said = messages.pop() if messages and messages[-1].role == "assistant" else Message("assistant", "")
                    call = self.call(item["call_id"], item["name"], item["arguments"])
                    messages.append(replace(said, calls=(*said.calls, call)))
                case "function_call_output":
                    messages.append(self._result(item["call_id"], item["output"]))
                case other:
                    raise ValueError(f"a prompt holds an item of the type {other}")
        return messages

    def _result(self, id: str, output: Any) -> Message:
        if (known := self._results.get(id)) and known[0] == output:
            return known[1]
        call = self._calls.get(id) or ToolCall(id, "", "")
        return Message("tool", _text(output), call_id=call.id, tool=call.name)


_transcripts = WeakKeyDictionary[Run, ItemTranscript]()


def transcript_of(run: Run) -> ItemTranscript:
    return _transcripts.setdefault(run, ItemTranscript())


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    for part in content:
        if "text" not in part and "refusal" not in part:
            raise ValueError(f"a prompt holds an {part.get('type')}; pass files as the mission's")
    return "\n\n".join(part.get("text", part.get("refusal")) for part in content)
