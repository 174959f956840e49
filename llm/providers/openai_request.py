"""Requests in the chat completions protocol, with each preset's quirks."""

from collections.abc import Mapping

from ...base.json import Json
from ...events.values import Message, Prompt
from ..history import arguments_object, function_tools, instructions, rendered
from ..model import TextSink
from ..reply_builder import ReplyBuilder
from ..settings import PRESETS, ModelSettings
from .base import Workaround
from .openai_reply import ChatReplyBuilder

# Gemini refuses unsigned calls in a history, and takes this in place of a signature for another model's.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
_WORKAROUND_PATTERNS: Mapping[Workaround, str] = {
    "no_reasoning": "tools.*reasoning|reasoning.*tools",
    "responses": "reasoning_effort|v1/responses",
    "max_completion_tokens": "max_completion_tokens",
    "no_stream_options": "stream_options",
    "no_schema": "response_format|schema",
    "no_thinking": "reasoning|extra_content",
}


class ChatDialect:
    """Writes requests for `/chat/completions`, the protocol of every provider that has none of its own here."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.kind: str = settings.provider
        if settings.provider == "openai":
            self.kind = next((name for name, each in PRESETS.items() if each.base_url == settings.url), "compatible")
        self.url = f"{settings.url}/chat/completions"
        self.headers: dict[str, str] = {}
        self.workaround_patterns = _WORKAROUND_PATTERNS

    def request(self, prompt: Prompt, workarounds: set[Workaround]) -> Json:
        settings = self._settings
        messages = [{"role": "system", "content": system}] if (system := instructions(prompt)) else []
        thinking = "no_thinking" not in workarounds
        messages += rendered(prompt, self.kind, lambda each: self._message(each, thinking), f"chat {thinking}")
        # Some servers ignore the newer name without a word, so it goes only where it is needed.
        newer = self.kind == "openai" or "max_completion_tokens" in workarounds
        body: Json = {"model": settings.model, "messages": messages, "stream": True}
        body["max_completion_tokens" if newer else "max_tokens"] = prompt.output_tokens_within(
            settings.max_output_tokens
        )
        if "no_stream_options" not in workarounds:
            body["stream_options"] = {"include_usage": True}
        if settings.temperature is not None:
            body["temperature"] = settings.temperature
        if prompt.tools:
            body["tools"] = function_tools(prompt)
            if "no_reasoning" in workarounds:
                body["reasoning_effort"] = "none"
        # Elsewhere a response schema constrains every token, which leaves the model no way to call a tool.
        if prompt.output_schema and "no_schema" not in workarounds and (self.kind == "openai" or not prompt.tools):
            schema = {"name": "result", "schema": prompt.output_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if self.kind == "together":
            body["context_length_exceeded_behavior"] = "error"
        if self.kind == "openrouter":
            body["transforms"] = []  # Its default cuts the middle out of a prompt for a small window.
        return body

    def reply_builder(self, on_text: TextSink) -> ReplyBuilder:
        return ChatReplyBuilder(on_text)

    def _message(self, message: Message, thinking: bool) -> Json:
        if message.role == "tool":
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        sent: Json = {
            **(message.extra if message.extra and thinking else {}),
            "role": message.role,
            "content": message.text,
        }
        if message.calls:
            sent["content"] = message.text or None
            sent["tool_calls"] = [
                {
                    **(call.extra or (_UNSIGNED if self.kind == "gemini" and number == 0 else {})),
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": bytes(arguments_object(call)).decode()},
                }
                for number, call in enumerate(message.calls)
            ]
        return sent
