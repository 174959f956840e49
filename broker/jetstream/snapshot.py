"""Reading what a stream holds now, without following it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from .reader import Batch, StreamMessage, StreamReader, stop
from .streams import Streams

_READ_SINGLY = 32


async def read_stream(streams: Streams, source: int | tuple[str, str], after: int = 0) -> AsyncGenerator[Batch, None]:
    """Yields at least all that is stored at the start. Use `contextlib.aclosing` to leave early."""
    ready = asyncio.Event()
    async with StreamReader(streams, source, after, lambda *_: ready.set()) as reader:
        end = asyncio.create_task(reader.catch_up())
        end.add_done_callback(lambda _: ready.set())
        try:
            while not end.done():
                await ready.wait()
                ready.clear()
                yield reader.take()
            end.result()
            yield reader.take()
        finally:
            await stop(end)


async def read_after(streams: Streams, stream: str, subject: str, after: int) -> AsyncIterator[StreamMessage]:
    """Yields the messages on these subjects. The first few cost a request each, and the rest share a consumer."""
    for _ in range(_READ_SINGLY):
        if (found := await streams.next(stream, subject, after)) is None:
            return
        after = found.seq
        yield StreamMessage(found.subject, after, int(found.timestamp * 1e6), found.data)
    async with aclosing(read_stream(streams, (stream, subject), after)) as batches:
        async for batch in batches:
            for message in batch.messages:
                yield message
