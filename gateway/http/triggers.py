"""`POST /hooks/<user>/<schedule>`: a signed request that triggers a schedule."""

import asyncio

from aiohttp import web

from ...actors.schedules.records import OnWebhook
from ...actors.schedules.repository import ScheduleRepository
from ...actors.schedules.triggers import Triggers, read_payload
from ...base.errors import RemitError
from ...events.ids import is_id, is_user
from ..dispatch import ANSWER_SECONDS
from .access import json_response, public
from .api import read_body
from .signatures import verified, wrong_signature


def hook_routes(repository: ScheduleRepository, triggers: Triggers) -> list[web.RouteDef]:
    @public
    async def hook(request: web.Request) -> web.Response:
        user, id, body = request.match_info["user"], request.match_info["id"], await read_body(request)
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                schedule = await repository.load(user, id) if is_user(user) and is_id(id) else None
                if not (schedule and isinstance(on := schedule.definition.trigger, OnWebhook)):
                    raise wrong_signature()
                signed = verified(on.signature, on.secret or schedule.handle.webhook_secret, request.headers, body)
                if signed.answer is not None:
                    return json_response(signed.answer)
                await triggers.fire(schedule, f"webhook {signed.id}", read_payload(signed.payload, request.headers))
        except TimeoutError:
            raise RemitError("unavailable", "the broker does not answer; it is safe to repeat") from None
        # Slack takes any other status for a failed command, and shows a body to the user.
        return web.Response() if on.signature == "slack" else json_response({"accepted": True}, 202)

    return [web.post("/hooks/{user}/{id}", hook)]
