"""Sends the notifications for people. Each waits in the broker until its service has taken it."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from functools import partial

import structlog
from msgspec import json
from msgspec.structs import replace

from ...base.errors import RemitError, RemovedError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.mailbox import Delivery, Mailbox, started
from ...broker.jetstream.root_commits import RootCommits
from ...config.notifications import NotificationSettings
from ...projections.views import Views
from .notices import retry_seconds, waiting_item
from .queueing import Notification, NotificationQueue, concerned
from .services import AT_ONCE, Service
from .wording import words_for

log = structlog.get_logger()

_LEASE_SECONDS = 10


@asynccontextmanager
async def notifying(
    deployment: Deployment, views: Views, tables: Mapping[str, NotificationSettings], console: str
) -> AsyncGenerator[None]:
    """Queue and send within the block. `console` is where the links lead. Raises RemitError "config"."""

    async def send(service: Service, delivery: Delivery) -> None:
        notification, roster = json.decode(delivery.data, type=Notification), await deployment.directory.roster()
        mission = None
        with suppress(RemovedError):
            mission = await views.mission(notification.owner, notification.mission)
        item = waiting_item(notification.item, mission)
        notification = replace(notification, people=concerned(notification, service, roster))
        people = [*filter(None, map(roster.get, notification.people))]
        if not (mission and people) or (notification.occasion == "waiting" and not item):
            await delivery.drop()
            return
        if not service.reaches(people[0].email):
            log.warning(
                "a user has no `email` that can be written to, and is not notified", user=notification.people[0]
            )
            await delivery.ack()
            return
        words = words_for(notification, mission, item, roster, console, content=service.settings.content)
        if await service.send(*words, people[0].email):
            await delivery.ack()
        else:
            log.warning("a notification failed and will be sent again", service=service.name, attempt=delivery.count)
            await delivery.again_in(retry_seconds(delivery.count))

    if not console:
        raise RemitError("config", "notifications link to the console, so give its address as `url` under [console]")
    with ExitStack() as stack:
        services = [stack.enter_context(closing(Service(name, table))) for name, table in tables.items()]
        streams, queue = deployment.streams, NotificationQueue(deployment, services)
        mailbox = partial(Mailbox, streams, lease_seconds=_LEASE_SECONDS)
        has_ends = any(occasion != "waiting" for table in tables.values() for occasion in table.on)
        shards = range(deployment.manifest.shards if has_ends else 0)
        mailboxes = [
            mailbox(subjects.NOTICES, "notifications", queue.on_notice),
            *(RootCommits(streams, shard, "notifications", queue.on_commit) for shard in shards),
        ]
        for each in services:
            handle, subject = partial(send, each), subjects.notification(each.name)
            mailboxes.append(mailbox(subjects.NOTIFICATIONS, each.name, handle, subject=subject, own_limit=AT_ONCE))
        async with started(mailboxes):
            yield
