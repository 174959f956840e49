"""Images and PDFs on the wire of each protocol."""

import json
from base64 import b64encode

import pytest
from support import documents
from support.attachment_rules import files_in
from support.claude_service import ClaudeService
from support.model_server import call, fail, say
from support.wire import streamed

from remit.events.transcript import Transcript
from remit.events.values import Attachment, Message, Prompt, ToolCall, ToolSpec
from remit.llm import media
from remit.llm.attempt import choose_dialect
from remit.llm.model import AttachmentRefusedError
from remit.llm.providers import attachments
from remit.llm.settings import ModelSettings

PHOTO = Attachment("photo.png", "image/png", 1600, data=documents.image())
BILL = Attachment("bill", "application/pdf", 4600, data=documents.pdf("Total 12.50"))
TOOLS = (ToolSpec("look", "Looks", {"type": "object"}),)
PROTOCOLS = {
    "chat": {"protocol": "chat"},
    "responses": {"protocol": "responses"},
    "messages": {"provider": "anthropic"},
    "gemini": {"provider": "gemini", "model": "gemini-3"},
    "claude-by-chat": {"provider": "openrouter", "model": "anthropic/claude"},
    "ollama": {"provider": "ollama"},
}


def history(*files):
    return (
        Message("user", "What is due?", attachments=files),
        Message("assistant", "", (ToolCall("a", "look", "{}"), ToolCall("b", "look", "{}"))),
        Message("tool", "", call_id="a", tool="look", attachments=files),
        Message("tool", "Second result", call_id="b", tool="look", attachments=files[:1]),
    )


def request(name, messages):
    settings = ModelSettings(**{"provider": "openai", "model": "m", **PROTOCOLS[name]})
    return choose_dialect(settings).request(Prompt("Be brief.", messages, TOOLS), set())


@pytest.mark.parametrize("name", PROTOCOLS)
async def test_files_of_users_and_tools_arrive_whole_named_and_in_order(name, talk):
    reply = {"messages": ClaudeService(lambda _: say("Seen")), "ollama": streamed("ollama", "Seen")}
    server, client = await talk(reply.get(name, say("Seen")), **PROTOCOLS[name])
    assert (await client.ask(Prompt("", history(PHOTO, BILL), TOOLS))).reply.text == "Seen"
    (body,) = server.requests
    sent = [PHOTO.data] if name == "ollama" else [PHOTO.data, BILL.data]
    assert files_in(body) == [*sent, *sent, PHOTO.data]
    text = json.dumps(body)
    assert all(each in text for each in ("What is due?", "Second result", "'photo.png'", "'bill'"))
    assert ("cannot be shown" in text) == (name == "ollama")
    assert (attachments.AFTER_RESULTS in text) == (name not in ("messages", "responses"))


def test_the_official_sdks_know_each_part():
    from anthropic.types import DocumentBlockParam, ImageBlockParam, TextBlockParam
    from openai.types.chat import ChatCompletionContentPartParam
    from openai.types.responses import ResponseFunctionCallOutputItemParam, ResponseInputContentParam
    from pydantic import TypeAdapter

    chat, responses, claude = (request(name, history(PHOTO, BILL)) for name in ("chat", "responses", "messages"))
    block = TextBlockParam | ImageBlockParam | DocumentBlockParam
    for kind, parts in [
        (ChatCompletionContentPartParam, chat["messages"][1]["content"] + chat["messages"][-1]["content"]),
        (ResponseInputContentParam, responses["input"][1]["content"]),
        (ResponseFunctionCallOutputItemParam, responses["input"][-2]["output"]),
        (block, claude["messages"][0]["content"] + claude["messages"][-1]["content"][0]["content"]),
    ]:
        assert len(parts) >= 4
        assert TypeAdapter(list[kind]).validate_python(parts) == parts


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_file_is_encoded_once_in_a_task_and_later_requests_are_the_same(name, monkeypatch):
    encoded = []
    monkeypatch.setattr(attachments, "b64encode", lambda data: encoded.append(data) or b64encode(data))
    messages, made = history(PHOTO), {}
    for count in (1, 4, 4):
        transcript = Transcript(messages[:count])
        transcript.made = made
        last = request(name, transcript)
    assert len(encoded) == 3
    assert files_in(last) == [PHOTO.data] * 3
    assert repr(last).count("cache_control") == repr(request(name, messages)).count("cache_control") <= 4


