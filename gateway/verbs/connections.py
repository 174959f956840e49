"""The verbs by which people connect their own accounts to MCP servers. The MCP SDK is loaded at the first use."""

from ...api.common import Request
from ...api.connections import (
    ConnectionReply,
    ConnectionRequest,
    ConnectionSetRequest,
    ConnectionsReply,
    ConnectionVerbs,
)
from ...base.errors import RemitError, suggestion
from ...broker import subjects
from ...events.policy.rights import Rights
from ...tools.oauth.offers import OAuthServer, announced
from .binding import handles
from .caller import Caller

_MAX_TOKENS_CHARS = 32_000


@handles(ConnectionVerbs.connection_list)
async def list_(caller: Caller, request: Request) -> ConnectionsReply:
    return {"connections": [await _shape(caller, each) for each in (await _servers(caller, request)).values()]}


@handles(ConnectionVerbs.connection_set)
async def set_(caller: Caller, request: ConnectionSetRequest) -> ConnectionReply:
    server = await _named(caller, request)
    Rights(caller.id, caller.user, ()).check_write("connecting an account")
    if len(request.tokens) > _MAX_TOKENS_CHARS:
        raise RemitError("bad_request", f"tokens: at most {_MAX_TOKENS_CHARS:,} characters")
    from mcp.client.oauth import OAuthError, Tokens

    from ...tools.oauth.accounts import account_of

    try:
        tokens = Tokens.model_validate_json(request.tokens)
    except ValueError:
        raise RemitError("bad_request", "tokens: expected the JSON of the MCP SDK's Tokens") from None
    await caller.deployment.keys.require_user(caller.id)
    try:
        # The SDK asks the server for its endpoints, so a caller cannot choose where a refresh is sent.
        await account_of(caller.deployment, caller.id, server).set_tokens(tokens)
    except OAuthError as error:
        raise RemitError("bad_request", f"tokens: {server.name} did not confirm them ({error.reason})") from None
    return await _shape(caller, server)


@handles(ConnectionVerbs.connection_remove)
async def remove(caller: Caller, request: ConnectionRequest) -> ConnectionReply:
    server = await _named(caller, request)
    from ...tools.oauth.accounts import account_of

    await account_of(caller.deployment, caller.id, server).delete_tokens()
    # Also those for an earlier address of this server.
    await caller.deployment.directory.delete(subjects.oauth_tokens(caller.id, server.name))
    return await _shape(caller, server)


async def _servers(caller: Caller, request: Request) -> dict[str, OAuthServer]:
    if request.owner not in (None, caller.id):
        raise RemitError("forbidden", "accounts are listed and connected by their user alone")
    return await announced(caller.deployment)


async def _named(caller: Caller, request: ConnectionRequest) -> OAuthServer:
    servers = await _servers(caller, request)
    if request.server not in servers:
        raise RemitError("not_found", f"no such MCP server has `oauth`; {suggestion(request.server[:100], servers)}")
    return servers[request.server]


async def _shape(caller: Caller, server: OAuthServer) -> ConnectionReply:
    from ...tools.oauth.accounts import account_of

    state = (await account_of(caller.deployment, caller.id, server).status()).state
    return {
        "server": server.name,
        "url": server.url,
        "scopes": None if server.scopes is None else list(server.scopes),
        "state": "connected" if state == "authorized" else "expired" if state == "expired" else "not_connected",
    }
