"""Makes a history acceptable to a provider, whichever models wrote it."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from ..base.json import Json
from ..events.transcript import Transcript
from ..events.values import Message, Prompt, ToolCall

T = TypeVar("T")

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


class CallIds:
    """Keeps the ids of tool calls unique, generating one in place of an empty or repeated id."""

    def __init__(self, used: Iterable[str] = ()) -> None:
        self._used = {"", *used}
        self._made = 0

    def unique(self, wanted: str) -> str:
        while wanted in self._used:
            self._made += 1
            wanted = f"call{self._made:05}"
        self._used.add(wanted)
        return wanted


class _Portable:
    """Rewrites messages one after another. Each depends only on those before it."""

    def __init__(self, kind: str, offered: frozenset[str]) -> None:
        self._kind, self._offered = kind, offered
        self._ids, self._waiting = CallIds(), dict[str, ToolCall]()

    def next(self, message: Message) -> Message:
        if message.role == "tool":
            call = self._waiting.get(message.call_id)
            return replace(message, call_id=call.id, tool=call.name) if call else message
        kind, offered = self._kind, self._offered
        self._waiting = {
            call.id: ToolCall(
                # Some self-hosted models read meaning into ids of their own making.
                self._ids.unique(call.id if kind == "compatible" or _PORTABLE_ID.fullmatch(call.id) else ""),
                call.name if call.name in offered else re.sub(r"[^A-Za-z0-9_-]", "_", call.name[:64]) or "unnamed",
                call.arguments,
                (call.extra or {}).get(kind),
            )
            for call in message.calls
        }
        return replace(message, calls=tuple(self._waiting.values()), extra=(message.extra or {}).get(kind))


def rendered(prompt: Prompt, kind: str, render: Callable[[Message], T], variant: str) -> list[T]:
    """What `render` makes of each message. `variant` names all else that its result depends on.

    The messages are given call ids unique throughout, legal tool names, and only the extras that `kind` made. Each
    depends only on those before it, so a growing history keeps its prefix and the provider's cache.

    Of a `Transcript`, only the messages that are new since its task's last prompt are rendered.
    """
    messages, offered = prompt.messages, frozenset(tool.name for tool in prompt.tools)
    made = messages.made if isinstance(messages, Transcript) else {}
    seen, rewriter, done = made.pop(name := (kind, variant, offered), None) or ((), None, [])
    if rewriter is None or messages[: len(seen)] != seen:
        seen, rewriter, done = (), _Portable(kind, offered), []
    done = done + [render(rewriter.next(message)) for message in messages[len(seen) :]]
    made[name] = messages[:], rewriter, done
    return done


def instructions(prompt: Prompt) -> str:
    """The system prompt, with the output schema added.

    A server may enforce an output schema without showing it to the model, or not take one at all.
    """
    schema = msgspec.json.encode(prompt.output_schema).decode()
    if not prompt.output_schema or schema in prompt.system or " this schema: {" in prompt.system:
        return prompt.system
    return f"{prompt.system}\n\nYour final answer must be only JSON that fits this schema: {schema}".lstrip()


def arguments_object(call: ToolCall) -> msgspec.Raw:
    """A call's arguments as a JSON object, wrapped in one if they are malformed.

    Servers refuse a history whose arguments are not an object, yet the model should see its mistake.
    """
    try:
        msgspec.json.decode(call.arguments, type=Json)
    except (msgspec.DecodeError, RecursionError):
        return msgspec.Raw(msgspec.json.encode({"invalid_arguments": call.arguments}))
    return msgspec.Raw(call.arguments)


def function_tools(prompt: Prompt) -> list[Json]:
    return [
        {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.parameters}}
        for t in prompt.tools
    ]
