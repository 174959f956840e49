"""Caching, signed thinking and effort, against a mock that holds Anthropic's rules."""

import pytest
from msgspec.structs import replace
from support.claude_service import ClaudeService
from support.model_server import call, say

from remit.events.values import Message, Prompt, ToolSpec

START = Prompt("Be exact. " * 500, (Message("user", "Go."),), (ToolSpec("f", "", {"type": "object"}),))


@pytest.fixture
async def claude(talk):
    service = ClaudeService(lambda body: call(*[("f", {})] * 15), thinks=100)
    return service, *await talk(service, provider="anthropic", model="claude-sonnet-5-5")


async def steps(client, prompt, count):
    for _ in range(count):
        reply = (await client.ask(prompt)).reply
        results = (Message("tool", "done", call_id=each.id) for each in reply.calls)
        said = Message("assistant", reply.text, reply.calls, reply.extra)
        prompt = replace(prompt, messages=(*prompt.messages, said, *results))
    return prompt


def thinking(body):
    return [turn["content"][0]["type"] == "thinking" for turn in body["messages"][1::2]]


async def test_each_step_reads_all_of_the_last_from_the_cache_however_many_calls_it_made(claude):
    service, server, client = claude
    usage = (await client.ask(await steps(client, START, 3))).usage
    before = service.usages[-2]
    assert usage.cached_tokens == before["cache_read_input_tokens"] + before["cache_creation_input_tokens"]
    assert 0 < usage.cache_write_tokens == usage.input_tokens - usage.cached_tokens
    assert thinking(server.requests[-1]) == [True] * 3


@pytest.mark.parametrize(
    "change",
    [
        lambda prompt: replace(prompt, messages=(Message("user", "Go. [Shortened.]"), *prompt.messages[1:])),
        lambda prompt: replace(prompt, system="Other."),
        lambda prompt: replace(prompt, tools=(*prompt.tools, ToolSpec("g", "", {"type": "object"}))),
    ],
)
async def test_a_changed_prefix_costs_no_refusal_and_later_thinking_is_kept(claude, change):
    service, server, client = claude
    await steps(client, change(await steps(client, START, 2)), 3)
    assert (service.refused, thinking(server.requests[-1])) == ([], [False, False, True, True])


async def test_thinking_that_is_void_for_an_unseen_cause_is_refused_once(claude):
    service, server, client = claude
    prompt = await steps(client, START, 2)
    service.account = "second"
    await steps(client, prompt, 3)
    assert (len(service.refused), thinking(server.requests[-1])) == (1, [False, False, True, True])


@pytest.mark.parametrize(
    ("model", "effort", "sent", "level"),
    [
        ("claude-sonnet-5-5", None, None, None),
        ("claude-sonnet-5-5", "none", {"type": "between_tools"}, None),
        ("claude-sonnet-5-5", "xhigh", {"type": "adaptive"}, "xhigh"),
        ("claude-opus-5-5", "none", {"type": "adaptive"}, "low"),
        ("claude-sonnet-4-6", "xhigh", {"type": "adaptive"}, "max"),
        ("claude-haiku-4-5", "none", {"type": "disabled"}, None),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "high", {"type": "enabled", "budget_tokens": 3000}, None),
    ],
)
async def test_effort_is_sent_as_each_generation_takes_it(talk, model, effort, sent, level):
    settings = {"model": model, "reasoning_effort": effort, "max_output_tokens": 4000}
    server, client = await talk(ClaudeService(lambda body: say("{}")), provider="anthropic", **settings)
    await client.ask(replace(START, output_schema={"type": "object", "properties": {}, "additionalProperties": False}))
    (body,) = server.requests
    assert (body.get("thinking"), body["output_config"].get("effort")) == (sent, level)


async def test_anthropics_sdk_reads_the_mocks_replies_and_refusals(serve):
    import anthropic

    server = await serve(ClaudeService(lambda body: call(("f", {"a": 1}), text="On it."), thinks=5))
    asked = {"model": "m", "max_tokens": 99, "messages": [{"role": "user", "content": "Go."}]}
    async with anthropic.AsyncAnthropic(base_url=server.origin, api_key="none", max_retries=0) as sdk:
        async with sdk.messages.stream(**asked) as stream:
            streamed = await stream.get_final_message()
        for message in (streamed, await sdk.messages.create(**asked)):
            thought, text, use = anthropic.types.Message.model_validate(message.to_dict()).content
            assert thought.signature and (text.text, use.input) == ("On it.", {"a": 1})
        marked = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}
        with pytest.raises(anthropic.BadRequestError, match="maximum of 4"):
            await sdk.messages.create(**asked, system=[marked] * 5)
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": use.id}]}
        asked["messages"] += [{"role": "assistant", "content": message.content}, result]
        await sdk.messages.create(**asked)
        with pytest.raises(anthropic.BadRequestError, match="different conversation"):
            await sdk.messages.create(**asked, system="Other.")
