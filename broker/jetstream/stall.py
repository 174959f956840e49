"""Noticing a consumer on a cluster whose leader hands out messages that never arrive.

The server sends a message only once the consumer's replicas have recorded its delivery. A leader that cannot record
still reports itself healthy and stays in office. nats-server 2.15 can leave one behind when it makes a consumer anew.
"""

import structlog

from .streams import Delivered, Streams

log = structlog.get_logger()

_UNRECORDED_LOOKS = 3
"""A healthy leader is one look ahead of its record at most, unless its replicas are away."""


class StallWatch:
    """Compares successive reports of a consumer, to find a leader whose deliveries are never recorded."""

    def __init__(self) -> None:
        self._seen: Delivered | None = None
        self._unrecorded = 0

    def got_message(self) -> None:
        """A message that arrives disproves a stall. Under load, a leader that delivers can still report like one."""
        self._seen = None

    def is_stalled(self, delivered: Delivered) -> bool:
        """Call it with each report. After returning True it counts anew, which gives a new leader time."""
        seen, self._seen = self._seen, delivered
        if seen is None or delivered.consumer_seq != seen.consumer_seq:
            self._unrecorded = 0
        elif delivered.last_active != seen.last_active:
            self._unrecorded += 1
        if self._unrecorded < _UNRECORDED_LOOKS:
            return False
        self._unrecorded = 0
        return True


async def replace_leader(streams: Streams, consumer: str) -> None:
    """Asks for a new leader of `STREAM.NAME`, which loses nothing. No reply is awaited: a stall is noticed again."""
    log.warning("a mailbox delivers nothing; asking for a new leader", mailbox=consumer)
    await streams.announce(f"$JS.API.CONSUMER.LEADER.STEPDOWN.{consumer}", b"", streams.connection.new_inbox())
