"""OpenAI's Responses protocol, for the models that take no tools in chat completions."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, convert

from ...base.json import Json
from ...events.values import Message, Prompt, Usage
from ..failures import bad_reply, error_in_stream
from ..history import arguments_object, function_tools, instructions, portable
from ..model import Finish, TextSink
from ..reply_builder import Count, ReplyBuilder, check_room
from ..settings import ModelSettings
from .base import Workaround

_FINISHES: dict[str, Finish] = {"completed": "stop", "max_output_tokens": "length", "content_filter": "refusal"}


class ResponsesDialect:
    """Writes requests for OpenAI's `/responses`. It is used only through the workaround "responses"."""

    kind = "responses"

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.url = f"{settings.url}/responses"
        self.headers: dict[str, str] = {}
        self.workaround_patterns: Mapping[Workaround, str] = {
            "no_thinking": "reasoning|encrypted",
            "no_schema": "format|schema",
        }

    def request(self, prompt: Prompt, workarounds: set[Workaround]) -> Json:
        settings = self._settings
        thinking = "no_thinking" not in workarounds
        body: Json = {
            "model": settings.model,
            "input": [item for message in portable(prompt, self.kind) for item in _items(message, thinking)],
            "max_output_tokens": prompt.output_tokens_within(settings.max_output_tokens),
            "stream": True,
            "truncation": "disabled",
            # The journal holds the history, so the provider keeps none and hands the reasoning over.
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }
        if system := instructions(prompt):
            body["instructions"] = system
        if settings.temperature is not None:
            body["temperature"] = settings.temperature
        # Strict mode takes only schemas in which every property is required.
        if prompt.tools:
            body["tools"] = [{"type": "function", "strict": False, **t["function"]} for t in function_tools(prompt)]
        if prompt.output_schema and "no_schema" not in workarounds:
            schema = {"name": "result", "schema": prompt.output_schema, "strict": False}
            body["text"] = {"format": {"type": "json_schema", **schema}}
        return body

    def reply_builder(self, on_text: TextSink) -> ReplyBuilder:
        return ResponsesReplyBuilder(on_text)


def _items(message: Message, thinking: bool) -> list[Json]:
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
    items: list[Json] = list(message.extra["reasoning"]) if message.extra and thinking else []
    if message.text or not message.calls:
        items.append({"type": "message", "role": message.role, "content": message.text})
    for call in message.calls:
        arguments = bytes(arguments_object(call)).decode()
        items.append({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
    return items


class _Part(Struct):
    text: str = ""
    refusal: str = ""


class _Item(Struct):
    type: str
    id: str = ""
    call_id: str = ""
    name: str = ""
    arguments: str = ""
    content: list[_Part] | None = None
    summary: list[Json] | None = None
    encrypted_content: str | None = None


class _InputDetails(Struct):
    cached_tokens: Count = None


class _Usage(Struct):
    input_tokens: Count = None
    output_tokens: Count = None
    input_tokens_details: _InputDetails | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    id: str = ""
    model: str = ""
    status: str = ""
    output: list[_Item] = []
    usage: _Usage | None = None
    incomplete_details: _Incomplete | None = None
    error: Any = None


class _Event(Struct):
    type: str = ""
    delta: Any = None
    response: Any = None


class ResponsesReplyBuilder(ReplyBuilder):
    """Reads a Responses reply.

    Only text is taken from the deltas, because the last event repeats the whole response.
    """

    def __init__(self, on_text: TextSink) -> None:
        super().__init__(on_text)
        self._streamed = False

    def take(self, document: Any) -> None:
        event = convert(document, _Event)
        if event.type == "error":
            raise error_in_stream(document.get("error") or document)
        if event.type in ("response.output_text.delta", "response.refusal.delta"):
            self._streamed = True
            self.add_text(convert(event.delta, str))
        elif event.type in ("response.completed", "response.incomplete", "response.failed"):
            self._take_response(convert(event.response, _Response))
        elif not event.type:
            self._take_response(convert(document, _Response))

    def _take_response(self, response: _Response) -> None:
        if response.error:
            raise error_in_stream(response.error)
        reason = (response.incomplete_details or _Incomplete()).reason or response.status
        if reason not in _FINISHES:
            raise bad_reply("stopped for an unexpected reason", reason)
        self.finish = _FINISHES[reason]
        self.response_id, self.response_model = response.id, response.model
        usage = response.usage or _Usage()
        cached = (usage.input_tokens_details or _InputDetails()).cached_tokens
        self.usage = Usage(usage.input_tokens or 0, usage.output_tokens or 0, cached or 0)
        for item in response.output:
            self._take_item(item)

    def _take_item(self, item: _Item) -> None:
        if item.type == "function_call":
            call = self.begin_call()
            call.id, call.name, call.arguments = item.call_id, item.name, [item.arguments]
        elif item.type == "reasoning" and item.encrypted_content:
            kept = self.extra.setdefault("reasoning", [])
            check_room(kept)
            sealed = {"id": item.id, "encrypted_content": item.encrypted_content}
            kept.append({"type": "reasoning", "summary": item.summary or [], **sealed})
        elif item.type == "message":
            for part in item.content or ():
                if not self._streamed:
                    self.add_text(part.text + part.refusal)
                if part.refusal:
                    self.finish = "refusal"
