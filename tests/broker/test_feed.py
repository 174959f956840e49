import asyncio
from contextlib import aclosing

import pytest
from msgspec import json
from support.journals import deployed

from remit.broker.home import Home
from remit.broker.jetstream.reader import BATCH_MESSAGES, StreamReader
from remit.broker.jetstream.snapshot import read_stream

pytestmark = pytest.mark.every_server
STREAM = "REMIT_LOG_0"


@pytest.fixture
async def streams(nats_server, tmp_path):
    async with deployed(nats_server, Home(tmp_path)) as deployment:
        yield deployment.streams


async def store(streams, numbers, padding=0):
    for number in numbers:
        await streams.store("remit.log.0.me.m.t1", b"%d" % number + b" " * padding, id=str(number))


async def consumers(streams):
    return json.decode((await streams.connection.request(f"$JS.API.CONSUMER.NAMES.{STREAM}", b"", 5)).data)["consumers"]


async def read_all(streams):
    async with aclosing(read_stream(streams, 0)) as batches:
        return [batch async for batch in batches]


def numbers(*batches):
    return [int(message.data) for batch in batches for message in batch.messages]


async def test_a_long_stream_is_read_in_adjoining_batches(streams):
    await store(streams, range(1500))
    batches = await read_all(streams)
    assert numbers(*batches) == list(range(1500))
    assert [batch.after for batch in batches] == [0, *(batch.through for batch in batches[:-1])]
    assert not await consumers(streams)


async def test_large_messages_come_a_few_at_a_time(streams):
    await store(streams, range(20), padding=700_000)
    batches = await read_all(streams)
    assert numbers(*batches) == list(range(20))
    assert max(len(batch.messages) for batch in batches) <= 4


@pytest.mark.parametrize("mishap", ["consumer deleted", "server restarted"])
async def test_no_gap_or_duplicate(streams, nats_server, mishap):
    arrived = asyncio.Queue()
    async with StreamReader(streams, 0, 0, lambda _, message: arrived.put_nowait(message)) as feed:
        await store(streams, range(10))
        await feed.catch_up()
        if mishap == "consumer deleted":
            await streams.manage(f"CONSUMER.DELETE.{STREAM}.{(await consumers(streams))[0]}")
        else:
            await asyncio.to_thread(nats_server.restart)
        await store(streams, range(10, 30))
        async with asyncio.timeout(30):  # Nobody asks, so the feed must notice by itself.
            assert [int((await arrived.get()).data) for _ in range(30)] == list(range(30))
        await feed.catch_up()
        assert numbers(feed.take()) == list(range(30))
    assert not await consumers(streams)


async def test_catching_up_does_not_wait_for_a_deleted_last_message(streams):
    await store(streams, range(3))
    await streams.manage(f"STREAM.MSG.DELETE.{STREAM}", {"seq": 3})
    batches = await asyncio.wait_for(read_all(streams), 30)
    assert (numbers(*batches), batches[-1].through) == ([0, 1], 3)


async def test_reading_stops_while_nothing_is_taken_and_closing_leaves_no_consumer(streams):
    await store(streams, range(BATCH_MESSAGES + 1000))
    full = asyncio.Event()
    async with StreamReader(streams, 0, 0, lambda feed, _: full.set() if feed.full else None) as feed:
        await full.wait()
        assert len(await consumers(streams)) == 1
    assert feed.position == BATCH_MESSAGES
    assert not await consumers(streams)


async def test_closing_does_not_wait_for_a_dead_server(streams, nats_server):
    async with asyncio.timeout(20), StreamReader(streams, 0, 0, lambda *_: None) as feed:
        await store(streams, [1])
        await feed.catch_up()
        nats_server.freeze()
    nats_server.thaw()


async def test_seeking_reads_again(streams):
    await store(streams, range(5))
    async with StreamReader(streams, 0, 0, lambda *_: None) as feed:
        await feed.catch_up()
        feed.seek(2)
        await feed.catch_up()
        assert numbers(feed.take()) == [2, 3, 4]
