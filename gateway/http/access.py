"""Who is calling over HTTP. Every route on the port needs a token, unless its handler is marked `public`."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from msgspec import json

from ...base.customers import acting_user
from ...base.errors import RemitError
from ...base.json import Json
from ...broker.stores.tokens import Tokens
from ..dispatch import error_reply, status_of
from .cookies import SESSION_HEADER, token_from_cookie
from .throttle import WINDOW_SECONDS, Throttle, credential_in

H = TypeVar("H", bound=Handler)
T = TypeVar("T")

USER = web.RequestKey("user", str)
"""`request[USER]` is the token's user, or the customer that they act for, in every handler that is not public."""

_BROKER_SECONDS = 5
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_HEADERS_FOR = {401: {"WWW-Authenticate": 'Bearer realm="remit"'}, 405: {"Allow": "POST"}}


class _ThrottledError(RemitError):
    pass


def public(handler: H) -> H:
    handler.__dict__["is_public"] = True
    return handler


def signs_in(handler: H) -> H:
    """Marks a handler that is public, and checks a credential itself. Its failures are throttled."""
    handler.__dict__["signs_in"] = True
    return public(handler)


def guard(tokens: Tokens) -> Middleware:
    """Authenticates before a body is read, and turns a handler's RemitError into the API's error reply."""
    throttle = Throttle()

    async def throttled(request: web.Request, check: Callable[[], Awaitable[T]], credential: bytes | None) -> T:
        refusal = None
        if not throttle.admits(request, credential):
            refusal = _ThrottledError("busy", "too many sign-ins from this address have failed; try again in a minute")
            # The provider's tokens are new every few minutes, and a signature cannot be guessed.
            is_jwt = request.headers.get("Authorization", "").count(".") == 2 and SESSION_HEADER not in request.headers
            if not (credential and tokens.check_other and is_jwt):
                raise refusal
        try:
            outcome = await check()
        except RemitError as error:
            if error.code == "unauthorized" and not refusal:
                throttle.failed(request, credential)
            raise refusal or error from None
        throttle.accepted(credential)
        return outcome

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        route = request.match_info
        try:
            _refuse_other_sites(request)
            if getattr(route.handler, "signs_in", False):
                return await throttled(request, lambda: handler(request), None)
            if not (route.http_exception or getattr(route.handler, "is_public", False)):
                check, credential = partial(bearer, request, tokens), credential_in(request)
                user = await (throttled(request, check, credential) if credential else check())
                request[USER] = acting_user(user, request.headers)
            return await handler(request)
        except RemitError as error:
            response = json_response(error_reply(error), status_of(error))
            if isinstance(error, _ThrottledError):
                response.headers["Retry-After"] = str(WINDOW_SECONDS)
            if request.content.exception():  # aiohttp hangs up after a broken body, so the client must not reuse this.
                response.force_close()
            return response

    return guarded


async def add_safe_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


def _refuse_other_sites(request: web.Request) -> None:
    """Refuse API requests from other sites' pages. A browser marks those, and a page cannot change the mark."""
    if request.path.startswith("/api/") and request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        raise RemitError("forbidden", "the API does not answer the pages of other sites")


def json_response(reply: Json, status: int = 200) -> web.Response:
    headers = _HEADERS_FOR.get(status)
    return web.Response(body=json.encode(reply), status=status, headers=headers, content_type="application/json")


def token_in(request: web.Request) -> str:
    if SESSION_HEADER in request.headers and request.path.startswith("/api/"):
        return token_from_cookie(request)
    scheme, _, text = request.headers.get("Authorization", "").strip().partition(" ")
    if scheme.lower() != "bearer":
        raise RemitError("unauthorized", "send the header `Authorization: Bearer TOKEN`; `remit token USER` prints one")
    return text.strip()


async def bearer(request: web.Request, tokens: Tokens) -> str:
    return await from_broker(tokens.user_of(token_in(request)), "the token cannot be checked")


async def from_broker(work: Awaitable[T], otherwise: str) -> T:
    """Await `work` for a few seconds only. It would wait out an outage, which a user signing in should hear of."""
    try:
        async with asyncio.timeout(_BROKER_SECONDS):
            return await work
    except TimeoutError:
        raise RemitError("unavailable", f"the broker does not answer, so {otherwise}") from None
