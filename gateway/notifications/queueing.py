"""Turns notices and the ends of missions into one queued notification for each service and person."""

import hashlib
import time
from collections.abc import Sequence

from msgspec import json
from msgspec.structs import replace

from ...actors.messaging.outbox import Notice
from ...actors.schedules.alarms import PAUSED_NOTICE
from ...broker import subjects
from ...broker.deployment import NOTICE_SECONDS, Deployment
from ...broker.jetstream.mailbox import Delivery
from ...broker.jetstream.root_commits import ended_by
from ...config.notifications import Occasion
from ...config.users import cleaned
from ...events.crypto import commit as commits
from ...events.policy.rights import Approvers, Roster
from ...events.types import TaskEnded
from ...events.values import Value
from .notices import deciders, may_decide
from .services import Service

_OCCASIONS: dict[str, Occasion] = {
    "completed": "completed",
    "failed": "failed",
    "rejected": "failed",
    "canceled": "canceled",
    PAUSED_NOTICE: "failed",
}


class Notification(Value):
    """One message that is yet to be sent. It holds no content and no address."""

    v: int
    owner: str
    mission: str
    kind: str
    """A mission's final state, or a notice's kind."""
    item: str = ""
    people: tuple[str, ...] = ()
    """Whom it concerns. Where each person gets their own, that is one."""
    approvers: Approvers = Approvers()

    @property
    def occasion(self) -> Occasion:
        return _OCCASIONS.get(self.kind, "waiting")


def concerned(notification: Notification, service: Service, roster: Roster) -> tuple[str, ...]:
    """Those of its people who are to hear of it through this service, by their rights of now."""
    owner, kind, approvers = notification.owner, notification.kind, notification.approvers
    people = (each for each in notification.people if roster.is_among(each, cleaned(service.settings.who)))
    is_waiting = notification.occasion == "waiting"
    return tuple(each for each in people if not is_waiting or may_decide(each, owner, kind, approvers, roster))


class NotificationQueue:
    """Decides who is told what. It never waits for a service."""

    def __init__(self, deployment: Deployment, services: Sequence[Service]) -> None:
        self._deployment, self._services = deployment, services

    async def on_notice(self, delivery: Delivery) -> None:
        notice, roster = json.decode(delivery.data, type=Notice), await self._deployment.directory.roster()
        people = [notice.to.user] if notice.kind == PAUSED_NOTICE else deciders(notice, roster)
        about = (notice.to.user, notice.to.mission, notice.kind, notice.item)
        await self._add(Notification(1, *about, tuple(people), notice.approvers), notice.id)
        await delivery.ack()

    async def on_commit(self, delivery: Delivery) -> None:
        # The journal keeps what ended while no service was configured, and nobody wants all of that.
        if (id := ended_by(delivery)) and time.time() - delivery.stored_at / 1e9 < NOTICE_SECONDS:
            for event in commits.from_bytes(delivery.data).envelope.events:
                if isinstance(event, TaskEnded):
                    ended = Notification(1, id.user, id.mission, event.state, people=(id.user,))
                    await self._add(ended, f"end {id} {delivery.sequence}")
        await delivery.ack()

    async def _add(self, notification: Notification, cause: str) -> None:
        roster = await self._deployment.directory.roster()
        for service in self._services:
            people = concerned(notification, service, roster)
            if not people or notification.occasion not in service.settings.on:
                continue
            for some in [(each,) for each in people] if service.is_personal else [people]:
                id = hashlib.sha256(json.encode([cause, service.name, some])).hexdigest()[:32]
                data = json.encode(replace(notification, people=some))
                await self._deployment.streams.store(subjects.notification(service.name), data, id)
