"""The mailboxes through which any number of processes share the running of schedules."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

import structlog

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.mailbox import Mailbox, started
from ...broker.jetstream.root_commits import RootCommits
from ...projections.views import Views
from ..runtime import Runtime
from .alarms import Alarms
from .records import END_ROUTE
from .repository import ScheduleRepository
from .runs import Runs
from .triggers import Triggers

log = structlog.get_logger()

_LOOK_SECONDS = 3


@asynccontextmanager
async def scheduling(runtime: Runtime, views: Views) -> AsyncGenerator[Triggers]:
    deployment, streams, lease = runtime.deployment, runtime.deployment.streams, runtime.lease_seconds
    repository = ScheduleRepository(deployment)
    runs = Runs(runtime, views, repository)
    triggers = Triggers(deployment, repository, runs)
    mailboxes = [
        Mailbox(streams, subjects.ALARMS, "remit", Alarms(streams, repository, runs).handle, lease_seconds=lease),
        Mailbox(streams, subjects.TRIGGERS, "remit", triggers.on_message, lease_seconds=lease),
    ]
    async with started(mailboxes):
        watching = asyncio.create_task(_watch_ends(deployment, repository, triggers))
        try:
            yield triggers
        finally:
            watching.cancel()
            await asyncio.wait([watching])


async def _watch_ends(deployment: Deployment, repository: ScheduleRepository, triggers: Triggers) -> None:
    """Commits are read only while some schedule waits for a mission's end."""

    async def until(wanted: bool) -> None:
        while await repository.store.is_routed(END_ROUTE) != wanted:  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_SECONDS)

    while True:
        try:
            await until(True)
            shards = range(deployment.manifest.shards)
            async with started(
                [RootCommits(deployment.streams, shard, "schedules", triggers.on_commit) for shard in shards]
            ):
                await until(False)
        except RemitError as error:
            log.warning("cannot watch for the ends of missions", cause=error.message)
            await asyncio.sleep(_LOOK_SECONDS)
