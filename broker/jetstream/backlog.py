"""How much waits in a mailbox, and for how long."""

import time

from .streams import NO_CONSUMER, Streams


async def backlog(streams: Streams, stream: str, consumer: str, subject: str) -> tuple[int, float]:
    """Returns how many messages nobody has taken yet, and the age of the oldest in seconds."""
    info = await streams.manage(f"CONSUMER.INFO.{stream}.{consumer}", tolerate=(NO_CONSUMER,))
    if (oldest := await streams.next(stream, subject, info.delivered.stream_seq)) is None:
        return 0, 0
    # An agent that no worker has ever served has no consumer.
    held = (
        (await streams.manage(f"STREAM.INFO.{stream}", {"subjects_filter": subject})).state.subjects
        if info.error
        else {}
    )
    return info.num_pending + sum(held.values()), max(time.time() - oldest.timestamp, 0)
