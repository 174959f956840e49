"""What is particular to one provider."""

import json

import pytest
from support.model_server import delta, fail, say, sse
from support.wire import (
    anthropic_block,
    anthropic_events,
    lines,
    ollama_whole,
    responses_events,
    stream,
    streamed,
)

from remit.events.values import Message, Prompt, ToolCall, ToolSpec, Usage
from remit.llm.model import ContextOverflowError
from remit.llm.providers.openai_request import ChatDialect
from remit.llm.settings import ModelSettings

TOOLS = (ToolSpec("f", "", {"type": "object"}),)
WITH_TOOLS = Prompt("", (Message("user", "Hi"),), TOOLS)
SIGNED = {"google": {"thought_signature": "sig"}}
NO_TOOLS_WHILE_REASONING = fail(400, "Function tools with reasoning_effort are not supported. Use /v1/responses.")


def part(name=None, arguments=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    "events",
    [
        [part("f", '{"a"', id="1"), part(None, ":1}"), part("g", "{}", id="2")],
        [part("f", '{"a":1}', id="1", index=0), part("g", "{}", id="2", index=0)],
        [part("f", '{"a":1}'), part("g", "")],
        [part("f", '{"a"', index=0.0), part("g", "{}", index=1.0), part(None, ":1}", index=0.0)],
        [part("f", '{"a"', id="1", index=0), part("g", id="2", index=1), part(None, ":1}", id="1")],
        [part("f", '{"a"', id="1", index=0), part("f", ":1}", id="1", index=0), part("g", {}, id="2", index=1)],
        [part(id="1", index=0), part("f", index=0), part("", '{"a":1}', id="", index=0), part("g", index=1)],
    ],
    ids=["no index", "one index", "neither", "float index", "by id alone", "repeated name", "late name"],
)
async def test_fragments_find_their_call(talk, events):
    _, client = await talk(sse(*events, delta("stop")))
    completion = await client.ask()
    assert [(call.name, call.arguments) for call in completion.reply.calls] == [("f", '{"a":1}'), ("g", "{}")]
    assert completion.finish == "tool_calls"


@pytest.mark.parametrize(
    ("last", "finish"),
    [
        (delta("eos"), "stop"),
        (delta("length"), "length"),
        (delta("content_filter: PROHIBITED_CONTENT"), "refusal"),
        (delta("stop", refusal="No."), "refusal"),
    ],
)
async def test_finish_reasons(talk, last, finish):
    _, client = await talk(sse(delta(content="a"), last))
    assert (await client.ask()).finish == finish


async def test_usage_wherever_it_is_and_an_estimate_where_it_is_not(talk):
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}
    groq, gemini = {"x_groq": {"usage": usage}}, {"usage": usage | {"total_tokens": 30}}
    last = delta("stop", content="a")
    _, client = await talk(sse(last | groq), sse(last | gemini), say("x" * 30, usage=None))
    assert [(await client.ask()).usage for _ in range(3)] == [Usage(9, 2, 4), Usage(9, 21, 4), Usage(3, 11, 0, True)]


async def test_half_a_character_waits_for_the_other_half(talk):
    _, client = await talk(sse(delta(content="a\ud83d"), delta(content="\ude42"), delta("stop", content="\ud83d")))
    assert ((await client.ask()).reply.text, client.pieces) == ("a🙂\ufffd", ["a", "🙂"])


def test_what_each_preset_adds_to_a_request():
    def request(provider, base_url=None):
        return ChatDialect(ModelSettings(provider, base_url, "m", max_output_tokens=5)).request(WITH_TOOLS, set())

    assert request("openai")["max_completion_tokens"] == 5 and "max_tokens" not in request("openai")
    assert request("openai", "http://127.0.0.1:1/v1")["max_tokens"] == 5
    assert request("together")["context_length_exceeded_behavior"] == "error"
    for routed in (request("openrouter"), request("openai", "https://openrouter.ai/api/v1/")):
        assert routed["plugins"] == [{"id": "context-compression", "enabled": False}]
    assert request("groq")["stream_options"] == {"include_usage": True} and "tool_choice" not in request("groq")


