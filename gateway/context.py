"""What the HTTP routes, MCP and A2A share: the runtime, the views, and a client that needs no network."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec import json

from ..base.json import Json
from ..broker.stores.tokens import Tokens
from ..client.base import ApiClient
from ..config.settings import Settings
from ..projections.views import Views
from .dispatch import Api
from .verbs.caller import Caller

if TYPE_CHECKING:
    from ..actors.runtime import Runtime

_ANY_SIZE = 2**31


@dataclass
class ServerContext:
    """The parts of one running `serve` that its routes work with."""

    runtime: "Runtime"
    views: Views
    api: Api
    settings: Settings
    tokens: Tokens
    url: str = ""
    """Of its HTTP port, once that is open."""

    @property
    def console_url(self) -> str:
        """Where people reach the console, without a last slash."""
        return self.settings.console.url.strip().rstrip("/") or self.url

    async def caller(self, user: str) -> Caller:
        return await Caller.admit(
            user, self.api.mission_service, self.runtime.tasks, self.views, self.runtime.deployment
        )

    def client(self, user: str) -> ApiClient:
        """The API as that user, with typed replies."""
        return _LocalClient(self.api, user)

    async def call(self, user: str, verb: str, headers: Mapping[str, str] | None = None, /, **fields: Any) -> Json:
        """Run a verb by its name, with a reply of any size. Raises RemitError."""
        return await self.api.call(user, verb, json.encode(fields), headers or {}, _ANY_SIZE)


class _LocalClient(ApiClient):
    def __init__(self, api: Api, user: str) -> None:
        super().__init__()
        self._api, self._user = api, user

    async def _send(self, verb: str, body: bytes, headers: Mapping[str, str], wait: float) -> Json:
        return await self._api.call(self._user, verb, body, headers, _ANY_SIZE)
