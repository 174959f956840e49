"""A Chat Completions server that gives the reference mission's replies at once, streamed or whole."""

import contextlib
import json
import sys

import uvloop
from aiohttp import web
from mission import TEXT, TOOL_STEPS
from servers import free_port, server


@contextlib.contextmanager
def model_server():
    """Runs it in a process of its own, and gives its URL."""
    port = free_port()
    with server([sys.executable, __file__, str(port)], port):
        yield f"http://127.0.0.1:{port}/v1"


async def complete(request):
    body = await request.json()
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    assert all(result == TEXT for result in results), results
    message, finish = {"role": "assistant", "content": TEXT}, "stop"
    if (n := len(results)) < TOOL_STEPS:
        function = {"name": "step", "arguments": json.dumps({"n": n})}
        message["tool_calls"] = [{"index": 0, "id": f"call_{n}", "type": "function", "function": function}]
        finish = "tool_calls"
    usage = {"prompt_tokens": 100, "completion_tokens": 100, "total_tokens": 200}
    reply, choice = (
        {"id": "r", "created": 1, "model": "stand-in", "usage": usage},
        {"index": 0, "finish_reason": finish},
    )
    if not body.get("stream"):
        return web.json_response(reply | {"object": "chat.completion", "choices": [choice | {"message": message}]})
    chunk = json.dumps(reply | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]})
    return web.Response(text=f"data: {chunk}\n\ndata: [DONE]\n\n", content_type="text/event-stream")


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=uvloop.new_event_loop())
