"""What holds whichever provider is configured."""

import asyncio
import json
import socket

import pytest
from support.model_server import Raw, fail
from support.wire import events_of, stream, streamed, whole

from remit.events.values import Message, Prompt, ToolCall, ToolSpec, Usage
from remit.llm.settings import PRESETS

CALLS = [("a1", "overdue", {"days": 30}), ("a2", "overdue", {"who": "Zoë {}"})]
TOOLS = (ToolSpec("overdue", "Unpaid invoices", {"type": "object"}),)


@pytest.fixture(params=PRESETS)
def provider(request):
    return request.param


def made(completion):
    return [(call.id, call.name, json.loads(call.arguments)) for call in completion.reply.calls]


async def test_text_calls_and_usage_stream(provider, talk):
    server, client = await talk(streamed(provider, "Looking now 🙂", CALLS), provider=provider)
    completion = await client.ask(Prompt("Be brief.", (Message("user", "Hi"),), TOOLS))
    assert client.pieces == ["Loo", "kin", "g n", "ow ", "🙂"]
    assert (completion.reply.text, made(completion), completion.finish) == ("Looking now 🙂", CALLS, "tool_calls")
    assert (completion.usage, completion.provider, completion.model) == (Usage(11, 7), provider, "m")
    assert server.heads[0][0] == {"ollama": "/api/chat", "anthropic": "/v1/messages"}.get(
        provider, "/v1/chat/completions"
    )
    assert all(text in json.dumps(server.requests[0]) for text in ("Be brief.", "Hi", "Unpaid invoices"))


@pytest.mark.parametrize("indent", [None, 2])
async def test_a_plain_json_reply_to_a_stream_request(provider, talk, indent):
    _, client = await talk(whole(provider, "Two  words", CALLS, indent), provider=provider)
    completion = await client.ask()
    assert (client.pieces, made(completion), completion.usage) == (["Two  words"], CALLS, Usage(11, 7))


@pytest.mark.parametrize("given", ["", "same"])
async def test_call_ids_are_never_empty_and_never_repeat(provider, talk, given):
    server, client = await talk(
        streamed(provider, "", [(given, "overdue", {"n": n}) for n in (1, 2)]), provider=provider
    )
    history, ids = [Message("user", "Hi")], []
    for _ in range(3):
        calls = (await client.ask(Prompt("", tuple(history)))).reply.calls
        history += [Message("assistant", "", calls), *(Message("tool", "ok", call_id=call.id) for call in calls)]
        ids += [call.id for call in calls]
    assert all(ids) and len(set(ids)) == 6 and not server.refused


async def test_a_history_from_other_models_is_made_acceptable(provider, talk):
    server, client = await talk(streamed(provider, "ok"), provider=provider)
    foreign = {"elsewhere": {"signature": "secret"}}
    turn = (Message("assistant", "", (ToolCall("x", "no such!", "{oops", foreign),), foreign),)
    turn += (Message("tool", "bad call", call_id="x", is_error=True),)
    await client.ask(Prompt("", (Message("user", "Hi"), *turn, *turn)))
    sent = json.dumps(server.requests[0])
    assert (sent.count('"x"'), sent.count('"call00001"'), sent.count("invalid_arguments")) == (2, 2, 2)
    assert "no_such_" in sent and "secret" not in sent


async def test_the_output_schema_is_enforced_and_shown(provider, talk):
    schema = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
    server, client = await talk(streamed(provider, '{"total": 1}'), provider=provider)
    await client.ask(Prompt("Add up.", (Message("user", "Hi"),), output_schema=schema))
    (body,) = server.requests
    if provider == "anthropic":
        enforced, system = body["output_config"]["format"]["schema"], body["system"][0]["text"]
    else:
        enforced = body["format"] if provider == "ollama" else body["response_format"]["json_schema"]["schema"]
        system = body["messages"][0]["content"]
    assert enforced == schema | ({"additionalProperties": False} if provider == "anthropic" else {})
    assert system.startswith("Add up.") and system.count('"required":["total"]') == 1


async def test_a_stream_that_stops_short_is_retried_and_its_text_voided(provider, talk):
    short = stream(provider, events_of(provider, "wrong " * 9)[:6])
    _, client = await talk(short, streamed(provider, "right"), short, provider=provider, retries=1)
    assert (await client.ask()).reply.text == "".join(client.pieces) == "right"
    assert client.restarts == 1
    assert (await client.error()).code == "model_interrupted"


async def test_canceling_closes_the_connection(provider, talk):
    hung_up = asyncio.Event()

    async def stall():
        try:
            yield stream(provider, events_of(provider, "and so on " * 9)[:6]).body
            await asyncio.Future()
        finally:
            hung_up.set()

    _, client = await talk(Raw(stall()), provider=provider)
    asking = asyncio.create_task(client.ask())
    while not client.pieces:
        await asyncio.sleep(0.005)
    asking.cancel()
    await asyncio.wait_for(hung_up.wait(), 20)
    assert asking.cancelled()


async def test_an_unreachable_model_gives_one_line(provider, connect):
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_but_not_listening.getsockname()[1]}"
        error = await connect(url, provider=provider, retries=1).error()
    assert error.code == "model_unreachable"
    assert error.message == f"model 'main' (m at {url}) cannot be reached: connection refused, after 2 attempts"


async def test_only_a_named_key_goes_to_a_custom_address(provider, talk, monkeypatch):
    for preset in PRESETS.values():
        monkeypatch.setenv(preset.api_key_env or "OLLAMA_API_KEY", "ambient")
    server, client = await talk(streamed(provider, "ok"), provider=provider)
    await client.ask()
    assert "Authorization" not in server.heads[0][1] and "ambient" not in str(server.heads)

    monkeypatch.setenv("MY_KEY", " chosen\r\n")
    server, client = await talk(fail(400, "what is chosen?"), provider=provider, api_key_env="MY_KEY")
    assert (await client.error()).message.endswith("what is [key]?")
    assert server.heads[0][1]["Authorization"] == "Bearer chosen"
