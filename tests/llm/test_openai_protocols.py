"""Chat completions, Responses and Ollama's protocol, against mocks that refuse what the real services refuse."""

import json

import pytest
from support.model_server import call, delta, fail, say, sse
from support.responses_wire import message_item, responses_events
from support.wire import streamed

from remit.actors.decisions.builtin_tools import ASK
from remit.events.values import Message, Prompt, ToolCall, ToolSpec, Usage
from remit.llm.attempt import choose_dialect
from remit.llm.settings import ModelSettings

F = ToolSpec("f", "", {"type": "object"})
HI = (Message("user", "Hi"),)
STEP = (Message("assistant", "", (ToolCall("c", "f", "{}"),)), Message("tool", "done", call_id="c", tool="f"))
TOTAL = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}
COMMENTARY = message_item("Now I am adding up the figures.", "commentary")


def request(provider, model="m", prompt=None, **settings):
    dialect = choose_dialect(ModelSettings(provider, model=model, **settings))
    return json.loads(json.dumps(dialect.request(prompt or Prompt("Be brief.", HI, (F,)), set()), default=repr))


@pytest.mark.parametrize(
    ("provider", "settings", "url"),
    [
        ("openai", {}, "https://api.openai.com/v1/responses"),
        ("openai", {"protocol": "chat"}, "https://api.openai.com/v1/chat/completions"),
        ("openai", {"base_url": "http://127.0.0.1:1/v1"}, "http://127.0.0.1:1/v1/chat/completions"),
        ("groq", {"protocol": "responses"}, "https://api.groq.com/openai/v1/responses"),
        ("openrouter", {"protocol": "messages"}, "https://openrouter.ai/api/v1/messages"),
        ("anthropic", {"protocol": "chat"}, "https://api.anthropic.com/v1/chat/completions"),
        ("ollama", {"protocol": "responses"}, "http://127.0.0.1:11434/v1/responses"),
    ],
)
def test_the_protocol_follows_the_setting_or_else_the_address(provider, settings, url):
    assert choose_dialect(ModelSettings(provider, model="m", **settings)).url == url


@pytest.mark.parametrize(
    ("provider", "effort", "key", "value"),
    [
        ("openai", "high", "reasoning", {"effort": "high"}),
        ("openrouter", "low", "reasoning", {"effort": "low"}),
        ("gemini", "low", "reasoning_effort", "low"),
        ("ollama", "max", "think", "high"),
        ("ollama", "none", "think", False),
    ],
)
def test_effort_is_sent_as_each_provider_takes_it_and_only_if_set(provider, effort, key, value):
    assert request(provider, reasoning_effort=effort)[key] == value
    assert key not in request(provider)


async def test_reasoning_is_never_switched_off_to_get_tools(talk):
    server, client = await talk(call(("f", {})), model="gpt-5.6", temperature=0)
    assert (await client.round_trip((F,))).finish == "tool_calls"
    assert [path for path, _ in server.heads] == ["/v1/chat/completions"] + ["/v1/responses"] * 3
    assert not any(body.keys() & {"reasoning", "reasoning_effort"} for body in server.requests)


async def test_a_protocol_that_was_set_is_kept(talk):
    server, client = await talk(say("ok"), model="gpt-5.6", protocol="chat")
    assert "/v1/responses" in str(await client.error(Prompt("", HI, (F,))))
    assert len(server.requests) == 1


async def test_a_model_that_cannot_reason_works_in_responses(talk):
    server, client = await talk(say("ok"), model="gpt-4.1", protocol="responses", max_output_tokens=5)
    assert [(await client.ask(Prompt("Be brief.", HI))).reply.text for _ in range(2)] == ["ok", "ok"]
    assert len(server.refused) == 1


@pytest.mark.parametrize("announced", [True, False])
async def test_commentary_is_not_the_answer_and_goes_back_with_its_phase(talk, announced):
    events = responses_events("The total is 7.", first=[COMMENTARY], phase="final_answer")
    events = [each for each in events if announced or each["type"] != "response.output_item.added"]
    server, client = await talk(sse(*events), protocol="responses")
    assert (await client.round_trip()).reply.text == "The total is 7."
    assert not announced or "".join(client.pieces) == "The total is 7."
    assert [(item["phase"], item["content"]) for item in server.requests[1]["input"][1:]] == [
        ("commentary", "Now I am adding up the figures."),
        ("final_answer", "The total is 7."),
    ]


