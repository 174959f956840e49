"""Users' queues are watched for a leader that delivers nothing."""

import os

import pytest
from chaos.cluster import Cluster
from support.team import eventually

from remit.broker import subjects
from remit.broker.jetstream.stall import StallWatch
from remit.broker.jetstream.streams import Streams
from remit.broker.jetstream.user_queues import UserQueueWatch, open_queue, queue_length


async def test_only_a_silent_queue_with_messages_is_watched_and_a_stalled_one_gets_a_new_leader(tmp_path, monkeypatch):
    """No stall can be brought about at will, so the verdict is given here."""
    if not (newest := os.environ.get("REMIT_NATS_SERVER_NEWEST")):
        pytest.skip("REMIT_NATS_SERVER_NEWEST is not set; bin/test sets it")
    looks = []
    monkeypatch.setattr(StallWatch, "is_stalled", lambda _, delivered: looks.append(delivered) or True)
    async with Cluster(tmp_path, newest) as cluster:

        async def leader():
            return (await cluster.api(f"CONSUMER.INFO.{subjects.USER_QUEUES}.silent"))["cluster"].get("leader")

        async def has_new_leader():
            return await leader() not in (first, None)

        await cluster.client.open_fast_requests()
        streams = Streams(cluster.client)
        config = {"name": subjects.USER_QUEUES, "subjects": [subjects.user_queue("*")], "retention": "workqueue"}
        await streams.manage(f"STREAM.CREATE.{subjects.USER_QUEUES}", config | {"num_replicas": 3})
        for user in ("idle", "busy", "silent"):
            await open_queue(streams, user, 1)
        for user in ("busy", "silent"):
            await streams.store(subjects.user_queue(user), b"x")
        first, watch = await eventually(leader), UserQueueWatch(streams)
        watch.heard_from("busy")
        await watch.look()
        await eventually(has_new_leader)
        assert len(looks) == 1 and await queue_length(streams, "silent") == 1
