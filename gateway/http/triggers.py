"""`POST /hooks/<user>/<schedule>`: a trigger, signed as the Standard Webhooks specification has it."""

import asyncio
import hmac
import re
import time

from aiohttp import web

from ...actors.schedules.records import OnWebhook
from ...actors.schedules.repository import ScheduleRepository
from ...actors.schedules.triggers import Triggers, read_payload
from ...base.errors import RemitError
from ...events.ids import is_id, is_user
from ..dispatch import ANSWER_SECONDS
from ..notifications import signature_of
from .access import json_response, public
from .api import read_body

_TOLERANCE_SECONDS = 300


def hook_routes(repository: ScheduleRepository, triggers: Triggers) -> list[web.RouteDef]:
    @public
    async def hook(request: web.Request) -> web.Response:
        user, id = request.match_info["user"], request.match_info["id"]
        message, sent, given = (request.headers.get(f"webhook-{n}", "") for n in ("id", "timestamp", "signature"))
        if not (message and message.isascii() and given.isascii() and re.fullmatch(r"[0-9]{1,12}", sent)):
            raise RemitError("unauthorized", "send the headers webhook-id, webhook-timestamp and webhook-signature")
        if abs(time.time() - int(sent)) > _TOLERANCE_SECONDS:
            raise RemitError("unauthorized", "webhook-timestamp is more than 5 minutes from now")
        body = await read_body(request)
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                schedule = await repository.load(user, id) if is_user(user) and is_id(id) else None
                expected = signature_of(schedule.handle.webhook_secret if schedule else b"", message, sent, body)
                is_signed = any(hmac.compare_digest(expected, each) for each in given.split())
                if not (schedule and is_signed and isinstance(schedule.definition.trigger, OnWebhook)):
                    raise RemitError("unauthorized", "the signature is not that of a webhook at this address")
                await triggers.fire(schedule, f"webhook {message}", read_payload(body, request.headers))
        except TimeoutError:
            raise RemitError("unavailable", "the broker does not answer; it is safe to repeat") from None
        return json_response({"accepted": True}, 202)

    return [web.post("/hooks/{user}/{id}", hook)]
