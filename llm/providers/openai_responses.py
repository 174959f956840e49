"""OpenAI's Responses protocol, the only one in which its models both reason and call tools."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, convert
from msgspec.structs import replace

from ...base.json import Json
from ...events.values import Attachment, Message, Prompt, Reply, Usage
from ..failures import bad_reply, error_in_stream
from ..history import CallIds, arguments_object, function_tools, instructions, rendered
from ..media import PDF
from ..model import Finish, TextSink
from ..reply_builder import Count, ReplyBuilder, check_room, valid_unicode
from ..schemas import is_strict
from ..settings import PRESETS, ModelSettings
from .attachments import data_url, labeled, pdf_name, text_parts
from .base import Workaround
from .openai_common import NO_COMPRESSION, api_url, cache_key, is_openai_model, system_content
from .optional_tools import NO_TOOL_CHOICE, NO_TOOL_SUPPORT

LEAST_OUTPUT_TOKENS = 16

_FINISHES: dict[str, Finish] = {"completed": "stop", "max_output_tokens": "length", "content_filter": "refusal"}


class ResponsesDialect:
    """Writes requests for OpenAI's `/responses`."""

    kind = "responses"

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.url = f"{api_url(settings)}/responses"
        self.headers: dict[str, str] = {}
        self.workaround_patterns: Mapping[Workaround, str] = {
            "no_encrypted_reasoning": "encrypted content is not supported|[`'\"]include",
            "no_temperature": "unsupported.{0,20}temperature",
            "no_cache_hints": "prompt_cache",
            "no_tool_choice": NO_TOOL_CHOICE,
            "no_ask": NO_TOOL_SUPPORT,
            "no_thinking": "reasoning|encrypted",
            "no_schema": "format|schema",
        }

    def request(self, prompt: Prompt, workarounds: set[Workaround]) -> Json:
        settings = self._settings
        thinking = "no_thinking" not in workarounds
        items = rendered(prompt, self.kind, lambda each: _items(each, thinking), f"responses {thinking}")
        body: Json = {
            "model": settings.model,
            "input": [item for each in items for item in each],
            "max_output_tokens": max(prompt.output_tokens_within(settings.max_output_tokens), LEAST_OUTPUT_TOKENS),
            "stream": True,
            "truncation": "disabled",
            # The journal holds the history, so the provider keeps none and hands the reasoning over.
            "store": False,
        }
        if "no_encrypted_reasoning" not in workarounds:
            body["include"] = ["reasoning.encrypted_content"]
        hints = is_openai_model(settings) and "no_cache_hints" not in workarounds
        if hints:
            body["prompt_cache_key"] = cache_key(prompt)
        # Some models put the field `instructions` after the input, where it is never cached.
        if system := instructions(prompt):
            content = system_content(system, settings, "input_text") if hints else system
            body["input"].insert(0, {"type": "message", "role": "system", "content": content})
        if settings.reasoning_effort:
            body["reasoning"] = {"effort": settings.reasoning_effort}
        if settings.temperature is not None and "no_temperature" not in workarounds:
            body["temperature"] = settings.temperature
        # Strict mode takes only schemas in which every property is required.
        if prompt.tools:
            body["tools"] = [{"type": "function", "strict": False, **t["function"]} for t in function_tools(prompt)]
            if prompt.must_call and "no_tool_choice" not in workarounds:
                body["tool_choice"] = "required"
        if prompt.output_schema and "no_schema" not in workarounds:
            schema = {"name": "result", "schema": prompt.output_schema, "strict": is_strict(prompt.output_schema)}
            body["text"] = {"format": {"type": "json_schema", **schema}}
        if settings.url == PRESETS["openrouter"].base_url:
            body["plugins"] = [NO_COMPRESSION]
        return body

    def reply_builder(self, on_text: TextSink) -> ReplyBuilder:
        return ResponsesReplyBuilder(on_text)


def _file_part(attachment: Attachment) -> Json:
    if attachment.media_type == PDF:
        return {"type": "input_file", "filename": pdf_name(attachment), "file_data": data_url(attachment)}
    return {"type": "input_image", "image_url": data_url(attachment), "detail": "auto"}