async def test_commentary_beside_calls_is_the_steps_text(talk):
    server, client = await talk(sse(*responses_events("", [("c", "f", {})], [COMMENTARY])), protocol="responses")
    assert (await client.round_trip((F,))).reply.text == "Now I am adding up the figures."
    assert [item.get("phase") for item in server.requests[1]["input"]] == [None, "commentary", None, None]


async def test_cache_reads_and_writes_are_counted(talk):
    details = {"cached_tokens": 4, "cache_write_tokens": 5}
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "prompt_tokens_details": details}
    _, chat = await talk(sse(delta("stop", content="ok") | {"usage": usage}))
    _, responses = await talk(sse(*responses_events("ok", cache=(4, 5))), protocol="responses")
    assert (await chat.ask()).usage == (await responses.ask()).usage == Usage(11, 7, 4, cache_write_tokens=5)


def test_openai_gets_one_cache_key_and_one_prefix_at_every_step():
    first, second = (request("openai", "gpt-5.6", Prompt("You serve ann.", each)) for each in (HI, HI + STEP))
    assert first["prompt_cache_key"] == second["prompt_cache_key"] and "ann" not in first["prompt_cache_key"]
    assert second["input"][:2] == first["input"] and "instructions" not in first
    assert "prompt_cache_breakpoint" in first["input"][0]["content"][0]
    assert "prompt_cache" not in str(request("groq")) and "breakpoint" not in str(request("openai", "gpt-5.4"))


def test_openrouter_is_told_not_to_cut_in_responses_too():
    assert request("openrouter", protocol="responses")["plugins"] == [{"id": "context-compression", "enabled": False}]


def test_claude_through_openrouter_is_told_what_to_cache():
    prompt = Prompt("Be brief.", HI + STEP + STEP)
    messages = request("openrouter", "anthropic/claude-sonnet-5.5", prompt)["messages"]
    assert [n for n, message in enumerate(messages) if "cache_control" in str(message)] == [0, 3, 5]
    assert "cache_control" not in str(request("openrouter", "qwen/qwen3", prompt))


@pytest.mark.parametrize(
    ("provider", "refusal"),
    [
        ("ollama", fail(400, {"error": "registry.ollama.ai/library/gemma3:latest does not support tools"})),
        ("openrouter", fail(404, "No endpoints found that support tool use.")),
        ("openai", fail(400, '"auto" tool choice requires --enable-auto-tool-choice')),
    ],
)
async def test_a_model_without_tool_support_serves_an_agent_without_tools(talk, provider, refusal):
    server, client = await talk(
        lambda body: refusal if "tools" in body else streamed(provider, "ok"), provider=provider
    )
    assert [(await client.ask(Prompt("", HI, (ASK,)))).reply.text for _ in range(2)] == ["ok", "ok"]
    assert ["tools" in body for body in server.requests] == [True, False, False]
    assert "tool" in str(await client.error(Prompt("", HI, (ASK, F))))


@pytest.mark.parametrize(
    ("provider", "model", "tools", "enforced", "offered"),
    [
        ("gemini", "gemini-3-flash", (ASK, F), True, True),
        ("gemini", "gemini-2.5-flash", (ASK,), True, False),
        ("gemini", "gemini-2.5-flash", (ASK, F), False, True),
        ("ollama", "m", (ASK,), True, False),
        ("groq", "m", (ASK,), True, False),
    ],
)
async def test_ask_does_not_keep_a_schema_from_being_enforced(talk, provider, model, tools, enforced, offered):
    server, client = await talk(streamed(provider, '{"total": 4}'), provider=provider, model=model)
    await client.ask(Prompt("", HI, tools, TOTAL))
    body = server.requests[-1]
    assert (bool(body.keys() & {"format", "response_format"}), "tools" in body) == (enforced, offered)


async def test_deepseek_gets_reasoning_content_on_every_turn_with_calls(talk):
    made = {"id": "c", "function": {"name": "f", "arguments": "{}"}}
    server, client = await talk(sse(delta("tool_calls", reasoning_content="", tool_calls=[made])), model="deepseek-v4")
    await client.round_trip((F,))
    assert not server.refused
    for _ in range(2):
        await client.ask(Prompt("", HI + STEP, (F,)))
    assert len(server.refused) == 1
