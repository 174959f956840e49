"""Starts the configured listeners. Any number of `serve` processes share their work."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import asynccontextmanager

import structlog

from ...base.errors import RemitError
from ...broker.jetstream.mailbox import Mailbox, started
from ...broker.jetstream.outside_streams import ListenerSource, find_source, is_gone, open_source
from ...broker.jetstream.root_commits import RootCommits
from ...broker.jetstream.streams import Streams
from ...config.listeners import ListenerSettings
from ...projections.views import Views
from ..runtime import Runtime
from .results import ResultPublisher
from .taking import MessageTaker

log = structlog.get_logger()

_RETRY_SECONDS = 2
_LOOK_SECONDS = 5


async def source_of(streams: Streams, name: str, settings: ListenerSettings) -> ListenerSource:
    """Find where the listener's messages are, and change nothing. Raises RemitError "config"."""
    source = await find_source(streams, name, settings.stream, settings.subject)
    if settings.result_subject and source.has(settings.result_subject):
        advice = "give a `subject` that leaves it out"
        raise RemitError("config", f"each result on {settings.result_subject} would start another mission; {advice}")
    return source


@asynccontextmanager
async def listeners(runtime: Runtime, views: Views, tables: Mapping[str, ListenerSettings]) -> AsyncGenerator[None]:
    """Listen within the block. A listener that cannot start, as for a missing stream, is logged and tried again."""
    tried = {name: asyncio.Event() for name in tables}
    tasks = [asyncio.create_task(_listen(runtime, views, name, table, tried[name])) for name, table in tables.items()]
    try:
        for each in tried.values():
            await each.wait()
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _listen(runtime: Runtime, views: Views, name: str, settings: ListenerSettings, tried: asyncio.Event) -> None:
    """Never returns. It starts anew when its stream has been deleted."""
    streams, logged = runtime.deployment.streams, ""
    while True:
        try:
            source = await source_of(streams, name, settings)
            async with started(await _mailboxes(runtime, views, name, settings, source)):
                tried.set()
                logged = ""
                while not await is_gone(streams, source):  # noqa: ASYNC110
                    await asyncio.sleep(_LOOK_SECONDS)
            log.warning("a listener's stream was deleted", listener=name, stream=source.stream)
        except RemitError as error:
            if logged != error.message:
                log.error("a listener cannot start, and will try again", listener=name, cause=error.message)
            logged = error.message
        except Exception:
            log.exception("a listener cannot start, and will try again", listener=name)
        tried.set()
        await asyncio.sleep(_RETRY_SECONDS)


async def _mailboxes(
    runtime: Runtime, views: Views, name: str, settings: ListenerSettings, source: ListenerSource
) -> list[Mailbox]:
    """Those for results come first, so that no mission can end unseen."""
    deployment, streams = runtime.deployment, runtime.deployment.streams
    messages = await open_source(
        streams,
        name,
        source,
        MessageTaker(runtime, name, settings).handle,
        from_start=settings.start == "all",
        replicas=deployment.manifest.replicas,
        lease_seconds=runtime.lease_seconds,
    )
    handle, shards = (
        ResultPublisher(deployment, views, name, settings.result_subject).handle,
        deployment.manifest.shards,
    )
    results = [RootCommits(streams, shard, f"listener-{name}", handle, settings.user) for shard in range(shards)]
    if settings.result_subject:
        return [*results, messages]
    await asyncio.gather(*(each.remove() for each in results))
    return [messages]
