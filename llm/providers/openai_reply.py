"""Replies in the chat completions protocol, streamed or whole."""

import json
from typing import Any

from msgspec import Struct, convert

from ...base.json import Json
from ...events.values import Reply, Usage
from ..failures import bad_reply, error_in_stream
from ..history import CallIds
from ..model import Finish, TextSink
from ..reply_builder import Count, PartialCall, ReplyBuilder, check_room, extend

_FINISHES: dict[str, Finish] = {
    "stop": "stop",
    "eos": "stop",
    "eos_token": "stop",
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_calls": "tool_calls",
    "function_call": "tool_calls",
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "refusal",
}


class _Function(Struct):
    name: str | None = None
    arguments: str | Json | None = None


class _Fragment(Struct):
    id: str | None = None
    index: float | None = None
    type: str | None = None
    function: _Function | None = None


class _Part(Struct):
    text: str = ""


class _Delta(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[Json] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Json] | None = None
    extra_content: Json | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None
    error: Any = None


class _PromptDetails(Struct):
    cached_tokens: Count = None
    cache_write_tokens: Count = None


class _Usage(Struct):
    prompt_tokens: Count = None
    completion_tokens: Count = None
    total_tokens: Count = None
    prompt_tokens_details: _PromptDetails | None = None
    prompt_cache_hit_tokens: Count = None
    cached_tokens: Count = None


class _Groq(Struct):
    usage: _Usage | None = None
    error: Any = None


class _Chunk(Struct):
    id: str | None = None
    model: str | None = None
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    x_groq: _Groq | None = None
    error: Any = None


class ChatReplyBuilder(ReplyBuilder):
    """Reads a chat completions reply, tolerating the many ways in which servers split tool calls."""

    def __init__(self, on_text: TextSink) -> None:
        super().__init__(on_text)
        self._refused = False
        self._by_index: dict[float | None, PartialCall] = {}
        self._by_id: dict[tuple[str, float | None], PartialCall] = {}

    def take(self, document: Any) -> None:
        chunk = convert(document[0] if isinstance(document, list) and document else document, _Chunk)
        groq = chunk.x_groq or _Groq()
        choice = chunk.choices[0] if chunk.choices else _Choice()
        if error := chunk.error or groq.error or choice.error:
            raise error_in_stream(error)
        self.response_id = chunk.id or self.response_id
        self.response_model = chunk.model or self.response_model
        if usage := chunk.usage or groq.usage:
            self.usage = _usage(usage)
        if delta := choice.delta or choice.message:
            self._take_delta(delta, whole=choice.delta is None)
        # A whole message cannot have been interrupted, so it needs no finish reason.
        if reason := choice.finish_reason or ("stop" if choice.message and not choice.delta else None):
            # Gemini adds the filter's name after a colon.
            finish = _FINISHES.get(reason.partition(":")[0].lower())
            if finish is None:
                raise bad_reply("stopped for an unexpected reason", reason)
            self.finish = "refusal" if self._refused else finish

    def build(self, kind: str, ids: CallIds) -> tuple[Reply, Finish]:
        # A signature that came outside any call is checked on the first one.
        if self.calls and not self.calls[0].extra and "extra_content" in self.extra:
            self.calls[0].extra["extra_content"] = self.extra.pop("extra_content")
        return super().build(kind, ids)

    def _take_delta(self, delta: _Delta, whole: bool) -> None:
        content = "".join(part.text for part in delta.content) if isinstance(delta.content, list) else delta.content
        self.add_text((content or "") + (delta.refusal or ""))
        self._refused |= bool(delta.refusal)
        for key, text in (("reasoning", delta.reasoning), ("reasoning_content", delta.reasoning_content)):
            if text:
                extend(self.extra, key, text)
        if delta.reasoning_content == "":
            self.extra.setdefault("reasoning_content", "")  # DeepSeek wants it back even so.
        for detail in delta.reasoning_details or ():
            self._take_reasoning(detail)
        if delta.extra_content:
            self.extra["extra_content"] = delta.extra_content
        for fields in delta.tool_calls or ():
            self._take_fragment(fields, whole)

    def _take_reasoning(self, detail: Json) -> None:
        """OpenRouter streams a block of reasoning in pieces, and wants it back whole."""
        details = self.extra.setdefault("reasoning_details", [])
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(detail.get("type")))
        if key and details and all(details[-1].get(same) == detail.get(same) for same in ("type", "index")):
            extend(details[-1], key, convert(detail.get(key) or "", str))
            details[-1].update((name, value) for name, value in detail.items() if value and name != key)
        else:
            check_room(details)
            details.append(detail)

    def _take_fragment(self, fields: Json, whole: bool) -> None:
        fragment = convert(fields, _Fragment)
        function = fragment.function or _Function()
        name, arguments = function.name or "", function.arguments
        if isinstance(arguments, dict):
            arguments = json.dumps(arguments, ensure_ascii=False)
        call = None if whole else self._continued(fragment, name, arguments or "")
        call = call or self.begin_call()
        call.id = call.id or fragment.id or ""
        call.name = call.name or name
        if arguments:
            call.arguments.append(arguments)
        call.extra.update(
            (key, value) for key, value in fields.items() if value and key not in _Fragment.__struct_fields__
        )
        for index in (fragment.index, None):
            self._by_index[index] = self._by_id[call.id, index] = call

    def _continued(self, fragment: _Fragment, name: str, arguments: str) -> PartialCall | None:
        """The call that a fragment adds to. Neither index nor id can be trusted to be present, or distinct."""
        known = self._by_id.get((fragment.id, fragment.index)) if fragment.id else None
        call = known or self._by_index.get(fragment.index)
        if call is None and self.calls and not (self.calls[-1].name or self.calls[-1].id):
            call = self.calls[-1]  # It holds a signature that came ahead of its call.
        if call is None or (fragment.id and call.id and fragment.id != call.id):
            return None
        if name and call.name:
            closed = bool(call.arguments) and call.arguments[-1].rstrip().endswith("}")
            if name != call.name or (closed and arguments.startswith("{")):
                return None
        return call


def _usage(usage: _Usage) -> Usage:
    sent = usage.prompt_tokens or 0
    # Gemini counts thinking in the total only.
    written = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - sent if sent else 0)
    details = usage.prompt_tokens_details or _PromptDetails()
    # DeepSeek and Together each have a field of their own.
    cached = details.cached_tokens or usage.prompt_cache_hit_tokens or usage.cached_tokens or 0
    return Usage(sent, written, cached, cache_write_tokens=details.cache_write_tokens or 0)
