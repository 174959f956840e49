"""Anthropic's Messages protocol."""

import json
import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, convert

from ...base.json import Json
from ...events.values import Attachment, Message, Prompt, Reply, Usage
from ..failures import bad_reply, error_in_stream, overflow
from ..history import CallIds, arguments_object, instructions, rendered
from ..media import PDF
from ..model import Finish, TextSink
from ..reply_builder import Count, PartialCall, ReplyBuilder, check_room, extend
from ..settings import ModelSettings
from .anthropic_prefix import THINKING, Prefix, binding_of, mark_for_cache
from .attachments import base64_of, labeled, text_parts
from .base import Workaround
from .optional_tools import NO_TOOL_CHOICE

API_VERSION = "2026-10-21"
_THINKS_BY_BUDGET = re.compile(r"claude-(3|(opus|sonnet|haiku)-4(-[015]\b|[-@]20|$))")
_ALWAYS_THINKS = re.compile(r"claude-(fable|mythos|opus-5-[56]|sonnet-5-6)")
_LACKS_XHIGH = re.compile(r"claude-(opus|sonnet)-4-6")
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 32_768, "max": 32_768}
_FINISHES: dict[str, Finish] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "refusal": "refusal",
}


class AnthropicDialect:
    """Writes requests for Anthropic's `/v1/messages`."""

    kind = "anthropic"

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.url = f"{settings.url.removesuffix('/v1')}/v1/messages"
        self.headers = {"anthropic-version": API_VERSION}
        # Signed thinking can be void for causes that no request shows, such as another account's key.
        self.workaround_patterns: Mapping[Workaround, str] = {
            "no_tool_choice": NO_TOOL_CHOICE,
            "no_thinking": "thinking",
            "no_schema": "output_config|schema",
        }

    def request(self, prompt: Prompt, workarounds: set[Workaround]) -> Json:
        settings = self._settings
        body: Json = {
            "model": settings.model,
            "max_tokens": prompt.output_tokens_within(settings.max_output_tokens),
            "stream": True,
        }
        body |= _reasoning(settings, body["max_tokens"])
        if system := instructions(prompt):
            body["system"] = [{"type": "text", "text": system}]
        if prompt.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in prompt.tools
            ]
            # A model that thinks cannot be made to call.
            thinks = body.get("thinking", {}).get("type", "disabled") != "disabled" or _ALWAYS_THINKS.search(
                settings.model
            )
            if prompt.must_call and not thinks and "no_tool_choice" not in workarounds:
                body["tool_choice"] = {"type": "any"}
        if prompt.output_schema and "no_schema" not in workarounds:
            body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": prompt.output_schema}
        messages = rendered(prompt, self.kind, lambda each: (each, labeled(each, "text", _file_block)), "messages")
        body["messages"] = _turns(messages, Prefix(body), "no_thinking" not in workarounds)
        mark_for_cache(body)
        return body

    def reply_builder(self, on_text: TextSink) -> ReplyBuilder:
        return AnthropicReplyBuilder(on_text)


def _reasoning(settings: ModelSettings, max_tokens: int) -> Json:
    """The fields that stand for `reasoning_effort`, which differ between generations of Claude."""
    effort, model = settings.reasoning_effort, settings.model
    if effort is None:
        return {}
    if effort == "none" and not _ALWAYS_THINKS.search(model):
        return {"thinking": {"type": "between_tools" if "claude-sonnet-5-5" in model else "disabled"}}
    if _THINKS_BY_BUDGET.search(model):
        if max_tokens <= _BUDGETS["minimal"]:  # No budget fits, as in the requests of `remit check`.
            return {}
        budget = max(min(_BUDGETS[effort], max_tokens * 3 // 4), _BUDGETS["minimal"])
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}
    nearest = {"none": "low", "minimal": "low", "xhigh": "max" if _LACKS_XHIGH.search(model) else "xhigh"}
    return {"thinking": {"type": "adaptive"}, "output_config": {"effort": nearest.get(effort, effort)}}


def _turns(messages: list[tuple[Message, list[Json]]], prefix: Prefix, thinking: bool) -> list[Json]:
    """The messages, each with the blocks of its files, as alternating turns, with the thinking that is still valid."""
    # What a request once left out stays out, or the thinking after it would be void too.
    first = max((n for n, (each, _) in enumerate(messages) if each.extra and each.extra.get("first")), default=0)
    turns: list[Json] = []
    for n, (message, files) in enumerate(messages):
        role = "assistant" if message.role == "assistant" else "user"
        written_after = message.extra and message.extra.get("prefix")
        is_valid = n >= first and (not written_after or written_after == prefix.digest)
        blocks = _blocks(message, files, thinking and is_valid)
        prefix.add(role, blocks)
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    return turns


def _file_block(attachment: Attachment) -> Json:
    source = {"type": "base64", "media_type": attachment.media_type, "data": base64_of(attachment)}
    return {"type": "document" if attachment.media_type == PDF else "image", "source": source}


def _blocks(message: Message, files: list[Json], thinking: bool) -> list[Json]:
    if message.role == "tool":
        # An error without content is refused.
        content = message.text or ("failed" if message.is_error else "")
        content = text_parts(content, "text") + files if files else content
        result = {"tool_use_id": message.call_id, "content": content, "is_error": message.is_error}
        return [{"type": "tool_result", **result}]
    own: dict[str, list[Json]] = {
        "text": text_parts(message.text, "text"),
        "tool_use": [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_object(call)}
            for call in message.calls
        ],
    }
    blocks: list[Json] = []
    for block in message.extra["layout"] if message.extra and thinking else ():
        if block["type"] in THINKING:
            blocks.append(block)
        elif own[block["type"]]:
            blocks.append(own[block["type"]].pop(0))
    return files + blocks + own["text"] + own["tool_use"]


