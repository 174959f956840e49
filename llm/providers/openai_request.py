"""Requests in the chat completions protocol, with each preset's quirks."""

from collections.abc import Mapping

from ...base.json import Json
from ...events.values import Attachment, Message, Prompt
from ..history import arguments_object, function_tools, instructions, rendered
from ..media import PDF
from ..model import TextSink
from ..reply_builder import ReplyBuilder
from ..schemas import is_strict
from ..settings import PRESETS, ModelSettings
from .attachments import AFTER_RESULTS, data_url, labeled, pdf_name, text_parts, with_files_after_results
from .base import Workaround
from .openai_common import NO_COMPRESSION, api_url, cache_key, is_openai_model, system_content, with_cache_control
from .openai_reply import ChatReplyBuilder
from .optional_tools import NO_TOOL_CHOICE, NO_TOOL_SUPPORT, schema_or_tools

# Gemini refuses unsigned calls in a history, and takes this in place of a signature for another model's.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
_WORKAROUND_PATTERNS: Mapping[Workaround, str] = {
    "responses": "tools with reasoning|v1/responses",
    "max_completion_tokens": "max_completion_tokens",
    "no_stream_options": "stream_options",
    "no_temperature": "unsupported.{0,20}temperature",
    "no_cache_hints": "prompt_cache|cache_control",
    "no_tool_choice": NO_TOOL_CHOICE,
    "empty_reasoning": "missing .?reasoning_content|reasoning_content.{0,60}(must be passed|is missing)",
    "no_ask": NO_TOOL_SUPPORT,
    "schema_or_tools": "function calling with a response mime type",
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
        if settings.provider == "vertex" and "gemini" in settings.model:
            self.kind = "gemini"
        self.url = f"{api_url(settings)}/chat/completions"
        self.headers: dict[str, str] = {}
        self.workaround_patterns = _WORKAROUND_PATTERNS

    def request(self, prompt: Prompt, workarounds: set[Workaround]) -> Json:
        settings = self._settings
        # On other servers a response schema constrains every token, which leaves the model no way to call a tool.
        takes_both = (is_openai_model(settings) or self.kind == "gemini") and "schema_or_tools" not in workarounds
        if not takes_both and "no_schema" not in workarounds:
            prompt = schema_or_tools(prompt)
        messages = self._messages(prompt, workarounds)
        # Some servers ignore the newer name without a word, so it goes only where it is needed.
        newer = is_openai_model(settings) or "max_completion_tokens" in workarounds
        body: Json = {"model": settings.model, "messages": messages, "stream": True}
        body["max_completion_tokens" if newer else "max_tokens"] = prompt.output_tokens_within(
            settings.max_output_tokens
        )
        if "no_stream_options" not in workarounds:
            body["stream_options"] = {"include_usage": True}
        if settings.temperature is not None and "no_temperature" not in workarounds:
            body["temperature"] = settings.temperature
        if (effort := settings.reasoning_effort) and self.kind == "openrouter":
            body["reasoning"] = {"effort": effort}
        elif effort:
            body["reasoning_effort"] = effort
        if (is_openai_model(settings) or self.kind == "openrouter") and "no_cache_hints" not in workarounds:
            body["prompt_cache_key"] = cache_key(prompt)
        if prompt.tools:
            body["tools"] = function_tools(prompt)
            if prompt.must_call and "no_tool_choice" not in workarounds:
                body["tool_choice"] = "required"
        if prompt.output_schema and "no_schema" not in workarounds and (takes_both or not prompt.tools):
            schema: Json = {"name": "result", "schema": prompt.output_schema}
            if is_openai_model(settings):
                schema["strict"] = is_strict(prompt.output_schema)
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if self.kind == "together":
            body["context_length_exceeded_behavior"] = "error"
        if self.kind == "openrouter":
            body["plugins"] = [NO_COMPRESSION]
        return body

    def reply_builder(self, on_text: TextSink) -> ReplyBuilder:
        return ChatReplyBuilder(on_text)

    def _messages(self, prompt: Prompt, workarounds: set[Workaround]) -> list[Json]:
        thinking, hints = "no_thinking" not in workarounds, "no_cache_hints" not in workarounds
        made = rendered(prompt, self.kind, lambda each: self._with_files(each, thinking), f"chat {thinking}")
        messages = with_files_after_results(made, lambda files: _user_message(files, AFTER_RESULTS))
        if "empty_reasoning" in workarounds:
            # DeepSeek wants the field on every turn with calls, even one that another model wrote.
            messages = [{"reasoning_content": "", **each} if "tool_calls" in each else each for each in messages]
        if system := instructions(prompt):
            content = system_content(system, self._settings, "text") if hints else system
            messages = [{"role": "system", "content": content}, *messages]
        if hints and self.kind == "openrouter" and "anthropic/" in self._settings.model:
            return with_cache_control(messages)
        return messages

    def _with_files(self, message: Message, thinking: bool) -> tuple[Json, list[Json]]:
        files = labeled(message, "text", self._file_part)
        if files and message.role == "user":
            return _user_message(files, message.text), []
        return self._message(message, thinking), files

    def _file_part(self, attachment: Attachment) -> Json:
        # Gemini has no part for files, and takes a PDF as it takes an image.
        if attachment.media_type == PDF and self.kind != "gemini":
            return {"type": "file", "file": {"filename": pdf_name(attachment), "file_data": data_url(attachment)}}
        return {"type": "image_url", "image_url": {"url": data_url(attachment)}}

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


def _user_message(files: list[Json], text: str) -> Json:
    return {"role": "user", "content": files + text_parts(text, "text")}
