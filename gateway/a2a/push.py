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
from ...broker.deployment import Deployment
from ...broker.jetstream.mailbox import Delivery, Mailbox
from ...events.ids import TaskId
from ...events.values import FINAL_STATES, Value
from ...tools.guarded_http import guarded_session, refusal_in
from ..context import ServerContext
from .lazy import LazyServer
from .records import Pushed, Webhook, digest
from .status import status_of

log = structlog.get_logger()

_ANSWER_SECONDS = 15
_LEASE_SECONDS = 10
_TURN_SECONDS = 30
"""Then a webhook goes back into the queue, so that all get a turn where there are more than `_AT_ONCE`."""
_AT_ONCE = 1000
_WAITS_SECONDS = (1, 5, 30, 120, 600, 1800, 3600)


class _Watch(Value):
    v: int
    task: TaskId
    name: str
    serial: str


async def set_webhook(deployment: Deployment, task: TaskId, webhook: Webhook) -> None:
    watch = _Watch(1, task, digest(webhook.id), webhook.serial)
    await deployment.metadata.put(task, watch.name, webhook)
    await deployment.streams.store(subjects.PUSH, json.encode(watch), webhook.serial)


async def delete_webhook(deployment: Deployment, task: TaskId, id: str) -> None:
    for kind in (Webhook, Pushed):
        await deployment.metadata.remove(task, digest(id), kind)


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
            pause = await self._take_turn(json.decode(delivery.data, type=_Watch))
        except RemovedError:
            pause = None
        except asyncio.CancelledError:
            await delivery.again_in(0)
            raise
        await (delivery.drop() if pause is None else delivery.again_in(pause))

    async def _take_turn(self, watch: _Watch) -> float | None:
        """The seconds until the next turn, or None after the last."""
        metadata, id = self._deployment.metadata, watch.task
        pushed = await metadata.get(id, watch.name, Pushed)
        if pushed is None or pushed.serial != watch.serial:
            pushed = Pushed(watch.serial)

        def is_due(mission: Mission | None) -> bool:
            return mission is None or mission["state"] in FINAL_STATES or status_of(mission) != pushed.status

        mission = await self._views.wait(id.user, id.mission, is_due, _TURN_SECONDS)
        webhook, users = await metadata.get(id, watch.name, Webhook), (await self._deployment.directory.roster()).users
        if not (mission and webhook and webhook.serial == watch.serial and (users is None or id.user in users)):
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
        """Why it failed, in words that do not hold the URL."""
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
