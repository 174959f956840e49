"""Ollama's own protocol, which unlike its /v1 can be told not to cut a prompt."""

import json
import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, convert

from ...base.json import Json
from ...events.values import Message, Prompt, Reply, Usage
from ..failures import ATTACHMENT_REFUSED, Failure, bad_reply, error_in_stream, overflow
from ..history import arguments_object, function_tools, instructions, rendered
from ..media import IMAGES
from ..model import TextSink
from ..reply_builder import Count, ReplyBuilder, extend
from ..settings import LEAST_OUTPUT_TOKENS, ModelSettings
from ..usage import estimate_usage
from .attachments import AFTER_RESULTS, base64_of, with_files_after_results
from .base import Workaround
from .optional_tools import NO_TOOL_SUPPORT, schema_or_tools

SMALLEST_DEFAULT_WINDOW = 4096
_THINK_LEVELS = {"minimal": "low", "xhigh": "high", "max": "high"}


class OllamaDialect:
    """Writes requests for Ollama's `/api/chat`."""

    kind = "ollama"

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.root = re.sub(r"/(v1|api(/chat)?)$", "", settings.url)
        self.url = f"{self.root}/api/chat"
        self.headers: dict[str, str] = {}
        self.workaround_patterns: Mapping[Workaround, str] = {
            "no_ask": NO_TOOL_SUPPORT,
            "think_without_level": "think value",
            "no_schema": "format",
        }

    def request(self, prompt: Prompt, workarounds: set[Workaround]) -> Json:
        settings = self._settings
        if "no_schema" not in workarounds:
            prompt = schema_or_tools(prompt)
        messages = [{"role": "system", "content": system}] if (system := instructions(prompt)) else []
        # The protocol has no place for a PDF, and a server may turn out to be Ollama only after the first request.
        if any(each.media_type not in IMAGES for message in prompt.messages for each in message.attachments):
            raise Failure(ATTACHMENT_REFUSED, "refused the request", "Ollama takes no PDFs")
        made = rendered(prompt, self.kind, _with_images, "ollama")
        messages += with_files_after_results(made, lambda images: _user_message(images, AFTER_RESULTS))
        options = {
            "num_predict": prompt.output_tokens_within(settings.max_output_tokens),
            "num_ctx": settings.context_window,
            "temperature": settings.temperature,
        }
        body: Json = {
            "model": settings.model,
            "messages": messages,
            "stream": True,
            "truncate": False,
            "shift": False,
            "options": {key: value for key, value in options.items() if value is not None},
        }
        if effort := settings.reasoning_effort:
            has_level = effort != "none" and "think_without_level" not in workarounds
            body["think"] = _THINK_LEVELS.get(effort, effort) if has_level else effort != "none"
        # A format constrains every token, which leaves the model no way to call a tool.
        if prompt.tools:
            body["tools"] = function_tools(prompt)
        elif prompt.output_schema and "no_schema" not in workarounds:
            body["format"] = prompt.output_schema
        return body

    def reply_builder(self, on_text: TextSink) -> ReplyBuilder:
        return OllamaReplyBuilder(on_text, min(self._settings.max_output_tokens, LEAST_OUTPUT_TOKENS))


def _with_images(message: Message) -> tuple[Json, list[Json]]:
    images = [{"name": each.name, "data": base64_of(each)} for each in message.attachments]
    if images and message.role == "user":
        return _user_message(images, message.text), []
    return _message(message), images


def _user_message(images: list[Json], text: str) -> Json:
    names = ", ".join(repr(each["name"]) for each in images)
    return {"role": "user", "content": f"Images: {names}\n\n{text}", "images": [each["data"] for each in images]}


def _message(message: Message) -> Json:
    sent: Json = {**(message.extra or {}), "role": message.role, "content": message.text}
    if message.role == "tool":
        sent |= {"tool_name": message.tool, "tool_call_id": message.call_id}
    if message.calls:
        sent["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": arguments_object(call)}}
            for call in message.calls
        ]
    return sent


class _Function(Struct):
    name: str = ""
    arguments: Any = None


class _Call(Struct):
    function: _Function
    id: str = ""


class _Message(Struct):
    content: str = ""
    thinking: str = ""
    tool_calls: list[_Call] | None = None


class _Line(Struct):
    model: str = ""
    message: _Message | None = None
    done: bool = False
    done_reason: str = ""
    prompt_eval_count: Count = None
    eval_count: Count = None
    error: Any = None


class OllamaReplyBuilder(ReplyBuilder):
    """Reads Ollama's JSON lines, and notices a full window or a tool call that Ollama dropped."""

    def __init__(self, on_text: TextSink, max_output_tokens: int) -> None:
        super().__init__(on_text)
        self._max_output_tokens = max_output_tokens

    def take(self, document: Any) -> None:
        line = convert(document, _Line)
        if line.error:
            raise error_in_stream(line.error)
        self.response_model = line.model or self.response_model
        message = line.message or _Message()
        self.add_text(message.content)
        if message.thinking:
            extend(self.extra, "thinking", message.thinking)
        for made in message.tool_calls or ():
            call = self.begin_call()
            call.id, call.name = made.id, made.function.name
            call.arguments.append(json.dumps(made.function.arguments or {}, ensure_ascii=False))
        if line.done:
            if line.done_reason not in ("stop", "length"):
                raise bad_reply("stopped for an unexpected reason", line.done_reason)
            self.finish = line.done_reason
            self.usage = Usage(line.prompt_eval_count or 0, line.eval_count or 0)
            if self.finish == "length" and 0 < self.usage.output_tokens < self._max_output_tokens:
                raise overflow("the window filled up during the reply")
            # Ollama swallows a tool call that it cannot parse, or that names a tool that was not offered.
            if self.finish == "stop" and self.usage.output_tokens > 2 and self.is_empty:
                raise bad_reply("wrote a tool call that Ollama could not read")


def check_not_cut(prompt: Prompt, usage: Usage, window: int | None) -> None:
    """Raise a context overflow if Ollama may have cut the prompt.

    This is for an Ollama of which only /v1 can be reached, which drops what does not fit and does not say so. Its count
    of tokens read shows a large loss only, so a prompt that may exceed the window is refused too.
    """
    read = usage.input_tokens
    words = len(prompt.system.split()) + sum(len(message.text.split()) for message in prompt.messages)
    fills_a_window = read >= SMALLEST_DEFAULT_WINDOW // 2 and read.bit_count() == 1
    if 0 < read < words or fills_a_window:
        raise overflow(f"Ollama read only {read} tokens of it")
    window = window or max(SMALLEST_DEFAULT_WINDOW, 1 << read.bit_length())
    if estimate_usage(prompt, Reply()).input_tokens > window:
        raise overflow(f"Ollama may have cut it to {window} tokens; set 'context_window' if its window is larger")
