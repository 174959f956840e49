"""A reply that cannot be used costs a bounded number of attempts, names its cause, and runs nothing."""

from support.model_server import Answer, fail, say, sse

TOOLS = '''
@tool
def purge(days: int = 0) -> None:
    """Purge."""
    record("purge")
'''
FAILURES = [
    (Answer(calls=[("purge", "")], finish="content_filter"), "model_refused", 1),
    (Answer(calls=[("purge", {}), ("purge", '{"da')], finish="length"), "output_limit", 1),
    (Answer(calls=[("purge", {}), ("purge", '{"da')], usage=(10, 100), finish="tool_calls"), "output_limit", 1),
    (say(" \n"), "model_empty_reply", 2),
    (say("<think>Hm.</think>"), "model_empty_reply", 2),
    (say('{"name": "purge", "arguments": {"days": 1}}'), "call_as_text", 4),
    (say('Now.\n<tool_call>\n{"name": "purge", "arguments": {}}\n</tool_call>'), "call_as_text", 4),
    (sse({"error": {"code": "invalid_prompt", "message": "Flagged."}}), "model_refused", 1),
    (sse({"error": {"type": "billing_error", "message": "Pay."}}), "model_quota", 1),
    (fail(400, "This request exceeded model token limit 9000"), "context_overflow", 1),
    (fail(400, "Too many tokens in your request"), "context_overflow", 1),
    (fail(400, "max_tokens is too large: the model supports 10 completion tokens"), "model_request_refused", 1),
]


async def test_each_ends_with_its_cause(team):
    config = team.configure({"clerk": "tools = { purge = 'auto' }\ndaily_tokens = 1000000"}, TOOLS)
    config.write_text(config.read_text().replace("retries = 0", "retries = 1"))
    await team.here()
    for number, (reply, code, attempts) in enumerate(FAILURES):
        team.model.requests.clear()
        team.scripts["clerk"] = lambda _, reply=reply: reply
        await team.submit("clerk", id=f"m{number}")
        error = (await team.ended(f"m{number}"))["error"]
        assert (error["code"], team.ledger) == (code, []), reply
        # One more where the request is sent again with another name for the output limit.
        assert len(team.model.requests) - attempts in ((0, 1) if code == "model_request_refused" else (0,)), reply


async def test_the_answer_is_found_in_what_surrounds_it(team):
    team.configure({"sums": "output_schema = { type = 'object', required = ['total'] }", "plain": ""})
    await team.here()
    texts = ['<think>{"total": 3}?</think>{"total": 4}', 'Here:\n```json\n{"total": 4}\n```\nBye.', 'So {"total": 4}.']
    for number, text in enumerate(texts):
        team.scripts["sums"] = [say(text)]
        await team.submit("sums", id=f"m{number}")
        assert (await team.completed(f"m{number}"))["result"]["data"] == {"total": 4}
    team.scripts["plain"] = [say("<think>Hm.</think>\n\nUse a <think> tag.")]
    await team.submit("plain")
    assert (await team.completed())["result"]["text"] == "Use a <think> tag."


async def test_a_small_budget_lowers_the_output_limit(team):
    config = team.configure({"clerk": ""})
    config.write_text(config.read_text().replace("max_output_tokens = 100\n", ""))
    await team.here()
    for tokens in (200_000, 6000):
        await team.submit("clerk", id=f"m{tokens}", limits={"tokens": tokens})
        await team.completed(f"m{tokens}")
    assert [request["max_tokens"] for request in team.model.requests] == [16_384, 4096]