def _items(message: Message, thinking: bool) -> list[Json]:
    content: str | list[Json] = message.text
    if files := labeled(message, "input_text", _file_part):
        text = text_parts(message.text, "input_text")
        content = text + files if message.role == "tool" else files + text
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": content}]
    extra = message.extra or {}
    items: list[Json] = [item for item in extra.get("reasoning", ()) if thinking or item["type"] != "reasoning"]
    if message.text or not message.calls:
        phase = {"phase": extra["phase"]} if "phase" in extra else {}
        items.append({"type": "message", "role": message.role, "content": content, **phase})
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
    phase: str | None = None

    @property
    def text(self) -> str:
        return "".join(part.text + part.refusal for part in self.content or ())


class _InputDetails(Struct):
    cached_tokens: Count = None
    cache_write_tokens: Count = None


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
    item: _Item | None = None


class ResponsesReplyBuilder(ReplyBuilder):
    """Reads a Responses reply.

    Only text is taken from the deltas, because the last event repeats the whole response. Commentary, which is what a
    model says on its way to an answer, is kept with the reasoning and goes back with it.
    """

    def __init__(self, on_text: TextSink) -> None:
        super().__init__(on_text)
        self._streamed = False
        self._in_commentary = False
        self._answer: str | None = None

    def take(self, document: Any) -> None:
        event = convert(document, _Event)
        if event.type == "error":
            raise error_in_stream(document.get("error") or document)
        if event.type == "response.output_item.added" and event.item:
            self._in_commentary = event.item.phase == "commentary"
            self._on_text("")  # Output has begun, and is billed.
        elif event.type in ("response.output_text.delta", "response.refusal.delta") and not self._in_commentary:
            self._streamed = True
            self.add_text(convert(event.delta, str))
        elif event.type in ("response.completed", "response.incomplete", "response.failed"):
            self._take_response(convert(event.response, _Response))
        elif not event.type:
            self._take_response(convert(document, _Response))

    def build(self, kind: str, ids: CallIds) -> tuple[Reply, Finish]:
        reply, finish = super().build(kind, ids)
        return reply if self._answer is None else replace(reply, text=valid_unicode(self._answer)), finish

    def _take_response(self, response: _Response) -> None:
        if response.error:
            raise error_in_stream(response.error)
        reason = (response.incomplete_details or _Incomplete()).reason or response.status
        if reason not in _FINISHES:
            raise bad_reply("stopped for an unexpected reason", reason)
        self.finish = _FINISHES[reason]
        self.response_id, self.response_model = response.id, response.model
        usage = response.usage or _Usage()
        details = usage.input_tokens_details or _InputDetails()
        counts = usage.input_tokens or 0, usage.output_tokens or 0, details.cached_tokens or 0
        self.usage = Usage(*counts, cache_write_tokens=details.cache_write_tokens or 0)
        self._take_output(response.output)

    def _take_output(self, output: list[_Item]) -> None:
        messages = [item for item in output if item.type == "message"]
        said = [item for item in messages if item.phase != "commentary"]
        if not said and any(item.type == "function_call" for item in output):
            said = messages[-1:]  # Beside calls, it cannot be taken for the answer.
        text = "".join(item.text for item in said)
        if not self._streamed:
            self.add_text(text)
        elif len(said) < len(messages):
            self._answer = text  # A server may name the phase only at the end, after streaming the commentary.
        if said and said[-1].phase:
            self.extra["phase"] = said[-1].phase
        if any(part.refusal for item in messages for part in item.content or ()):
            self.finish = "refusal"
        for item in output:
            if item.type == "function_call":
                call = self.begin_call()
                call.id, call.name, call.arguments = item.call_id, item.name, [item.arguments]
            elif item.type == "reasoning" and item.encrypted_content:
                sealed = {"id": item.id, "encrypted_content": item.encrypted_content}
                self._keep({"type": "reasoning", "summary": item.summary or [], **sealed})
            elif item.type == "message" and item.phase == "commentary" and not (said and item is said[-1]):
                self._keep({"type": "message", "role": "assistant", "content": item.text, "phase": item.phase})

    def _keep(self, item: Json) -> None:
        kept = self.extra.setdefault("reasoning", [])
        check_room(kept)
        kept.append(item)