class _Usage(Struct):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None


class _Block(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _Delta(Struct):
    text: str = ""
    partial_json: str = ""
    thinking: str = ""
    signature: str = ""
    stop_reason: str | None = None


class _Message(Struct):
    id: str = ""
    model: str = ""
    content: list[Json] = []
    stop_reason: str | None = None
    usage: _Usage | None = None


class _Event(Struct):
    type: str = ""
    index: int = 0
    message: _Message | None = None
    content_block: Json | None = None
    delta: _Delta | None = None
    usage: _Usage | None = None
    error: Any = None


class AnthropicReplyBuilder(ReplyBuilder):
    """Reads a Messages reply, streamed or whole, and keeps its thinking blocks to send back later."""

    def __init__(self, on_text: TextSink) -> None:
        super().__init__(on_text)
        # Thinking blocks in full, and the places of the others, whose content the reply already holds.
        self._layout: list[Json] = []
        self._open: dict[int, PartialCall | Json] = {}
        self._counts: dict[str, int] = dict.fromkeys(_Usage.__struct_fields__, 0)

    def take(self, document: Any) -> None:
        event = convert(document, _Event)
        if event.error:
            raise error_in_stream(event.error)
        if message := convert(document, _Message) if event.type == "message" else event.message:
            self.response_id, self.response_model = message.id, message.model
            for index, block in enumerate(message.content):
                self._begin(index, block)
            self._account(message.usage, message.stop_reason)
        elif event.type == "content_block_start" and event.content_block:
            self._begin(event.index, event.content_block)
        elif event.type == "content_block_delta" and event.delta:
            self._add(self._open.get(event.index), event.delta)
        elif event.type == "message_delta" and event.delta:
            self._account(event.usage, event.delta.stop_reason)

    def build(self, kind: str, ids: CallIds) -> tuple[Reply, Finish]:
        if any(block["type"] in THINKING for block in self._layout):
            self.extra["layout"] = self._layout
            self.extra |= binding_of(self.request) if self.request else {}
        return super().build(kind, ids)

    def _begin(self, index: int, fields: Json) -> None:
        block = convert(fields, _Block)
        check_room(self._layout)
        if block.type in THINKING:
            self._open[index] = fields
            self._layout.append(fields)
        elif block.type == "text":
            self.add_text(block.text)
            self._layout.append({"type": "text"})
        elif block.type == "tool_use":
            call = self._open[index] = self.begin_call()
            call.id, call.name = block.id, block.name
            if block.input:
                call.arguments.append(json.dumps(block.input, ensure_ascii=False))
            self._layout.append({"type": "tool_use"})

    def _add(self, block: PartialCall | Json | None, delta: _Delta) -> None:
        self.add_text(delta.text)
        if isinstance(block, PartialCall):
            block.arguments.append(delta.partial_json)
        elif block is not None:
            for key, text in (("thinking", delta.thinking), ("signature", delta.signature)):
                if text:
                    extend(block, key, text)

    def _account(self, usage: _Usage | None, reason: str | None) -> None:
        counts = self._counts
        for name in counts:
            counts[name] = getattr(usage, name, None) or counts[name]
        cached, written = counts["cache_read_input_tokens"], counts["cache_creation_input_tokens"]
        sent = counts["input_tokens"] + written + cached
        self.usage = Usage(sent, counts["output_tokens"], cached, cache_write_tokens=written)
        if reason == "model_context_window_exceeded":
            raise overflow("the window filled up during the reply")
        if reason:
            if reason not in _FINISHES:
                raise bad_reply("stopped for an unexpected reason", reason)
            self.finish = _FINISHES[reason]
