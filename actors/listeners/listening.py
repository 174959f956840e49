"""Starts the configured listeners. Any number of `serve` processes share their work."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

import structlog

from ...base.errors import RemitError
from ...broker.jetstream.mailbox import Mailbox, started
from ...broker.jetstream.outside_streams import Source, find_source, open_source
from ...broker.jetstream.root_commits import RootCommits
from ...broker.jetstream.streams import Streams
from ...config.listeners import ListenerSettings
from ...projections.views import Views
from ..runtime import Runtime
from .results import ResultPublisher
from .taking import MessageTaker

log = structlog.get_logger()

_RETRY_SECONDS = 2


async def source_of(streams: Streams, name: str, settings: ListenerSettings) -> Source:
    """Find where the listener's messages are, and change nothing. Raises RemitError "config"."""
    source = await find_source(streams, name, settings.stream, settings.subject)
    if settings.result_subject and source.has(settings.result_subject):
        advice = "give a `subject` that leaves it out"
        raise RemitError("config", f"each result on {settings.result_subject} would start another mission; {advice}")
    return source


@asynccontextmanager
async def listeners(runtime: Runtime, views: Views, tables: Mapping[str, ListenerSettings]) -> AsyncGenerator[None]:
    """Listen within the block. A listener that cannot start, as for a missing stream, is logged and tried again."""
    waiting, causes = dict(tables), dict[str, str]()

    async def start_waiting() -> None:
        for name, settings in list(waiting.items()):
            try:
                await stack.enter_async_context(started(await _mailboxes(runtime, views, name, settings)))
                del waiting[name]
            except RemitError as error:
                if causes.get(name) != error.message:
                    log.error("a listener cannot start, and will try again", listener=name, cause=error.message)
                causes[name] = error.message

    async def keep_trying() -> None:
        while waiting:
            await asyncio.sleep(_RETRY_SECONDS)
            await start_waiting()

    async with AsyncExitStack() as stack:
        await start_waiting()
        trying = asyncio.create_task(keep_trying())
        try:
            yield
        finally:
            trying.cancel()
            await asyncio.wait([trying])


async def _mailboxes(runtime: Runtime, views: Views, name: str, settings: ListenerSettings) -> list[Mailbox]:
    """Those for results come first, so that no mission can end unseen."""
    deployment, streams = runtime.deployment, runtime.deployment.streams
    messages = await open_source(
        streams,
        name,
        await source_of(streams, name, settings),
        MessageTaker(runtime, name, settings).handle,
        from_start=settings.start == "all",
        replicas=deployment.manifest.replicas,
        lease_seconds=runtime.lease_seconds,
    )
    handle = ResultPublisher(deployment, views, name, settings.result_subject).handle
    shards = range(deployment.manifest.shards if settings.result_subject else 0)
    return [*(RootCommits(streams, shard, f"listener-{name}", handle, settings.user) for shard in shards), messages]