@pytest.mark.parametrize(
    ("refusal", "changed"),
    [
        (fail(400, "Use 'max_completion_tokens' instead."), lambda body: "max_tokens" not in body),
        (fail(422, "stream_options: extra inputs are not permitted"), lambda body: "stream_options" not in body),
    ],
)
async def test_a_refused_parameter_is_changed_and_the_change_remembered(talk, refusal, changed):
    server, client = await talk(lambda body: say("ok") if changed(body) else refusal)
    for _ in range(2):
        await client.ask(WITH_TOOLS)
    assert [changed(body) for body in server.requests] == [False, True, True]


async def test_a_model_that_must_reason_is_asked_in_the_responses_protocol(talk):
    reasoning = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "sealed"}
    server, client = await talk(
        NO_TOOLS_WHILE_REASONING,
        sse(*responses_events("On it", [("c1", "f", {})], [reasoning])),
    )
    completion = await client.round_trip(TOOLS)
    assert (completion.reply.text, completion.finish, completion.usage) == ("On it", "tool_calls", Usage(11, 7))
    assert [path for path, _ in server.heads] == ["/v1/chat/completions"] + ["/v1/responses"] * 2
    last = server.requests[-1]
    assert (last["store"], last["truncation"], last["tools"][0]["name"]) == (False, "disabled", "f")
    assert last["input"][1:] == [
        reasoning,
        {"type": "message", "role": "assistant", "content": "On it"},
        {"type": "function_call", "call_id": "c1", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "done"},
    ]


async def test_overflow_in_the_responses_protocol(talk):
    failed = {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}
    _, client = await talk(fail(404, "This model is only supported in v1/responses."), sse(failed))
    assert isinstance(await client.error(), ContextOverflowError)


async def test_a_schema_is_not_enforced_where_that_would_fail_or_rule_out_tools(talk):
    server, client = await talk(fail(400, "response_format is not supported"), say("{}"))
    await client.ask(Prompt("", WITH_TOOLS.messages, output_schema={"title": "Total"}))
    await client.ask(Prompt("", WITH_TOOLS.messages, TOOLS, {"title": "Total"}))
    assert ["response_format" in body for body in server.requests] == [True, False, False]
    assert all("Total" in body["messages"][0]["content"] for body in server.requests)


@pytest.mark.parametrize(
    "events",
    [
        [part("f", "{}", id="1", extra_content=SIGNED)],
        [part("f", "{}", id="1"), delta(tool_calls=[{"extra_content": SIGNED}])],
        [delta(tool_calls=[{"extra_content": SIGNED}]), part("f", "{}", id="1", index=0)],
        [part("f", "{}", id="1"), delta(extra_content=SIGNED)],
    ],
)
async def test_gemini_gets_its_signature_back_on_the_call(talk, events):
    server, client = await talk(sse(*events, delta("stop")), provider="gemini")
    await client.round_trip()
    (sent,) = server.requests[1]["messages"][1]["tool_calls"]
    assert sent["extra_content"] == SIGNED


async def test_gemini_is_told_that_another_models_call_is_unsigned(talk):
    server, client = await talk(say("ok"), provider="gemini")
    await client.ask(
        Prompt("", (Message("assistant", "", (ToolCall("1", "f", "{}"),)), Message("tool", "", call_id="1")))
    )
    assert "skip_thought_signature_validator" in json.dumps(server.requests[0])


async def test_openrouter_gets_its_reasoning_back_whole(talk):
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "data": "x"}
    details = [text | {"text": "I "}, text | {"text": "think", "signature": "s"}, sealed]
    events = [delta(reasoning_details=[each]) for each in details]
    server, client = await talk(sse(": PROCESSING", *events, part("f"), delta("tool_calls")), provider="openrouter")
    await client.round_trip()
    assert server.requests[1]["messages"][1]["reasoning_details"] == [
        text | {"text": "I think", "signature": "s"},
        sealed,
    ]


@pytest.mark.parametrize("key", ["reasoning", "reasoning_content"])
async def test_reasoning_is_not_text_and_goes_back_unless_refused(talk, key):
    reply = sse(delta(**{key: "hm"}), delta(**{key: "m"}), part("f"), delta("tool_calls"))
    server, client = await talk(reply, fail(400, f"property '{key}' is unsupported"), reply, provider="together")
    assert (await client.round_trip()).reply.text == ""
    assert [body["messages"][1].get(key) for body in server.requests[1:]] == ["hmm", None]


