import asyncio
import contextlib

import pytest
from support.team import eventually

from remit.broker.jetstream import mailbox
from remit.broker.jetstream.mailbox import Mailbox
from remit.broker.jetstream.stall import StallWatch
from remit.broker.jetstream.streams import Delivered

pytestmark = pytest.mark.every_server


@pytest.fixture
async def streams(team, monkeypatch):
    """With a work queue, on which a mailbox that yields does so for good."""
    monkeypatch.setattr(mailbox, "_YIELD_SECONDS", 3600)
    team.configure({"clerk": ""})
    await team.nats.jetstream().add_stream(name="JOBS", subjects=["job"], retention="workqueue")
    return (await team.here(worker=False, serve=False)).deployment.streams


@contextlib.asynccontextmanager
async def taking(streams, yields):
    taken = []

    async def handle(delivery):
        taken.append(delivery.sequence)
        await delivery.ack()

    box = Mailbox(streams, "JOBS", "all", handle, lease_seconds=30, yields=yields)
    await box.start()
    try:
        yield taken
    finally:
        await box.close()
        await box.finish(1)


async def test_a_mailbox_that_yields_leaves_messages_to_one_that_keeps_up(streams):
    async with taking(streams, yields=True) as yielding, taking(streams, yields=False) as eager:
        for count in range(1, 21):
            await streams.store("job", b"x")
            await eventually(lambda count=count: len(yielding) + len(eager) == count)
    assert len(yielding) <= 1


async def test_a_mailbox_that_yields_takes_a_whole_backlog_without_a_pause(streams):
    await asyncio.gather(*(streams.store("job", b"x") for _ in range(200)))
    async with taking(streams, yields=True) as taken:
        await eventually(lambda: len(taken) == 200)
    assert taken == [*range(1, 201)]


async def test_a_mailbox_that_yields_comes_back_for_what_nobody_took(streams, monkeypatch):
    monkeypatch.setattr(mailbox, "_YIELD_SECONDS", 0.05)
    async with taking(streams, yields=True) as taken:
        for count in range(1, 4):
            await streams.store("job", b"x")
            await eventually(lambda count=count: len(taken) == count)
    assert taken == [1, 2, 3]


async def test_a_mailbox_that_yields_takes_all_that_another_handed_back_without_a_pause(streams):
    held = []

    async def hold(delivery):
        held.append(delivery)

    other = Mailbox(streams, "JOBS", "all", hold, lease_seconds=30)
    await other.start()
    await asyncio.gather(*(streams.store("job", b"x") for _ in range(20)))
    await eventually(lambda: len(held) == 20)
    await other.close()
    await other.finish(1)
    for delivery in held:
        await delivery.again_in(0)
    async with taking(streams, yields=True) as taken:
        await eventually(lambda: len(taken) == 20, seconds=10)


async def test_a_message_that_only_comes_again_and_again_is_no_stall(streams):
    looks = []

    async def look_and_hand_back(delivery):
        looks.append((await streams.manage("CONSUMER.INFO.JOBS.all")).delivered)
        await delivery.again_in(0.02)

    box = Mailbox(streams, "JOBS", "all", look_and_hand_back, lease_seconds=30)
    await box.start()
    await streams.store("job", b"x")
    await eventually(lambda: len(looks) >= 10)
    await box.close()
    await box.finish(1)
    assert len({look.last_active for look in looks}) > 5
    assert not any(map(StallWatch().is_stalled, looks))


async def test_a_mailbox_that_gets_messages_is_no_stall_whatever_the_broker_reports(streams):
    async def hand_back(delivery):
        looks.append(box._stalls.is_stalled(Delivered(1, 17, str(len(looks)))))
        await delivery.again_in(0.01)

    looks, box = [], Mailbox(streams, "JOBS", "all", hand_back, lease_seconds=30)
    await box.start()
    await streams.store("job", b"x")
    await eventually(lambda: len(looks) >= 10)
    await box.close()
    await box.finish(1)
    assert not any(looks)
