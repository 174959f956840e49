"""What only a cluster of three can show."""

import asyncio
import os
from collections import Counter
from types import SimpleNamespace

import pytest
from chaos.cluster import Cluster
from support.journals import Script, deployed
from support.model_server import call, say, to
from support.team import KEY, Team, eventually

from remit.actors.runtime import open_runtime
from remit.broker.connection.address import ServerAddress
from remit.broker.home import Home
from remit.broker.jetstream.mailbox import Mailbox
from remit.broker.jetstream.stall import StallWatch
from remit.broker.jetstream.streams import Streams
from remit.config.settings import Settings
from remit.events import types as e
from remit.events.content import Text
from remit.events.ids import SYSTEM


@pytest.fixture
async def cluster(tmp_path, monkeypatch):
    if not (newest := os.environ.get("REMIT_NATS_SERVER_NEWEST")):
        pytest.skip("REMIT_NATS_SERVER_NEWEST is not set; bin/test sets it")
    monkeypatch.setenv("REMIT_KEY", KEY)
    async with Cluster(tmp_path, newest) as cluster:
        yield cluster


async def test_what_a_replaced_leader_lacks_is_not_damage(cluster, tmp_path):
    home = Home(tmp_path / "home")
    links, url = await cluster.entrance()
    async with deployed(SimpleNamespace(url=url), home) as deployment:
        script, connection = await Script(deployment, "m").start(), deployment.streams.connection
        leader = (await cluster.api(f"STREAM.INFO.{script.stream}"))["cluster"]["leader"]
        (old,) = [broker for broker in cluster.brokers if broker.name == leader]

        async def connect_to(wanted):
            for broker, link in zip(cluster.brokers, links, strict=True):
                link.mend() if broker in wanted else link.cut()
            names = [broker.name for broker in wanted]
            await eventually(lambda: connection.is_connected and connection._server_info["server_name"] in names)

        await connect_to([broker for broker in cluster.brokers if broker is not old])
        for link in cluster.routes_of(old):
            link.cut()
        await script.claim()
        await connect_to([old])  # For some seconds more, it takes itself for the leader.
        reading = asyncio.create_task(deployment.journal.read(script.id, None, script.heads[-1]))
        await asyncio.wait([reading], timeout=1)
        await connect_to([broker for broker in cluster.brokers if broker is not old])
        assert await reading == []


async def test_of_eight_writers_on_three_replicas_one_wins_each_position(cluster, tmp_path):
    home, rounds, decisions = Home(tmp_path / "home"), 10, []
    async with deployed(cluster, home) as deployment:
        assert deployment.manifest.replicas == 3
        script = await Script(deployment, "m").start()
        all_ready = asyncio.Barrier(9)

        async def write(number):
            def decide(change):
                decisions.append(number)
                change.add(e.BudgetExhausted(f"q{len(change.task.questions) + 1}", Text(str(number))))

            address = ServerAddress.from_url(cluster.brokers[number % 3].url)
            async with open_runtime(address, home, Settings(), name="racer") as runtime:
                await all_ready.wait()
                for _ in range(rounds):
                    await runtime.tasks.transact(script.id, decide, SYSTEM, "race")

        async def run_neighbours():
            others = [Script(deployment, f"other-{n}") for n in range(64)]
            await all_ready.wait()
            await asyncio.gather(*(other.complete(5) for other in others if other.stream == script.stream))

        await asyncio.gather(run_neighbours(), *map(write, range(8)))
        _, *entries = await deployment.journal.read(script.id, await script.key(), thorough=True)
    events = [event for entry in entries for event in entry.events]
    assert [event.question for event in events] == [f"q{n + 1}" for n in range(8 * rounds)]
    assert sorted(int(event.content.text) for event in events) == sorted([*range(8)] * rounds)
    assert len(decisions) > 8 * rounds


@pytest.mark.parametrize("missed", ["remit.key.mission.", "remit.key.writer.", "remit.log."])
async def test_a_mission_survives_reads_that_miss_what_exists(cluster, tmp_path, monkeypatch, missed):
    """A replaced leader answers first only by luck, so here each process's first two reads of a subject miss."""
    reads, get = Counter(), Streams._get

    async def stale_at_first(self, stream, request):
        subject = request.get("last_by_subj") or request["next_by_subj"]
        reads[key := (self, subject, "seq" in request)] += 1
        return None if subject.startswith(missed) and reads[key] <= 2 else await get(self, stream, request)

    async with Team(cluster.brokers[0], tmp_path) as team:
        team.configure({"a": "delegates = { b = 'auto' }", "b": ""})
        team.scripts["a"] = [call(to("b")), say("Done.")]
        await team.here(worker=False)
        monkeypatch.setattr(Streams, "_get", stale_at_first)
        await team.submit("a")
        for agent in "ab":
            await team.here(serve=False, agents=[agent])
        await team.completed()


async def test_a_stalled_mailbox_gets_a_new_leader_and_keeps_its_messages(cluster, monkeypatch):
    """No stall can be brought about at will, so the verdict is given here."""
    verdicts, held = [], []
    monkeypatch.setattr(StallWatch, "is_stalled", lambda *_: bool(verdicts) and verdicts.pop())

    async def leader():
        return (await cluster.api("CONSUMER.INFO.JOBS.all"))["cluster"].get("leader")

    async def leave_unanswered(delivery):
        held.append(delivery.sequence)

    await cluster.client.open_fast_requests()
    streams = Streams(cluster.client)
    await streams.manage("STREAM.CREATE.JOBS", {"name": "JOBS", "retention": "workqueue", "num_replicas": 3})
    box = Mailbox(streams, "JOBS", "all", leave_unanswered, lease_seconds=0.5)
    await box.start()
    try:
        await streams.store("JOBS", b"x", "once")
        await eventually(lambda: held)
        first = await leader()
        verdicts.append(True)
        async with asyncio.timeout(30):
            while await leader() in (first, None):
                await asyncio.sleep(0.1)
        held.clear()
        await eventually(lambda: 1 in held)
    finally:
        await box.close()
        await box.finish(1)
