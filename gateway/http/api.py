"""The API over HTTP: `POST /api/<verb>`, as the user of a bearer token."""

import asyncio

from aiohttp import web

from ...base.errors import RemitError
from ..dispatch import Api, rejection_in, status_of
from .access import USER, json_response

MAX_BODY = 2**20
"""Of a request and of a reply, as on NATS."""
_BODY_SECONDS = 30


def api_routes(api: Api) -> list[web.RouteDef]:
    async def call(request: web.Request) -> web.Response:
        if request.method != "POST":
            raise RemitError("bad_method", "every verb takes POST, with a JSON object as the body")
        verb = request.match_info["verb"].rstrip("/").lower()
        body = await read_body(request, advice="a file goes to /api/uploads/NAME" if verb == "submit" else "")
        reply = await api.call(request[USER], verb, body, request.headers, MAX_BODY)
        rejection = rejection_in(verb, reply)
        return json_response(reply, status_of(rejection) if rejection else 200)

    return [web.route("*", "/api/{verb:.*}", call)]


async def read_body(request: web.Request, limit: int = MAX_BODY, advice: str = "") -> bytes:
    too_large = RemitError("too_large", f"a request's body is at most {limit:,} bytes{advice and f'; {advice}'}")
    if (request.content_length or 0) > limit:
        raise too_large
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            return await request.clone(client_max_size=limit).read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except (web.RequestPayloadError, ConnectionError):
        raise RemitError("bad_request", "the body is cut short, or not encoded as its headers say") from None
    except TimeoutError:
        raise RemitError("timeout", f"the body did not arrive within {_BODY_SECONDS} seconds") from None
