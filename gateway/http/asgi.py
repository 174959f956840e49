"""Hosts an ASGI application, such as an SDK's routes, on the one aiohttp port."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from aiohttp import web

from ...base.errors import RemitError
from ...broker.stores.tokens import Tokens
from .access import token_in

Message = MutableMapping[str, Any]
Application = Callable[
    [Message, Callable[[], Awaitable[Message]], Callable[[Message], Awaitable[None]]], Awaitable[None]
]

_WIND_DOWN_SECONDS = 5
_TOKEN_SECONDS = 2


async def bridge(
    application: Application, request: web.Request, body: bytes, tokens: Tokens, **more: Any
) -> web.StreamResponse:
    """Pass one request to the application, with `more` in its scope.

    It ends if the client leaves or its token expires.
    """
    response, ended, unread = web.StreamResponse(), asyncio.Event(), [body]

    async def receive() -> Message:
        if unread:
            return {"type": "http.request", "body": unread.pop(), "more_body": False}
        await ended.wait()  # To answer at once would make a streaming response spin.
        return {"type": "http.disconnect"}

    async def send(message: Message) -> None:
        if ended.is_set():
            return
        try:
            if message["type"] == "http.response.start":
                response.set_status(message["status"])
                for name, value in message.get("headers", ()):
                    response.headers.add(name.decode("latin-1"), value.decode("latin-1"))
                await response.prepare(request)
                return
            await response.write(message.get("body", b""))
            if message.get("more_body"):
                return
            await response.write_eof()
        except ConnectionError:
            pass
        ended.set()

    scope = {
        "type": "http",
        "asgi": {"version": "3.0"},
        "http_version": "1.1",
        "method": request.method,
        "scheme": request.scheme,
        "path": request.path,
        "raw_path": request.rel_url.raw_path.encode(),
        "query_string": request.rel_url.raw_query_string.encode(),
        "root_path": "",
        "headers": [(name.lower(), value) for name, value in request.raw_headers],
    }
    running = asyncio.ensure_future(application(scope | more, receive, send))
    lapse = asyncio.create_task(_lapse(request, tokens))
    try:
        await asyncio.wait([running, lapse], return_when=asyncio.FIRST_COMPLETED)
        if running.done():
            running.result()
        else:
            ended.set()
            running.cancel()
            # While the client is still there, or MCP would take this for its wish to cancel the mission.
            await asyncio.wait([running], timeout=_WIND_DOWN_SECONDS)
            if not response.prepared:
                raise lapse.result()
    except asyncio.CancelledError:
        ended.set()
        # A client may leave as soon as it has its answer. Cut off then, MCP would drop the session it just opened.
        if response.prepared:
            await asyncio.wait([running], timeout=_WIND_DOWN_SECONDS)
        raise
    finally:
        running.cancel()
        lapse.cancel()
    return response


async def _lapse(request: web.Request, tokens: Tokens) -> RemitError:
    """Returns once the token that let this request in would be refused. A broker that is away refuses nobody."""
    while True:
        await asyncio.sleep(_TOKEN_SECONDS)
        try:
            await tokens.user_of(token_in(request))
        except RemitError as error:
            if error.code == "unauthorized":
                return error
