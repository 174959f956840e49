"""All that the MCP server needs of Remit: the API, as one user."""

from collections.abc import Mapping
from typing import Any, Protocol

from ...base.json import Json


class Backend(Protocol):
    """Each method raises RemitError."""

    async def request(self, verb: str, **fields: Any) -> Json:
        """The whole reply, however large."""
        ...

    async def submit(self, headers: Mapping[str, str], **fields: Any) -> Json: ...

    async def file(self, mission: str, name: str) -> bytes: ...