async def test_anthropic_gets_its_thinking_back_unless_refused(talk):
    thinking = anthropic_block(0, {"type": "thinking", "thinking": ""}, {"thinking": "hm"}, {"signature": "s"})
    reply = stream("anthropic", anthropic_events("On it", [("t1", "f", {}), ("t2", "f", {"a": 1})], thinking))
    server, client = await talk(
        reply, fail(400, "Invalid `signature` in `thinking` block"), reply, provider="anthropic"
    )
    await client.round_trip(TOOLS)
    _, said, results = server.requests[1]["messages"]
    assert said["content"] == [
        {"type": "thinking", "thinking": "hm", "signature": "s"},
        {"type": "text", "text": "On it"},
        {"type": "tool_use", "id": "t1", "name": "f", "input": {}},
        {"type": "tool_use", "id": "t2", "name": "f", "input": {"a": 1}},
    ]
    assert [block["tool_use_id"] for block in results["content"]] == ["t1", "t2"]
    assert server.requests[2]["messages"][1]["content"] == said["content"][1:]
    assert server.heads[0][1]["anthropic-version"] and server.requests[0]["max_tokens"] == 16_384


async def test_anthropics_own_tools_are_never_calls(talk):
    search = anthropic_block(0, {"type": "server_tool_use", "id": "s", "name": "web_search"}, {"partial_json": "{}"})
    _, client = await talk(stream("anthropic", anthropic_events("Found", first=search)), provider="anthropic")
    assert (await client.ask()).reply.calls == ()


@pytest.mark.parametrize(
    "first",
    [
        [{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}],
        anthropic_events("{", stop="schema_enforcement_failed"),
    ],
)
async def test_anthropic_is_asked_again_after_a_failure_in_the_stream(talk, first):
    _, client = await talk(stream("anthropic", first), streamed("anthropic", "ok"), provider="anthropic", retries=1)
    assert (await client.ask()).reply.text == "ok"


async def test_ollama_is_told_not_to_cut(talk):
    server, client = await talk(streamed("ollama", "ok"), provider="ollama", context_window=2000)
    await client.ask()
    (body,) = server.requests
    assert (body["truncate"], body["shift"], body["options"]) == (False, False, {"num_predict": 500, "num_ctx": 2000})


async def test_a_call_that_ollama_swallowed_is_not_an_empty_answer(talk):
    _, client = await talk(lines(ollama_whole("")), provider="ollama")
    assert (await client.error(WITH_TOOLS)).code == "model_bad_reply"


@pytest.mark.parametrize(
    ("words", "read", "window", "fits"),
    [
        (900, 1000, None, True),
        (900, 19, None, False),
        (3000, 3500, None, False),
        (3000, 3500, 32_768, True),
        (3000, 4096, 32_768, False),
        (4000, 5000, None, True),
    ],
)
async def test_an_ollama_that_offers_only_v1_is_judged_by_its_count(talk, words, read, window, fits):
    usage = {"usage": {"prompt_tokens": read, "completion_tokens": 1}, "system_fingerprint": "fp_ollama"}
    _, client = await talk(sse(delta("stop", content="ok") | usage), context_window=window)
    if fits:
        assert (await client.ask("wave " * words)).reply.text == "ok"
    else:
        assert isinstance(await client.error("wave " * words), ContextOverflowError)


@pytest.mark.parametrize(
    ("settings", "choice"),
    [
        ({}, "required"),
        ({"protocol": "responses"}, "required"),
        ({"provider": "anthropic"}, {"type": "any"}),
    ],
)
async def test_a_call_is_forced_until_the_server_refuses_that(talk, settings, choice):
    server, client = await talk(fail(400, "tool_choice is not supported for this model"), **settings)
    await client.error(Prompt("", (Message("user", "Hi"),), TOOLS, must_call=True))
    assert [each.get("tool_choice") for each in server.requests] == [choice, None]


async def test_a_claude_that_thinks_is_not_forced_to_call(talk):
    server, client = await talk(fail(400, "No."), provider="anthropic", reasoning_effort="low")
    await client.error(Prompt("", (Message("user", "Hi"),), TOOLS, must_call=True))
    assert [each.get("tool_choice") for each in server.requests] == [None]
