"""Push notifications. Each webhook is one message in a queue, until its task's end is delivered.

Whichever `serve` holds the message compares the task's status with the last one delivered, so no change is lost while
none runs, and the journal's writers need not know of webhooks.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

import aiohttp
import structlog
from msgspec import json

from ...api.mission_replies import Mission
from ...base.errors import RemitError, RemovedError
from ...broker import subjects
from ...broker.jetstream.mailbox import Delivery, Mailbox
from ...events.values import FINAL_STATES
from ...tools.guarded_http import guarded_session, refusal_in
from ..context import ServerContext
from .lazy import LazyServer
from .records import Pushed, Webhook, WebhookWatch
from .status import status_of

log = structlog.get_logger()

_ANSWER_SECONDS = 15
_LEASE_SECONDS = 10
_WATCH_SECONDS = 30
"""Then a webhook goes back into the queue, so that each is served where there are more than `_AT_ONCE`."""
_AT_ONCE = 1000
_WAITS_SECONDS = (1, 5, 30, 120, 600, 1800, 3600)


@asynccontextmanager
async def pushing(gateway: ServerContext, server: LazyServer) -> AsyncGenerator[None]:
    if not gateway.settings.a2a.push:
        yield
        return
    timeout, streams = aiohttp.ClientTimeout(_ANSWER_SECONDS), gateway.runtime.deployment.streams
    async with guarded_session(gateway.settings.a2a.allow_private, limit=_AT_ONCE, timeout=timeout) as session:
        handle = _Pusher(gateway, server, session).handle
        mailbox = Mailbox(streams, subjects.PUSHES, "push", handle, lease_seconds=_LEASE_SECONDS, own_limit=_AT_ONCE)
        await mailbox.start()
        try:
            yield
        finally:
            await mailbox.close()
            await mailbox.finish(0)


class _Pusher:
    def __init__(self, gateway: ServerContext, server: LazyServer, session: aiohttp.ClientSession) -> None:
        self._views, self._deployment = gateway.views, gateway.runtime.deployment
        self._server, self._session = server, session

    async def handle(self, delivery: Delivery) -> None:
        try:
            pause = await self._watch_once(json.decode(delivery.data, type=WebhookWatch))
        except RemovedError:
            pause = None
        except asyncio.CancelledError:
            await delivery.again_in(0)
            raise
        await (delivery.drop() if pause is None else delivery.again_in(pause))

    async def _watch_once(self, watch: WebhookWatch) -> float | None:
        """Wait for a new status and deliver it. Returns the seconds until the next try, or None after the last."""
        metadata, id = self._deployment.metadata, watch.task
        pushed = await metadata.get(id, watch.name, Pushed)
        if pushed is None or pushed.serial != watch.serial:
            pushed = Pushed(watch.serial)

        def is_due(mission: Mission | None) -> bool:
            return mission is None or mission["state"] in FINAL_STATES or status_of(mission) != pushed.status

        mission = await self._views.wait(id.user, id.mission, is_due, _WATCH_SECONDS)
        webhook, roster = await metadata.get(id, watch.name, Webhook), await self._deployment.directory.roster()
        if not (mission and webhook and webhook.serial == watch.serial and roster.get(id.user)):
            return None
        if (status := status_of(mission)) != pushed.status:
            if cause := await self._post(webhook, mission):
                if (failures := pushed.failures + 1 if pushed.failing == status else 1) <= len(_WAITS_SECONDS):
                    log.warning("a push failed and will be sent again", mission=id.mission, cause=cause)
                    await metadata.put(id, watch.name, Pushed(watch.serial, pushed.status, status, failures))
                    return _WAITS_SECONDS[failures - 1]
                log.warning("gave up on a push", mission=id.mission, cause=cause)
            await metadata.put(id, watch.name, Pushed(watch.serial, status))
        return None if mission["state"] in FINAL_STATES else 0

    async def _post(self, webhook: Webhook, mission: Mission) -> str | None:
        """Send one notification. Returns why that failed, in words that do not hold the URL, or None."""
        headers = {"Content-Type": "application/json"}
        if webhook.token:
            headers["X-A2A-Notification-Token"] = webhook.token
        if webhook.credentials:
            headers["Authorization"] = f"{webhook.scheme or 'Bearer'} {webhook.credentials}"
        try:
            body = json.encode(await (await self._server.get()).notification(mission, legacy=webhook.legacy))
            async with self._session.post(webhook.url, data=body, headers=headers, allow_redirects=False) as response:
                return None if 200 <= response.status < 300 else f"status {response.status}"
        except (aiohttp.ClientError, TimeoutError, ValueError, RemitError) as error:
            return refusal_in(error) or type(error).__name__
