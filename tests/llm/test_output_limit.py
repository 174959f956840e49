"""The usual output limit must not make a small model unusable."""

import pytest
from support.claude_service import ClaudeService
from support.model_server import fail, say

from remit.actors.decisions.agent import assemble
from remit.config.loading import load_settings
from remit.llm.build import build_model


@pytest.mark.parametrize(
    ("status", "words", "taken"),
    [
        (400, "max_tokens is too large: 16384. This model supports at most 4096 completion tokens", 4096),
        (400, "max_tokens: 16384 > 8192, which is the maximum allowed number of output tokens for m-20241022", 8192),
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 8192),
        (400, "maxOutputTokens is 16384 but the supported range is from 1 (inclusive) to 8193 (exclusive)", 8192),
        (
            400,
            "maximum context length is 8192 tokens. You requested 16390 (6 in the messages, 16384 in the rest)",
            2048,
        ),
        (413, "Request too large for model m on tokens per minute (TPM): Limit 8000, Requested 16390", 2000),
    ],
)
async def test_a_limit_that_the_server_refuses_is_lowered_once(talk, status, words, taken):
    server, client = await talk(lambda body: fail(status, words) if body["max_tokens"] > taken else say("Hi."))
    assert [(await client.ask()).reply.text for _ in range(2)] == ["Hi."] * 2
    assert [body["max_tokens"] for body in server.requests] == [16_384, taken, taken]


async def test_a_long_prompt_does_not_lower_the_limit(talk):
    words = "maximum context length is 128000 tokens. You requested 136384 (120000 in the messages, 16384 in the rest)"
    server, client = await talk(fail(400, words))
    assert ((await client.error()).code, len(server.requests)) == ("context_overflow", 1)


async def test_a_limit_too_low_for_a_thinking_budget_is_not_refused(talk):
    settings = {"model": "claude-haiku-4-5", "reasoning_effort": "low", "max_output_tokens": 64}
    _, client = await talk(ClaudeService(lambda body: say("Hi.")), provider="anthropic", **settings)
    assert (await client.ask()).reply.text == "Hi."


@pytest.mark.parametrize(
    ("table", "room"),
    [
        ('provider = "openai"\nmodel = "gpt-3.5-turbo"', 16_385 - 4096),
        ('provider = "ollama"\nmodel = "qwen3"\ncontext_window = 8192\nfallbacks = ["large"]', 8192 - 2048),
    ],
)
def test_a_small_window_leaves_three_quarters_to_the_prompt(tmp_path, table, room):
    large = '[models.large]\nprovider = "anthropic"\nmodel = "claude-sonnet-4-5"'
    (file := tmp_path / "remit.toml").write_text(f"[agents.a]\n{large}\n[models.default]\n{table}")
    settings = load_settings(file)
    assert assemble("a", settings, {}, (), build_model("default", settings.models)).definition.prompt_room == room
