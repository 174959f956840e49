"""Turns the messages that code sends to a model into what is recorded of them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import json
from msgspec.structs import replace

from ...base.json import Json
from ...events.values import Message, ToolSpec, estimate_tokens
from ...events.written import PromptPart, WrittenPrompt, key_of_message

_FRAMING = 8
_THREADS = 16
_DISTINCT_CHARS = 32
"""A shorter text of the code's own may equal a result by chance."""


@dataclass(eq=False)
class Draft:
    """A prompt as the code gave it and as it is recorded."""

    messages: list[Message]
    prompt: WrittenPrompt
    message_tokens: int

    @property
    def digest(self) -> str:
        return self.prompt.digest


class PromptWriter:
    """Knows all that one run was handed, and so which of its messages are on record already."""

    def __init__(self, opening: Message, history: Sequence[Message]) -> None:
        self._known = {(key := key_of_message(each)): (f"history {key}", each) for each in history}
        self._opening = opening
        self._results: dict[str, tuple[str, int]] = {}
        self._threads: dict[int, Draft] = {}
        """By step, the latest prompts that no other has continued."""

    def replied(self, step: int, draft: Draft, reply: Message, output_tokens: int) -> None:
        self._known[key_of_message(reply)] = f"reply {step}", reply
        self._threads.pop(draft.prompt.follows, None)
        self._threads[step] = draft
        if len(self._threads) > _THREADS:
            del self._threads[next(iter(self._threads))]
        if reply.extra or any(call.extra for call in reply.calls):
            draft.message_tokens += output_tokens  # Its reasoning is sent back, and counted as input.

    def finished(self, call: str, text: str, attached_tokens: int) -> None:
        self._results[text] = f"result {call}", attached_tokens

    def draft(self, messages: list[Message], system: str, tools: tuple[ToolSpec, ...], schema: Json | None) -> Draft:
        """Raises ValueError for an attachment that is not on record."""
        begun = (each for each in self._threads.items() if messages[: len(each[1].messages)] == each[1].messages)
        follows, before = max(begun, key=lambda each: len(each[1].messages), default=(0, None))
        start, digest, tokens = (len(before.messages), before.digest, before.message_tokens) if before else (0, "", 0)
        parts: list[PromptPart] = []
        for message in messages[start:]:
            part, identity, size = self._part(message)
            parts.append(part)
            digest = hashlib.sha256(f"{digest} {identity}".encode()).hexdigest()[:32] if identity else digest
            tokens += size
        fixed = estimate_tokens(system) + len(json.encode((tools, schema))) // 3
        prompt = WrittenPrompt(follows, tuple(parts), system, tools, schema, tokens + fixed, digest)
        return Draft(messages, prompt, tokens)

    def _part(self, message: Message) -> tuple[PromptPart, str, int]:
        """Return a message's part, what counts of it when runs are compared, and its tokens."""
        if (message.role, message.text) == ("user", self._opening.text):
            return PromptPart("opening"), "opening", _tokens(self._opening)
        if known := self._known.get(key := key_of_message(message)):
            return PromptPart(known[0]), "" if known[0].startswith("history") else key, _tokens(known[1])
        if message.attachments:
            raise ValueError(f"the attachment {message.attachments[0].name!r} is none of the mission's files")
        may_be_result = message.role == "tool" or (message.role == "user" and len(message.text) >= _DISTINCT_CHARS)
        if may_be_result and (result := self._results.get(message.text)):
            part = PromptPart(result[0], replace(message, text=""))
            return part, f"result {message.call_id}", _tokens(message) + result[1]
        return PromptPart(message=message), key, _tokens(message)


def _tokens(message: Message) -> int:
    calls = sum(estimate_tokens(call.name + call.arguments) + _FRAMING for call in message.calls)
    return estimate_tokens(message.text) + _FRAMING + calls + sum(each.tokens for each in message.attachments)
