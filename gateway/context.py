"""What each way in over HTTP is built on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec import json

from ..base.json import Json
from ..config.settings import Settings
from ..projections.views import Views
from .dispatch import Api
from .verbs.caller import Caller

if TYPE_CHECKING:
    from ..actors.runtime import Runtime


@dataclass(frozen=True)
class ServerContext:
    runtime: "Runtime"
    views: Views
    api: Api
    settings: Settings

    async def caller(self, user: str) -> Caller:
        return await Caller.admit(
            user, self.api.mission_service, self.runtime.tasks, self.views, self.runtime.deployment
        )

    async def call(self, user: str, verb: str, headers: Mapping[str, str] | None = None, /, **fields: Any) -> Json:
        """A verb of the API, with a reply of any size. Raises RemitError."""
        return await self.api.call(user, verb, json.encode(fields), headers or {}, 2**31)
