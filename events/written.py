"""A prompt that an agent's own code wrote, as it is recorded: only what is new in it.

What the journal holds elsewhere is named and not copied, so that it leaves the prompt too when it is erased.
"""

import hashlib
from typing import Any

from msgspec import MsgspecError, json

from ..base.json import Json
from .values import Message, ToolSpec, Value


class PromptPart(Value):
    """One message of a written prompt: the code's own, or one that is on record."""

    source: str = ""
    """`opening`, `history KEY`, `reply STEP` or `result CALL`. Empty where `message` is all of it."""
    message: Message | None = None
    """For a result, the message without its text."""


class WrittenPrompt(Value):
    """The messages, system text and tools of one model request."""

    follows: int = 0
    """The step with all of whose messages this one begins."""
    parts: tuple[PromptPart, ...] = ()
    system: str | None = None
    """None, here and in `tools`, stands for those of the task's last prompt."""
    tools: tuple[ToolSpec, ...] | None = None
    output_schema: Json | None = None
    tokens: int = 0
    """An estimate of the whole prompt."""
    digest: str = ""
    """Of its messages, by which a later run of the code is matched. It leaves out all that can be erased."""


def key_of_message(message: Message) -> str:
    """Identify a message by what a framework keeps of it."""
    calls = [(call.id, call.name, canonical(call.arguments)) for call in message.calls]
    return hashlib.sha256(json.encode((message.role, message.text, calls, message.call_id))).hexdigest()[:32]


def canonical(arguments: str) -> str:
    """Return arguments in one spelling. Text that is no JSON stays as it is."""
    try:
        value: Any = json.decode(arguments or "{}")
        return json.encode(value, order="sorted").decode()
    except (MsgspecError, RecursionError):
        return arguments
