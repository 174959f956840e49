"""The routes. The SDK is imported at the first request."""

import codecs
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from ipaddress import ip_address

from aiohttp import ETag, web
from yarl import URL

from ...actors.remote.numbers import protected
from ...base.errors import RemitError
from ...base.text import quoted
from ...events.definition import Card
from ...events.ids import is_id
from ..context import ServerContext
from ..dispatch import MAX_OPEN_FOR_USER
from ..http.access import USER, json_response, public
from ..http.api import MAX_BODY, read_body
from ..http.asgi import bridge
from ..http.files import UPLOAD_ADVICE
from .key import CardKey
from .lazy import LazyServer
from .push import pushing
from .records import A2aCall

_MAX_BODY = 8 << 20
"""Room for a message's files in base64, beside the body of a mission."""
_LARGE_AT_ONCE = 8
_CARD_SECONDS = 60


@asynccontextmanager
async def a2a_routes(gateway: ServerContext) -> AsyncGenerator[list[web.RouteDef]]:
    deployment, settings = gateway.runtime.deployment, gateway.settings.a2a
    key, tokens = CardKey(deployment.keys.card_seed), gateway.tokens
    server, open = LazyServer(gateway, key), Counter[str]()

    async def agent_of(request: web.Request) -> Card:
        name = request.match_info["agent"]
        if not (is_id(name) and (card := await deployment.directory.card(name)) and card.a2a):
            raise RemitError("not_found", f"no agent {quoted(name)} is offered over A2A; `a2a = true` offers one")
        return card

    def base_of(request: web.Request) -> str:
        return settings.url.strip().rstrip("/") or _own_address(request)

    @public
    async def keys(_: web.Request) -> web.Response:
        return json_response({"keys": [key.jwk]})

    @public
    async def card(request: web.Request) -> web.Response:
        agent, base = await agent_of(request), base_of(request)
        version = (request.headers.get("A2A-Version") or request.query.get("A2A-Version", "")).strip()
        served = (await server.get()).card(agent, base, legacy=version == "" or version.startswith("0."))
        is_known = any(tag.value in (served.tag, "*") for tag in request.if_none_match or ())
        response = web.Response(status=304) if is_known else json_response(served.fields)
        response.etag, response.last_modified = ETag(served.tag, is_weak=True), int(served.since)
        response.headers.update({"Cache-Control": f"max-age={_CARD_SECONDS}", "Vary": "A2A-Version"})
        return response

    async def operate(request: web.Request) -> web.StreamResponse:
        user, base = request[USER], base_of(request)
        call = A2aCall(await gateway.caller(user), await agent_of(request), base)
        body = protected((await read_body(request, _MAX_BODY, UPLOAD_ADVICE)).removeprefix(codecs.BOM_UTF8))
        headers = [(name.lower(), value) for name, value in request.raw_headers]
        if "A2A-Version" in request.query and "A2A-Version" not in request.headers:
            headers.append((b"a2a-version", request.query["A2A-Version"].encode(errors="replace")))
        if open[user] >= MAX_OPEN_FOR_USER:
            raise RemitError("busy", "too many requests are waiting for their answers; try again shortly")
        weight = (
            MAX_OPEN_FOR_USER // _LARGE_AT_ONCE if len(body) > MAX_BODY else 1
        )  # It stays in memory until answered.
        open[user] += weight
        try:
            application, path = (await server.get()).application, f"/{request.match_info.get('rest', '')}"
            return await bridge(application, request, body, tokens, path=path, headers=headers, auth=call)
        finally:
            open[user] -= weight

    async with pushing(gateway, server):
        yield [
            web.get("/.well-known/jwks.json", keys),
            web.get("/a2a/{agent}/.well-known/agent-card.json", card),
            web.get("/a2a/{agent}/.well-known/agent.json", card),
            web.route("*", "/a2a/{agent}", operate),
            web.route("*", "/a2a/{agent}/{rest:.*}", operate),
        ]


def _own_address(request: web.Request) -> str:
    """The port's URL, taken from the socket: anyone can send a Host header, and the card is signed."""
    name = request.get_extra_info("sockname")
    host, port = name[:2] if isinstance(name, tuple) else ("127.0.0.1", 80)  # A Unix socket has only a path.
    if ip_address(host).is_loopback and request.host.lower() == f"localhost:{port}":
        host = "localhost"
    return str(URL.build(scheme="http", host=host, port=port))
