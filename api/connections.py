"""The verbs by which people connect their own accounts to MCP servers that want OAuth."""

from typing import Literal, TypedDict

from .common import Request
from .verb import Verb, VerbGroup


class ConnectionRequest(Request, frozen=True, kw_only=True):
    """A request about the caller's account with one MCP server."""

    server: str


class ConnectionSetRequest(ConnectionRequest, frozen=True, kw_only=True):
    """The outcome of a sign-in."""

    tokens: str
    """The MCP SDK's `Tokens` as JSON text. The handler checks it, since the refusal of a schema would repeat it."""


class ConnectionReply(TypedDict):
    """A server that wants OAuth, and the caller's account with it. Null `scopes` are those the server suggests."""

    server: str
    url: str
    scopes: list[str] | None
    state: Literal["connected", "not_connected", "expired"]


class ConnectionsReply(TypedDict):
    """Every server that wants OAuth."""

    connections: list[ConnectionReply]


class ConnectionVerbs(VerbGroup):
    """The caller's accounts with MCP servers. No reply shows a token."""

    connection_list = Verb(Request, ConnectionsReply, "List the MCP servers that want OAuth.")
    connection_set = Verb(
        ConnectionSetRequest, ConnectionReply, "Store the tokens of a sign-in to a server.", errors=("not_found",)
    )
    connection_remove = Verb(
        ConnectionRequest, ConnectionReply, "Revoke and erase the tokens for a server.", errors=("not_found",)
    )
