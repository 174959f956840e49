"""Publishes how each of a listener's missions ended."""

import asyncio
from contextlib import suppress

import structlog
from msgspec import json

from ...base.errors import RemitError, RemovedError
from ...broker.deployment import Deployment
from ...broker.jetstream.mailbox import Delivery
from ...broker.jetstream.outside_streams import OutsidePublisher
from ...broker.jetstream.root_commits import ended_by
from ...events.ids import TaskId
from ...events.values import FINAL_STATES
from ...projections.views import Views
from .taking import LISTENERS_HEADER, Origin

log = structlog.get_logger()

_STORE_SECONDS = 5
_AGAIN_SECONDS = 10
_HEADER_BYTES = 2500


class ResultPublisher:
    """Handles the commits of its user's missions. One that ends a mission stays until its result is out."""

    def __init__(self, deployment: Deployment, views: Views, name: str, subject: str) -> None:
        self._deployment, self._views, self._name, self._subject = deployment, views, name, subject
        self._publisher = OutsidePublisher(deployment.streams)

    async def handle(self, delivery: Delivery) -> None:
        id = ended_by(delivery)
        if id is None or not id.mission.startswith(f"{self._name}-"):
            await delivery.ack()
            return
        try:
            async with asyncio.timeout(_STORE_SECONDS):
                is_out = await self._publish(id)
        except (RemitError, TimeoutError):
            log.warning("a result was not stored and will be sent again", listener=self._name, mission=id.mission)
            await delivery.again_in(min(delivery.count, _AGAIN_SECONDS))
        else:
            await (delivery.ack() if is_out else delivery.drop())

    async def _publish(self, id: TaskId) -> bool:
        """Returns False if the mission is not the listener's, or was erased or retried since."""
        origin = mission = None
        with suppress(RemovedError):
            origin = await self._deployment.metadata.get(id, self._name, Origin)
            mission = origin and await self._views.mission(id.user, id.mission)
        if not (origin and mission and mission["state"] in FINAL_STATES):
            return False
        message = {"subject": origin.subject, "sequence": origin.sequence, "id": origin.message_id or None}
        brief = {key: mission[key] for key in ("id", "user", "agent", "state", "error", "trace_id")}
        brief |= {"listener": self._name, "message": message}
        data = json.encode(brief | {"result": mission["result"]})
        if len(data) + _HEADER_BYTES > self._deployment.streams.max_message:
            data = json.encode(brief | {"result": None, "cut": True})
        headers = {LISTENERS_HEADER: ",".join([*origin.listeners, self._name])}
        await self._publisher.publish(self._subject, data, f"{id.mission}.{mission['retries']}", headers)
        return True
