"""Announcing what waits for a person, signed as the Standard Webhooks specification has it."""

import hashlib
import shlex
import time
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import aiohttp
import structlog
from msgspec import json

from ...actors.messaging.outbox import Notice
from ...actors.schedules.alarms import PAUSED_NOTICE
from ...base.json import Json
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.mailbox import Delivery, Mailbox, started
from ...config.webhook import WebhookSettings
from ...events.policy.rights import Roster
from ...projections.views import Views
from ..http.signatures import standard_signature
from .notices import deciders, retry_seconds, waiting_item

log = structlog.get_logger()

_ANSWER_SECONDS = 15
_LEASE_SECONDS = 10
_AT_ONCE = 8


@asynccontextmanager
async def announcing(deployment: Deployment, views: Views, settings: WebhookSettings) -> AsyncGenerator[None]:
    """Send notices to the webhook. Every `serve` shares one consumer, which keeps them while none runs."""
    url, secret = settings.url.strip(), settings.secret()

    async def send(delivery: Delivery) -> None:
        notice = json.decode(delivery.data, type=Notice)
        if notice.kind == PAUSED_NOTICE:
            payload = _paused(notice, delivery.stored_at / 1e9)
        elif item := waiting_item(notice.item, await views.mission(notice.to.user, notice.to.mission)):
            payload = _payload(notice, await deployment.directory.roster(), delivery.stored_at / 1e9)
            if settings.content:
                payload["data"]["content"] = {key: item[key] for key in ("arguments", "text") if key in item}
        else:
            await delivery.ack()
            return
        body = json.encode(payload)
        # A dot in the id would make the signed text ambiguous.
        id = f"msg_{hashlib.sha256(notice.id.encode()).hexdigest()[:32]}"
        if cause := await _post(session, url, body, _signed(secret, id, body)):
            log.warning("the webhook failed and will be sent again", cause=cause, attempt=delivery.count)
            await delivery.again_in(retry_seconds(delivery.count))
        else:
            await delivery.ack()

    timeout = aiohttp.ClientTimeout(_ANSWER_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, cookie_jar=aiohttp.DummyCookieJar()) as session:
        mailbox = Mailbox(
            deployment.streams, subjects.NOTICES, "webhook", send, lease_seconds=_LEASE_SECONDS, own_limit=_AT_ONCE
        )
        async with started([mailbox]):
            yield


async def _post(session: aiohttp.ClientSession, url: str, body: bytes, headers: dict[str, str]) -> str | None:
    """Send one notice. Returns why that failed, in words that do not hold the URL, which may be a secret."""
    try:
        async with session.post(url, data=body, headers=headers, allow_redirects=False) as response:
            return None if 200 <= response.status < 300 else f"status {response.status}"
    except (aiohttp.ClientError, TimeoutError) as error:
        return type(error).__name__


def _signed(secret: bytes, id: str, body: bytes) -> dict[str, str]:
    now = str(int(time.time()))
    return {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": now,
        "webhook-signature": standard_signature(secret, id, now, body),
    }


def _paused(notice: Notice, since: float) -> Json:
    data = {"owner": notice.to.user, "schedule": notice.item, "agent": notice.agent, "mission": notice.to.mission}
    return {"type": "schedule.paused", "timestamp": _time(since), "data": data}


def _payload(notice: Notice, roster: Roster, since: float) -> Json:
    owner = notice.to.user
    return {
        "type": "decision.requested",
        "timestamp": _time(since),
        "data": {
            "owner": owner,
            "mission": notice.to.mission,
            "task": notice.to.task,
            "agent": notice.agent,
            "item": notice.item,
            "kind": notice.kind,
            "tool": notice.tool or None,
            "expires": _time(notice.expires / 1e6) if notice.expires else None,
            "deciders": deciders(notice, roster),
            "actions": _actions(notice),
        },
    }


def _actions(notice: Notice) -> list[Json]:
    """The possible decisions, each as a request and a command.

    The decider adds an answer's text or a top-up's amount.
    """
    owner, mission = notice.to.user, notice.to.mission

    def action(verb: str, fields: Json, options: list[str], rest: list[str]) -> Json:
        # An id may begin with a dash.
        words = ["remit", verb.replace("_", "-"), "--owner", owner, *options, *(["--"] if mission[0] == "-" else [])]
        request = {"id": mission, "owner": owner} | fields
        return {"verb": verb, "request": request, "command": shlex.join([*words, mission, *rest])}

    if notice.kind == "proposal":
        return [action(verb, {"proposal": notice.item}, [], [notice.item]) for verb in ("approve", "reject")]
    if notice.kind == "budget":
        return [action("top_up", {"key": notice.item}, ["--key", notice.item, "--tokens", "N"], [])]
    return [action("answer", {"question": notice.item}, ["--question", notice.item], ["TEXT"])]


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
