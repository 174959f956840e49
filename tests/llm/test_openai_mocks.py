"""The chat completions and Responses mocks, as OpenAI's own SDK sees them."""

import openai
import pytest
from support.model_server import call, sse
from support.responses_wire import message_item, responses_events
from support.wire import streamed, whole

HI = [{"role": "user", "content": "Hi"}]
CALLS = [("c", "f", {"a": 1})]


@pytest.fixture
async def sdk(serve):
    """Makes a client that checks every reply against the SDK's types."""
    clients = []

    async def make(*replies):
        url = (await serve(*replies)).base_url
        clients.append(openai.AsyncOpenAI(base_url=url, api_key="k", max_retries=0, _strict_response_validation=True))
        return clients[-1]

    yield make
    for client in clients:
        await client.close()


async def test_the_sdk_reads_chat_completions(sdk):
    client = await sdk(
        call(("f", {"a": 1}), text="On it"), streamed("openai", "On it", CALLS), whole("openai", "On it", CALLS)
    )
    replies = []
    for _ in range(2):
        async with client.chat.completions.stream(model="m", messages=HI) as stream:
            replies.append(await stream.get_final_completion())
    for reply in [*replies, await client.chat.completions.create(model="m", messages=HI)]:
        message = reply.choices[0].message
        assert (message.content, message.tool_calls[0].function.arguments) == ("On it", '{"a": 1}')


async def test_the_sdk_reads_responses(sdk):
    first = [
        {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "s"},
        message_item("On ", "commentary"),
    ]
    client = await sdk(call(("f", {"a": 1}), text="On it"), sse(*responses_events("it", CALLS, first)))
    for _ in range(2):
        async with client.responses.stream(model="m", input=HI) as stream:
            reply = await stream.get_final_response()
        assert (reply.output_text, reply.output[-1].arguments) == ("On it", '{"a": 1}')


async def test_the_mocks_refuse_what_openai_refuses(sdk):
    client = await sdk(call())
    plain = {"name": "f", "parameters": {"type": "object"}}
    for functions, words in [
        ([plain | {"name": f"f{n}"} for n in range(129)], "array too long"),
        ([plain | {"name": "a.b"}], "does not match pattern"),
        ([plain | {"strict": True}], "additionalProperties"),
        ([plain | {"parameters": {"anyOf": []}}], "top level"),
        ([plain | {"parameters": {"type": "object", "properties": {"a": {"type": "array"}}}}], "missing items"),
    ]:
        tools = [{"type": "function", "function": each} for each in functions]
        with pytest.raises(openai.BadRequestError, match=words):
            await client.chat.completions.create(model="gpt-5.4", messages=HI, tools=tools)
        with pytest.raises(openai.BadRequestError, match=words):
            await client.responses.create(
                model="gpt-5.4", input=HI, tools=[{"type": "function", **f} for f in functions]
            )
