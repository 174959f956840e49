"""Keeps one user's `Nats-Msg-Id` from suppressing another's message in a stream that all users publish to."""

from .. import subjects
from .streams import Streams

_CAN_KEEP_DUPLICATES = (2, 14)


async def keep_duplicates(streams: Streams, name: str) -> None:
    """Turns the stream's duplicate check off. Before 2.14 it cannot be, and its window stays at the shortest."""
    server = streams.connection.connected_server_version
    if (server.major, server.minor) < _CAN_KEEP_DUPLICATES:
        return
    config = (await streams.manage(f"STREAM.INFO.{name}")).config
    if config.get("duplicate_window"):
        # The server takes a window of zero only from a stream that has a source. Nothing is ever stored in this one.
        source = {"name": subjects.FEEDS, "filter_subject": subjects.feed("none")}
        sources = config.get("sources") or [source]
        await streams.manage(f"STREAM.UPDATE.{name}", config | {"duplicate_window": 0, "sources": sources})
