import json
import os

import aiohttp
import pytest
from support.model_server import ModelServer, Raw, fail

from remit.actors.decisions.builtin_tools import ASK
from remit.events.values import Message, Prompt, ToolSpec
from remit.llm.model import ContextOverflowError, ModelError

URL = os.environ.get("REMIT_TEST_OLLAMA_URL")
MODEL = os.environ.get("REMIT_TEST_OLLAMA_MODEL", "remit-test")
pytestmark = [
    pytest.mark.ollama,
    pytest.mark.skipif(not URL, reason="REMIT_TEST_OLLAMA_URL is not set; bin/test-ollama runs these"),
]
PLAIN_TEMPLATE = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
)
OVERDUE = ToolSpec("overdue", "Unpaid invoices", {"type": "object", "properties": {"days": {"type": "integer"}}})


@pytest.fixture(params=["ollama", "openai", "anthropic"])
def ollama(request, connect):
    url = f"{URL}/v1" if request.param == "openai" else URL
    usual = {"model": MODEL, "max_output_tokens": 40}
    return lambda **settings: connect(url, provider=request.param, **usual | settings)


async def test_text_streams_and_usage_is_reported(ollama):
    client = ollama()
    completion = await client.ask("What is the capital of France?")
    assert "Paris" in completion.reply.text
    assert len(client.pieces) > 1 and "".join(client.pieces) == completion.reply.text
    assert completion.usage.input_tokens > 5 and not completion.usage.estimated


async def test_a_tool_is_called_and_its_result_is_taken(ollama):
    await use_a_tool(ollama())


async def use_a_tool(client):
    question = Message("user", "Which invoices are 30 days overdue?")
    first = await client.ask(Prompt("You watch invoices.", (question,), (OVERDUE,)))
    (call,) = first.reply.calls
    assert (first.finish, call.name, json.loads(call.arguments)) == ("tool_calls", "overdue", {"days": 30})

    result = Message("tool", "Invoice 17 is overdue.", call_id=call.id, tool=call.name)
    history = (question, Message("assistant", "", (call,)), result)
    second = await client.ask(Prompt("You watch invoices.", history, (OVERDUE,)))
    assert "17" in second.reply.text and not second.reply.calls


@pytest.mark.parametrize("tools", [(), (ASK,)], ids=["no tools", "ask"])
async def test_output_follows_the_schema(ollama, tools):
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
    completion = await ollama().ask(Prompt("", (Message("user", "Name a city, in JSON."),), tools, schema))
    assert json.loads(completion.reply.text)["city"] in ("Paris", "Rome")


async def test_a_model_without_tool_support_answers_an_agent_without_tools(ollama):
    plain = {"model": f"{MODEL}-plain", "from": MODEL, "template": PLAIN_TEMPLATE, "stream": False}
    async with aiohttp.request("POST", f"{URL}/api/create", json=plain, raise_for_status=True):
        pass
    client, question = ollama(model=plain["model"]), (Message("user", "What is the capital of France?"),)
    assert "Paris" in (await client.ask(Prompt("", question, (ASK,)))).reply.text
    with pytest.raises(ModelError, match="does not support tools"):
        await client.ask(Prompt("", question, (ASK, OVERDUE)))


async def test_the_output_limit_is_a_length_finish(ollama):
    completion = await ollama(max_output_tokens=3).ask("Tell a long story about a ship.")
    assert (completion.finish, completion.usage.output_tokens) == ("length", 3)


async def test_an_old_message_that_does_not_fit_is_an_error(ollama):
    history = (Message("user", "wave " * 40_000), Message("assistant", "Noted."), Message("user", "Which word?"))
    with pytest.raises(ContextOverflowError):
        await ollama().ask(Prompt("", history))


async def test_a_single_message_that_does_not_fit_is_an_error(ollama):
    with pytest.raises(ContextOverflowError):
        await ollama(context_window=256).ask("wave " * 300)


async def test_a_window_that_fills_during_the_reply_is_an_error(ollama):
    with pytest.raises(ContextOverflowError):
        await ollama(context_window=256, max_output_tokens=100).ask("wave " * 230 + "Tell a long story about a ship.")


async def test_an_unknown_model_is_named(ollama):
    with pytest.raises(ModelError, match="no-such-model") as raised:
        await ollama(model="no-such-model").ask()
    assert raised.value.code == "model_not_found"


@pytest.mark.parametrize("path", ["chat/completions", "responses", "messages"])
async def test_the_other_protocols_against_ollamas_version_of_them(connect, path):
    """The relay hides Ollama's own protocol, which would otherwise be preferred."""

    async def relay(body):
        if path == "responses" and "input" not in body:
            return fail(400, "Use v1/responses.")
        async with aiohttp.request("POST", f"{URL}/v1/{path}", json=body) as response:
            return Raw(await response.read(), response.status)

    async with ModelServer(relay) as server:
        settings = {"provider": "anthropic"} if path == "messages" else {"temperature": 0}
        await use_a_tool(connect(server.base_url, model=MODEL, max_output_tokens=40, **settings))
