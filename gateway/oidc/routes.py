"""`/api/oidc`, by which the console signs in. Its tab keeps the state of the flow, so any `serve` can finish it."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import Annotated
from urllib.parse import urlsplit

from aiohttp import web
from msgspec import Meta

from ...api.common import Request
from ...base.errors import RemitError
from ..context import ServerContext
from ..http.access import json_response, public, signs_in
from ..http.api import read_body
from ..http.cookies import handle_of, set_cookie
from ..http.session import SESSION_SECONDS
from ..verbs.requests import read_request

_PATH = "/api/oidc"
_SIGN_IN_SECONDS = 20
_STOP_SECONDS = 5

_Proof = Annotated[str, Meta(min_length=1, max_length=8000)]


class ProviderAnswer(Request, frozen=True, kw_only=True):
    """The code that the provider sent the browser back with, and what the tab kept meanwhile."""

    code: _Proof
    code_verifier: _Proof
    nonce: _Proof


@asynccontextmanager
async def oidc_routes(gateway: ServerContext) -> AsyncGenerator[list[web.RouteDef]]:
    """Within the block, sign-ins are rechecked, and the API takes the provider's tokens if it has an audience."""
    settings = gateway.settings.oidc

    @public
    async def offer(_: web.Request) -> web.Response:
        return json_response({"provider": settings and urlsplit(settings.issuer.strip()).hostname})

    if settings is None:
        yield [web.get(_PATH, offer)]
        return
    from .sign_in import CompanySignIn

    company = CompanySignIn(gateway.runtime.deployment, gateway.tokens, settings)
    if settings.audience.strip():
        gateway.tokens.check_other = company.user_of

    @public
    async def begin(_: web.Request) -> web.Response:
        return json_response(await company.begin(redirect := f"{gateway.console_url}/") | {"console": redirect})

    @signs_in
    async def finish(request: web.Request) -> web.Response:
        given = read_request(await read_body(request), ProviderAnswer)
        try:
            async with asyncio.timeout(_SIGN_IN_SECONDS):
                user, token = await company.finish(
                    f"{gateway.console_url}/", given.code, given.code_verifier, given.nonce
                )
        except TimeoutError:
            raise RemitError("unavailable", "the sign-in took too long; try again") from None
        response = json_response({"handle": handle_of(token), "user": user})
        set_cookie(request, response, token, SESSION_SECONDS)
        return response

    checking = asyncio.create_task(company.logins.keep_checking(stop := asyncio.Event()))
    try:
        yield [web.get(_PATH, offer), web.post(_PATH, begin), web.put(_PATH, finish)]
    finally:
        stop.set()
        await asyncio.wait([checking], timeout=_STOP_SECONDS)
        checking.cancel()
        await asyncio.wait([checking])