async def test_claude_keeps_its_cache_and_thinking_across_files(talk):
    service = ClaudeService(lambda _: call(("look", {})), thinks=50)
    server, client = await talk(service, provider="anthropic")
    messages = (Message("user", "", attachments=(BILL,)),)
    for _ in range(3):
        reply = (await client.ask(Prompt("", messages, TOOLS))).reply
        result = Message("tool", "Here", call_id=reply.calls[0].id, tool="look", attachments=(PHOTO,))
        messages += (Message("assistant", "", reply.calls, reply.extra), result)
    assert service.refused == []
    assert json.dumps(server.requests[-1]).count('"signature"') == 2
    assert service.usages[-1]["cache_read_input_tokens"] > 3000


@pytest.mark.parametrize(
    ("status", "words", "code"),
    [
        (400, "Request contains an invalid argument.", "attachment_refused"),
        (400, "A maximum of 100 PDF pages may be provided.", "attachment_refused"),
        (413, "Request exceeds the maximum allowed number of bytes.", "attachment_refused"),
        (404, "No endpoints found that support image input", "attachment_refused"),
        (500, "image input is not supported - hint: you may need to provide the mmproj", "attachment_refused"),
        (400, "prompt is too long: 250000 tokens > 200000 maximum", "context_overflow"),
        (404, "The model llama-vision does not exist", "model_not_found"),
        (503, "overloaded", "model_unavailable"),
    ],
)
async def test_a_refusal_of_files_is_told_from_other_failures(talk, status, words, code):
    _, client = await talk(fail(status, words))
    error = await client.error(Prompt("", history(PHOTO), TOOLS))
    assert (error.code, isinstance(error, AttachmentRefusedError)) == (code, code == "attachment_refused")
    assert words in error.message
    assert (await client.error("No files")).code != "attachment_refused"


async def test_a_fallback_without_vision_gets_a_note_and_a_refusal_skips_it(serve, connect):
    first, second = await serve(fail(503), fail(400, "Invalid image")), await serve(say("Blind"))
    spare = {"provider": "openai", "base_url": second.base_url, "model": "m", "media": []}
    client = connect(first.base_url, {"spare": spare}, fallbacks=["spare"])
    prompt = Prompt("", history(PHOTO), TOOLS)
    assert (await client.ask(prompt)).reply.text == "Blind"
    assert files_in(second.requests[0]) == []
    assert "'photo.png' (image/png) cannot be shown" in second.requests[0]["messages"][0]["content"]
    assert (await client.error(prompt)).code == "attachment_refused"
    assert len(second.requests) == 1


def test_which_models_take_what():
    def taken(provider, model, **more):
        accepted = media.accepts(ModelSettings(provider, model=model, **more))
        return "image/png" in accepted, media.PDF in accepted

    assert taken("openai", "not-yet-known") == taken("openai", "gpt-4o") == (True, True)
    assert taken("ollama", "gemma3") == taken("openai", "m", base_url="https://api.groq.com/openai/v1") == (True, False)
    assert taken("groq", "openai/gpt-oss-120b") == taken("anthropic", "claude", media=()) == (False, False)
    assert taken("groq", "openai/gpt-oss-120b", media=("pdf",)) == (False, True)


def test_an_image_counts_as_no_less_than_published_rules_give():
    for width, height in [(1, 1), (512, 512), (1092, 1092), (2000, 600), (2000, 2000)]:
        assert media.estimate_tokens("image/png", 1, width, height) >= max(width * height / 750, 85 + 170 * 8)
