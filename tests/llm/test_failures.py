import asyncio
import itertools
import subprocess
import sys
import time
from email.utils import formatdate

import pytest
from support.model_server import Raw, delta, fail, say, sse
from support.wire import anthropic_events, lines, ollama_whole, stream

from remit.events.values import Message, Prompt
from remit.llm import attempt
from remit.llm.failures import error_response
from remit.llm.model import ContextOverflowError


def gemini_429(*details):
    return fail(429, [{"error": {"code": 429, "message": "Quota exceeded", "details": details}}])


OVERFLOWS = [
    ("openai", fail(400, {"error": {"message": "Too long.", "code": "context_length_exceeded"}})),
    ("openai", fail(400, {"object": "error", "message": "This model's maximum context length is 4096 tokens."})),
    ("openai", fail(400, {"error": {"message": "", "type": "exceed_context_size_error"}})),
    ("gemini", fail(400, [{"error": {"message": "The input token count (9) exceeds the maximum number of tokens"}}])),
    ("openrouter", sse({"error": {"code": 400, "message": "This endpoint's maximum context length is 8192 tokens"}})),
    ("groq", fail(400, "Please reduce the length of the messages or completion.")),
    ("groq", fail(413, "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 9000")),
    ("groq", fail(429, "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 9000")),
    ("together", fail(422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4097")),
    ("anthropic", fail(400, "prompt is too long: 210000 tokens > 200000 maximum")),
    ("anthropic", stream("anthropic", anthropic_events("so far", stop="model_context_window_exceeded"))),
    ("ollama", fail(400, {"error": "the input length exceeds the context length"})),
    ("ollama", lines(ollama_whole("so far") | {"done_reason": "length"})),
]


@pytest.mark.parametrize(("provider", "reply"), OVERFLOWS)
async def test_overflow_is_its_own_error_and_is_not_retried(talk, provider, reply):
    server, client = await talk(reply, provider=provider, retries=2)
    assert isinstance(await client.error(), ContextOverflowError)
    assert (len(server.requests), client.pieces) == (1, [])


@pytest.mark.parametrize(
    ("reply", "code", "attempts"),
    [
        *((fail(status), "model_unavailable", 3) for status in (408, 409, 500, 502, 503, 529)),
        *((fail(status), "model_rate_limited", 3) for status in (429, 498)),
        (fail(400, "the schema of a tool is wrong"), "model_request_refused", 1),
        (fail(400, headers={"x-should-retry": "true"}), "model_request_refused", 3),
        (fail(500, headers={"x-should-retry": "false"}), "model_unavailable", 1),
        (fail(401), "model_key_refused", 1),
        (fail(400, [{"error": {"message": "API key not valid."}}]), "model_key_refused", 1),
        (fail(402), "model_quota", 1),
        (fail(403, "flagged by moderation"), "model_request_refused", 1),
        (fail(404), "model_not_found", 1),
        (fail(307, headers={"Location": "/elsewhere"}), "model_not_found", 1),
        (fail(429, {"error": {"code": "insufficient_quota"}}), "model_quota", 1),
        (fail(429, headers={"Retry-After": "600"}), "model_rate_limited", 1),
        (gemini_429({"violations": [{"quotaId": "RequestsPerDayPerProject"}]}), "model_quota", 1),
        (gemini_429({"retryDelay": "0.01s"}), "model_rate_limited", 3),
        (fail(400, {"error": {"code": "tool_use_failed", "failed_generation": "<fn"}}), "model_bad_reply", 3),
        (sse(delta(content="a"), {"error": {"code": "tool_use_failed"}}), "model_bad_reply", 3),
        (sse(": OPENROUTER PROCESSING", delta(content="a"), {"error": {"code": 502}}), "model_unavailable", 3),
        (fail(200, {"error": {"code": 402, "message": "No credit"}}), "model_quota", 1),
        (fail(200, {"choices": [{"error": {"code": 502}}]}), "model_unavailable", 3),
        (sse({**delta("stop"), "x_groq": {"error": "over_capacity"}}), "model_unavailable", 3),
        (sse(delta(content="a"), "data: [DONE]"), "model_interrupted", 3),
        (sse(delta("tool_calls")), "model_bad_reply", 3),
        (sse(delta("error")), "model_bad_reply", 3),
        (Raw(b"<html>Sign in</html>"), "model_bad_reply", 3),
        (Raw(b"[" * 100_000), "model_bad_reply", 3),
    ],
)
async def test_what_is_retried(talk, reply, code, attempts):
    server, client = await talk(reply, retries=2)
    assert ((await client.error()).code, len(server.requests)) == (code, attempts)


def test_every_spelling_of_a_requested_wait():
    def wait(body="", **headers):
        return error_response(429, body, {name.replace("_", "-"): value for name, value in headers.items()}).wait

    assert (wait(retry_after="7"), wait(retry_after_ms="250", retry_after="7")) == (7, 0.25)
    assert (wait('[{"error": {"details": [{"retryDelay": "45.8s"}]}}]'), wait(retry_after="soon")) == (45.8, 0)
    assert 50 < wait(retry_after=formatdate(time.time() + 100, usegmt=True)) <= 100


async def test_a_requested_wait_is_kept(talk):
    _, client = await talk(fail(429, headers={"retry-after-ms": "200"}), say("ok"), retries=1)
    start = time.monotonic()
    assert (await client.ask()).reply.text == "ok"
    assert time.monotonic() - start >= 0.2


async def test_a_silent_server_times_out(talk):
    _, client = await talk(lambda _: asyncio.Future(), timeout_seconds=0.05)
    assert (await client.error()).code == "model_timeout"


async def test_an_endless_reply_is_refused(talk, monkeypatch):
    async def flood():
        for piece in itertools.repeat(b"x" * 65536):
            yield piece

    monkeypatch.setattr(attempt, "BASE_REPLY_BYTES", 100_000)
    _, client = await talk(Raw(flood()), max_output_tokens=10)
    assert (await client.error()).code == "model_reply_too_large"


async def test_a_providers_words_stay_one_short_printable_line(talk):
    _, client = await talk(fail(400, "first\n\x1b[2Jsecond \ud800" + "x" * 5000))
    message = (await client.error()).message
    assert message.isprintable() and "first [2Jsecond" in message and len(message) < 450


async def test_a_missing_key_is_named_before_anything_is_sent(talk):
    server, client = await talk(say("ok"), api_key_env="NO_SUCH_KEY")
    assert "NO_SUCH_KEY, which is not set" in (await client.error()).message
    assert not server.requests


@pytest.fixture
def chain(serve, connect):
    async def make(*replies):
        servers = [await serve(reply) for reply in replies]
        others = {
            f"m{number}": {"provider": "openai", "base_url": server.base_url, "model": f"m{number}", "retries": 0}
            for number, server in enumerate(servers[1:], 1)
        }
        return servers, connect(servers[0].base_url, others, fallbacks=list(others), retries=1)

    return make


async def test_fallbacks_are_tried_in_order_after_the_retries(chain):
    servers, client = await chain(sse(delta(content="half")), fail(401), say("whole"), say("unused"))
    completion = await client.ask()
    assert (completion.model, client.pieces) == ("m2", ["whole"])
    assert [len(server.requests) for server in servers] == [2, 1, 1, 0]


async def test_the_gate_is_awaited_once_before_every_attempt(chain):
    servers, client = await chain(fail(503), fail(401), say("whole"))
    sent_before = []

    async def gate():
        sent_before.append(sum(len(server.requests) for server in servers))

    await client.model.complete(Prompt("", (Message("user", "Hello"),)), 1, client.on_text, gate)
    assert sent_before == [0, 1, 2, 3]


async def test_when_every_model_fails_each_cause_is_given(chain):
    _, client = await chain(fail(503, "busy"), fail(404, "gone"))
    error = await client.error()
    assert error.code == "model_unavailable" and "busy; then model 'm1'" in error.message and "gone" in error.message


async def test_overflow_goes_to_the_runtime_rather_than_to_a_fallback(chain):
    too_long = fail(400, "prompt is too long")
    servers, client = await chain(too_long, say("unused"))
    assert isinstance(await client.error(), ContextOverflowError) and not servers[1].requests
    _, client = await chain(fail(503), too_long)
    assert isinstance(await client.error(), ContextOverflowError)


LAZY = """
import asyncio, sys, threading
from remit.events.values import Prompt
from remit.llm.build import build_model
from remit.llm.settings import ModelSettings

model = build_model("m", {"m": ModelSettings("openai", sys.argv[1], "m")})
print("aiohttp" in sys.modules)

def report(event, arguments):
    if event == "import" and arguments[0] == "aiohttp":
        print(threading.current_thread() is threading.main_thread())

async def main():
    print((await model.complete(Prompt("", ()), 1, lambda text: None)).reply.text)
    await model.close()

sys.addaudithook(report)
asyncio.run(main())
"""


async def test_the_http_client_is_loaded_at_the_first_call_and_off_the_event_loop(serve):
    server = await serve(say("ok"))
    output = await asyncio.to_thread(subprocess.check_output, [sys.executable, "-c", LAZY, server.base_url], text=True)
    assert output.split() == ["False", "False", "ok"]
