"""The SDK's routes over Remit's handler, for all agents at once."""

import hashlib
import time
from typing import NamedTuple

from a2a.compat.v0_3.conversions import to_compat_task
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from cachetools import LRUCache
from google.protobuf.json_format import MessageToDict
from msgspec import json
from starlette.applications import Starlette

from ...api.mission_replies import Mission
from ...base.json import Json
from ...events.definition import Card
from ..context import ServerContext
from .cards import signed_card
from .handler import A2aHandler
from .key import CardKey
from .tasks import A2aTasks


class ServedCard(NamedTuple):
    """A signed card, with its entity tag and the time since which this process has served it."""

    fields: Json
    tag: str
    since: float


class A2aServer:
    """All that needs the SDK: the ASGI application, signed cards and the bodies of push notifications."""

    def __init__(self, gateway: ServerContext, key: CardKey) -> None:
        self._key, self._push, self._tasks = key, gateway.settings.a2a.push, A2aTasks(gateway)
        handler = A2aHandler(gateway, key, self._tasks)
        routes = [*create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True), *create_rest_routes(handler)]
        self.application = Starlette(routes=routes)
        self.application.router.redirect_slashes = False
        self._cards: LRUCache[tuple[str, str, bool], tuple[Card, ServedCard]] = LRUCache(1024)

    def card(self, agent: Card, base: str, *, legacy: bool) -> ServedCard:
        """With `legacy`, the card has the fields of 0.3 beside those of 1.0."""
        known = self._cards.get(key := (agent.name, base, legacy))
        if known is None or known[0] != agent:
            card = signed_card(agent, base, self._key, push=self._push)
            fields = agent_card_to_dict(card) if legacy else MessageToDict(card)
            # Without the signatures, which differ each time, so that every `serve` gives the same tag.
            signed = json.encode([fields | {"signatures": None}, self._key.id], order="sorted")
            served = ServedCard(fields, hashlib.sha256(signed).hexdigest()[:32], time.time())
            known = self._cards[key] = (agent, served)
        return known[1]

    async def notification(self, mission: Mission, *, legacy: bool) -> Json:
        task = await self._tasks.view(mission, history=0)
        if legacy:
            return to_compat_task(task).model_dump(mode="json", by_alias=True, exclude_none=True)
        return {"task": MessageToDict(task)}
