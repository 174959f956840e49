"""The servers that users can connect to, published for the processes that have no configuration file."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ...broker import subjects
from ...events.values import Value
from ..mcp.settings import McpServerSettings

if TYPE_CHECKING:
    from ...broker.deployment import Deployment


class OAuthServer(Value):
    """An MCP server that wants OAuth, as stored in the directory."""

    v: int
    name: str
    url: str
    scopes: tuple[str, ...] | None

    @classmethod
    def of(cls, name: str, settings: McpServerSettings) -> "OAuthServer":
        assert settings.oauth
        return cls(1, name, settings.url, settings.oauth.scopes)


async def announce(deployment: "Deployment", servers: Mapping[str, McpServerSettings]) -> None:
    for name, settings in servers.items():
        if settings.oauth:
            await deployment.directory.put(subjects.oauth_server(name), OAuthServer.of(name, settings))


async def announced(deployment: "Deployment") -> dict[str, OAuthServer]:
    """By name. A server that has left the configuration stays, so that its users can still disconnect."""
    found = await deployment.directory.scan(subjects.oauth_server("*"), OAuthServer)
    return {each.name: each for each in sorted(found, key=lambda each: each.name)}
