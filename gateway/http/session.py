"""Signing in and out. A program gets a token, and the console a cookie."""

from aiohttp import web
from msgspec import Struct
from msgspec.structs import asdict

from ...api.common import Name, Request
from ...base.errors import RemitError
from ...base.json import Json
from ...broker.stores.tokens import Tokens, id_in
from ..context import ServerContext
from ..verbs.requests import read_request
from .access import USER, from_broker, json_response, signs_in, token_in
from .api import read_body
from .cookies import SESSION_HEADER, handle_of, set_cookie

SESSION_SECONDS = 7 * 86_400
_LONGEST_TOKEN_SECONDS = 366 * 86_400


class SignIn(Request, frozen=True, kw_only=True):
    """The one-time code of a sign-in link."""

    code: Name


class Session(Struct):
    """Whose token this is, and what the console needs to know of them."""

    user: str
    name: str
    zero_knowledge: bool
    """Then this is their server, which cannot read their data."""
    trace_url: str
    """With `{trace_id}` in it, or empty."""
    audits: bool
    read_only: bool
    time_zone: str
    """Empty if they have none, and then the browser's counts."""
    currency: str
    """That of costs, such as USD. Empty if it is not known."""


def session_routes(gateway: ServerContext, tokens: Tokens) -> list[web.RouteDef]:
    async def redeem(request: web.Request) -> str:
        code = read_request(await read_body(request), SignIn).code
        return await from_broker(tokens.redeem(code, SESSION_SECONDS), "the link cannot be checked")

    @signs_in
    async def sign_in(request: web.Request) -> web.Response:
        return json_response({"token": await redeem(request)})

    @signs_in
    async def sign_in_browser(request: web.Request) -> web.Response:
        if "Authorization" in request.headers:
            token, seconds = token_in(request), _LONGEST_TOKEN_SECONDS
            if tokens.check_other and token.count(".") == 2:
                raise RemitError(
                    "unauthorized", "the provider's tokens are for the API; sign in with your company account"
                )
        else:
            token, seconds = await redeem(request), SESSION_SECONDS
        user = await from_broker(tokens.user_of(token), "the token cannot be checked")
        response = json_response({"handle": handle_of(token), "user": user})
        set_cookie(request, response, token, seconds)
        return response

    async def session(request: web.Request) -> web.Response:
        return json_response(await from_broker(_session(gateway, request[USER]), "the user cannot be looked up"))

    async def sign_out(request: web.Request) -> web.Response:
        id = id_in(text := token_in(request))
        await from_broker(tokens.revoke(lambda token: token.is_session and token.id == id), "the token may still work")
        response = json_response({})
        if SESSION_HEADER in request.headers:
            set_cookie(request, response, text, 0)
        return response

    path = "/api/session"
    return [
        web.post(path, sign_in),
        web.put(path, sign_in_browser),
        web.get(path, session, allow_head=False),
        web.delete(path, sign_out),
    ]


async def _session(gateway: ServerContext, id: str) -> Json:
    caller, trace_url = await gateway.caller(id), gateway.settings.console.trace_url
    user, is_sealed = caller.user, await caller.deployment.keys.is_zero_knowledge(caller.id)
    return asdict(
        Session(
            caller.id,
            user.name,
            is_sealed,
            trace_url,
            bool(user.audits),
            user.scope.read_only,
            user.time_zone,
            gateway.settings.currency,
        )
    )
