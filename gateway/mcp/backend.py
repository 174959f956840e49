"""All that the MCP server needs of Remit: the API, as one user."""

from typing import Protocol

from ...client.base import ApiClient


class Backend(Protocol):
    """Holds the client, which its owner may replace after losing a connection."""

    @property
    def client(self) -> ApiClient: ...
