"""A loopback OpenAI-compatible server whose replies a test writes."""

import asyncio
import inspect
import json
from dataclasses import dataclass, field

from aiohttp import web

from .attachment_rules import attachment_refusal
from .openai_rules import chat_refusal, responses_refusal
from .responses_wire import responses_events


@dataclass
class Answer:
    text: str = ""
    calls: tuple = ()
    usage: tuple | None = None
    finish: str = "stop"


@dataclass
class Raw:
    """Bytes sent as they are. `body` may be an async iterator, to stall or flood."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def say(text, usage=(10, 5), finish="stop"):
    """`usage` is (input tokens, output tokens), or None to report none."""
    return Answer(text, usage=usage, finish=finish)


def call(*calls, text="", usage=(10, 5)):
    """Each call is (tool, arguments). Arguments given as a string are sent as they are."""
    return Answer(text, calls, usage, "tool_calls")


def to(agent, **more):
    """A delegation, for `call`."""
    return ("delegate", {"agent": agent, "objective": f"Work for {agent}.", "context": "I need it.", **more})


def fail(status, body="failed", headers=None):
    """A string becomes the message of an error object; anything else is the JSON body."""
    body = {"error": {"message": body}} if isinstance(body, str) else body
    return Raw(json.dumps(body).encode(), status, {"Content-Type": "application/json", **(headers or {})})


def sse(*events):
    """An event stream in which dicts become `data:` lines and strings are kept."""
    lines = (event if isinstance(event, str) else f"data: {json.dumps(event)}" for event in events)
    return Raw("".join(f"{line}\n\n" for line in lines).encode(), headers={"Content-Type": "text/event-stream"})


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


class ModelServer:
    """`respond(request_body)`, sync or async, is canceled when its client hangs up."""

    def __init__(self, respond):
        self.respond = respond
        self.requests = []
        self.heads = []
        """The path and headers of each request."""
        self.refused = []
        """(cause, body) of each request that a real service would refuse."""
        self.hangups = 0
        self._handlers = set()
        self._closing = False

    async def __aenter__(self):
        app = web.Application(client_max_size=256 << 20)
        app.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.base_url = f"{self.origin}/v1"
        return self

    async def __aexit__(self, *_):
        self._closing = True
        for handler in self._handlers:
            handler.cancel()
        await self._runner.cleanup()

    async def _handle(self, request):
        body = await request.json()
        self.requests.append(body)
        self.heads.append((request.path, request.headers))
        handler = asyncio.current_task()
        self._handlers.add(handler)
        try:
            if cause := _refusal(request.path, body):
                self.refused.append((cause, body))
                return await _send(request, fail(400, cause))
            number = len(self.requests)
            reply = self.respond(body)
            reply = await reply if inspect.isawaitable(reply) else reply
            return await _send(request, _stream(reply, number, body) if isinstance(reply, Answer) else reply)
        except (asyncio.CancelledError, ConnectionError):
            self.hangups += not self._closing
            raise
        finally:
            self._handlers.discard(handler)


def _refusal(path, body):
    if "model" in body and (cause := attachment_refusal(body)):
        return cause
    if path.endswith("/chat/completions"):
        return unpaired(body["messages"]) or chat_refusal(body)
    return responses_refusal(body) if path.endswith("/responses") else None


def unpaired(messages):
    """Why a provider would refuse this history, or None."""
    waiting, seen = set(), set()
    for message in messages:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                return f"result {message.get('tool_call_id')} answers no call"
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            break
        for each in message.get("tool_calls") or ():
            if not each["id"] or each["id"] in seen:
                return f"call id '{each['id']}' is empty or repeated"
            seen.add(each["id"])
            waiting.add(each["id"])
    return f"calls without a result: {sorted(waiting)}" if waiting else None


def _stream(answer, number, body):
    if "input" in body:
        calls = [(f"call_{number}_{index}", *each) for index, each in enumerate(answer.calls)]
        return sse(*responses_events(answer.text, calls, usage=answer.usage, finish=answer.finish))
    size = max(8, len(answer.text) // 8)
    events = [delta(role="assistant")]
    events += [delta(content=answer.text[start : start + size]) for start in range(0, len(answer.text), size)]
    for index, (tool, arguments) in enumerate(answer.calls):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        opening = {"index": index, "id": f"call_{number}_{index}", "type": "function"}
        events.append(delta(tool_calls=[{**opening, "function": {"name": tool, "arguments": text[:3]}}]))
        events.append(delta(tool_calls=[{"index": index, "function": {"arguments": text[3:]}}]))
    events.append(delta(answer.finish))
    if answer.usage:
        events.append({"choices": [], "usage": chat_usage(*answer.usage)})
    return sse(*chunks(events, f"reply-{number}", body["model"]), "data: [DONE]")


def chat_usage(sent, written):
    return {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written}


def chunks(events, id="reply", model="m"):
    """The events with the fields that every chunk of a chat completion has."""
    return [{"id": id, "object": "chat.completion.chunk", "created": 0, "model": model, **each} for each in events]


async def _send(request, raw):
    if isinstance(raw.body, bytes):
        return web.Response(body=raw.body, status=raw.status, headers=raw.headers)
    response = web.StreamResponse(status=raw.status, headers=raw.headers)
    await response.prepare(request)
    async for piece in raw.body:
        await response.write(piece)
    return response
