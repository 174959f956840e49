"""The SDK's routes over Remit's handler, for all agents at once."""

from a2a.compat.v0_3.conversions import to_compat_task
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette

from ...api.mission_replies import Mission
from ...base.json import Json
from ...events.definition import Card
from ..context import ServerContext
from .cards import signed_card
from .handler import A2aHandler
from .key import CardKey
from .tasks import A2aTasks


class A2aServer:
    """All that needs the SDK: the ASGI application, signed cards and the bodies of push notifications."""

    def __init__(self, gateway: ServerContext, key: CardKey) -> None:
        self._key, self._push, self._tasks = key, gateway.settings.a2a.push, A2aTasks(gateway)
        handler = A2aHandler(gateway, key, self._tasks)
        routes = [*create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True), *create_rest_routes(handler)]
        self.application = Starlette(routes=routes)
        self.application.router.redirect_slashes = False

    def card(self, agent: Card, base: str) -> Json:
        return agent_card_to_dict(signed_card(agent, base, self._key, push=self._push))

    async def notification(self, mission: Mission, *, legacy: bool) -> Json:
        task = await self._tasks.view(mission, history=0)
        if legacy:
            return to_compat_task(task).model_dump(mode="json", by_alias=True, exclude_none=True)
        return {"task": MessageToDict(task)}
