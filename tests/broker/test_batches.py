"""Commits of many tasks that are stored together. A proxy in front of a real server cuts batches short."""

import asyncio
import contextlib
import io
import os
from types import SimpleNamespace

import pytest
from chaos.cluster import Cluster
from chaos.proxy import Link
from support.journals import Script, deployed
from support.nats_server import NatsServer
from support.team import KEY, eventually

from remit.actors.admin.restore import check_backup, restore
from remit.base.errors import RemitError
from remit.broker.backup.backup import write_backup
from remit.broker.connection import fast_requests
from remit.broker.connection.address import ServerAddress
from remit.broker.connection.connect import connect
from remit.broker.home import Home
from remit.broker.jetstream import batches
from remit.broker.stores.journal import NOTHING, CommitOrigin
from remit.events import types as e
from remit.events.content import Text
from remit.events.crypto.sealing import Key
from remit.events.crypto.signing import Roots
from remit.events.ids import SYSTEM, TaskId
from remit.projections.rebuild import rebuild

NEWEST = os.environ.get("REMIT_NATS_SERVER_NEWEST")
needs_newest = pytest.mark.skipif(not NEWEST, reason="REMIT_NATS_SERVER_NEWEST is not set; bin/test sets it")
STREAM, MANY = "REMIT_LOG_0", 20
ORIGIN = CommitOrigin(SYSTEM, "", "agent", 0, "")


class Writers:
    """Tasks that each append a commit at the same moment."""

    def __init__(self, deployment, name, count=MANY):
        self.deployment, self.key = deployment, Key.generate()
        self.heads = {TaskId("me", f"{name}-{n}"): NOTHING for n in range(count)}

    def append(self, id, head, text="x"):
        journal, events = self.deployment.journal, [e.BudgetExhausted("q1", Text(text))]
        return journal.append(id, head, self.key, ORIGIN, journal.tick(head), events)

    async def round(self):
        heads = await asyncio.gather(*(self.append(*each) for each in self.heads.items()))
        self.heads = dict(zip(self.heads, heads, strict=True))

    async def check(self, length):
        """Each chain is whole, has every commit once, and ends where its writer was told."""
        for id, head in self.heads.items():
            entries = await self.deployment.journal.read(id, self.key)
            assert (len(entries), entries[-1].head) == (length, head)

    async def batched(self):
        streams = self.deployment.streams
        stored = [await streams.last(*self.deployment.journal._address(id)) for id in self.heads]
        return sum(b"Nats-Batch-Id" in each.hdrs for each in stored)


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv("REMIT_KEY", KEY)


@contextlib.asynccontextmanager
async def behind_proxy(folder):
    with NatsServer(folder / "nats", NEWEST, jetstream="sync_interval: always") as server:
        async with Link(lambda: server.port) as link:
            proxy = SimpleNamespace(url=f"nats://127.0.0.1:{link.port}")
            async with deployed(proxy, Home(folder / "home")) as deployment:
                yield server, link, deployment


@pytest.mark.every_server
async def test_commits_share_batches_where_the_server_has_them_and_conditions_hold(nats_server, tmp_path):
    has_batches = nats_server.version >= batches.SINCE
    async with deployed(nats_server, Home(tmp_path)) as deployment:
        assert deployment.manifest.shards == (1 if has_batches else 8)
        writers = Writers(deployment, "m")
        await writers.round()
        assert await writers.batched() == MANY * has_batches

        # A stale append fails alone.
        first = next(iter(writers.heads))
        assert (await asyncio.gather(writers.append(first, NOTHING), writers.round()))[0] is None
        stale = Writers(deployment, "stale", 1)
        await stale.round()
        assert (await asyncio.gather(stale.append(*stale.heads, NOTHING), writers.round()))[0] is None
        await writers.check(3)

        # Of two for one place, one wins, and the others' batch stands.
        rivals = [stale.append(id, head, text) for id, head in stale.heads.items() for text in "ab"]
        assert (await asyncio.gather(*rivals, writers.round()))[:2].count(None) == 1
        assert await writers.batched() == MANY * has_batches

        # Neither a caller who gives up nor a large commit disturbs the rest.
        leaving = asyncio.ensure_future(writers.append(TaskId("me", "leaving"), NOTHING))
        asyncio.get_running_loop().call_soon(leaving.cancel)
        large = writers.append(TaskId("me", "large"), NOTHING, os.urandom(batches.LARGEST_MESSAGE).hex())
        assert (await asyncio.gather(large, writers.round()))[0]
        await writers.check(5)


@needs_newest
async def test_limits_of_the_server_and_the_stream_are_kept(tmp_path):
    async with behind_proxy(tmp_path) as (_, _, deployment):
        streams = deployment.streams
        sequences = await asyncio.gather(*(streams.store_after(f"remit.log.0.me.m.{n}", b"x", 0) for n in range(1100)))
        assert sequences == list(range(1, 1101))
        assert b"Nats-Batch-Commit" in (await streams.at(STREAM, 1100)).hdrs

        config = (await streams.manage(f"STREAM.INFO.{STREAM}")).config
        await streams.manage(f"STREAM.UPDATE.{STREAM}", config | {"max_msgs": 1100 + MANY // 2})
        writers = Writers(deployment, "full")
        appending = asyncio.create_task(writers.round())
        await eventually(lambda: streams.trouble)
        assert await streams.last_sequence(STREAM) == 1100 + MANY // 2
        await streams.manage(f"STREAM.UPDATE.{STREAM}", config | {"allow_atomic": False})
        await appending
        await writers.round()
        await writers.check(2)


@needs_newest
async def test_each_commit_is_stored_once_whatever_befalls_its_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(fast_requests, "ANSWER_SECONDS", 0.5)
    async with behind_proxy(tmp_path) as (server, link, deployment):
        writers = Writers(deployment, "m")

        async def struck(*, whole):
            seen = link.catch_batch(whole=whole)
            appending = asyncio.create_task(writers.round())
            await seen
            return appending

        appending = await struck(whole=True)
        await eventually(lambda: any(b'"count"' in data for end in link.ends for _, data in end.waiting))
        link.cut(), link.mend()
        await appending
        assert await writers.batched() == MANY  # It was stored, and only its answer was lost.

        appending = await struck(whole=False)
        link.cut(), link.mend()
        await appending
        assert await deployment.journal.length() == 2 * MANY

        appending = await struck(whole=True)
        server.kill()
        await asyncio.to_thread(server.start)
        link.mend()
        await appending
        await writers.round()
        await writers.check(4)


@needs_newest
async def test_a_batch_outlasts_a_change_of_leader(tmp_path):
    async with Cluster(tmp_path, NEWEST) as cluster:
        links, url = await cluster.entrance()
        async with deployed(SimpleNamespace(url=url), Home(tmp_path / "home")) as deployment:
            writers = Writers(deployment, "m", 3)
            await writers.round()
            assert await writers.batched() == 3
            seen = [link.catch_batch(whole=True) for link in links]
            appending = asyncio.create_task(writers.round())
            await asyncio.wait(seen, return_when=asyncio.FIRST_COMPLETED)
            await cluster.api(f"STREAM.LEADER.STEPDOWN.{STREAM}")
            for link in links:
                link.cut(), link.mend()
            await appending
            stale = writers.append(next(iter(writers.heads)), NOTHING)
            assert (await asyncio.gather(stale, writers.round()))[0] is None
            await writers.check(3)


@needs_newest
async def test_the_number_of_streams_stays_with_a_deployment_and_its_backups(tmp_path, monkeypatch):
    home, key = Home(tmp_path / "home"), Roots(KEY).wrapping
    files = {1: io.BytesIO(), 8: io.BytesIO()}

    async def back_up(server, shards):
        async with deployed(server, home) as deployment:
            assert deployment.manifest.shards == shards
            await Script(deployment, "m").start()
            await write_backup(deployment, key, files[shards])

    with NatsServer(tmp_path / "first", NEWEST) as server:
        await back_up(server, 1)
    with NatsServer(tmp_path / "second", NEWEST) as server:
        monkeypatch.setenv("REMIT_JOURNAL_STREAMS", "9")
        with pytest.raises(RemitError, match="from 1 to 8"):
            await back_up(server, 9)
        monkeypatch.setenv("REMIT_JOURNAL_STREAMS", "8")
        await back_up(server, 8)
        monkeypatch.delenv("REMIT_JOURNAL_STREAMS")
        for shards in (1, 8):
            connection = await connect(ServerAddress.from_url(server.url), name="test", forever=False)
            backup = check_backup(files[shards], key)
            await restore(connection, home, backup, replace=True, moved=True)
            logs = [each for each in await connection.jetstream().streams_info() if "_LOG_" in each.config.name]
            await connection.close()
            async with deployed(server, home) as deployment:
                assert (len(logs), deployment.manifest.shards) == (shards, shards)
                assert bool(deployment.streams.batchers) == (shards == 1)
                rebuilt = await rebuild(deployment, home, processes=2 if shards == 1 else 1)
                assert (rebuilt["missions"], rebuilt["damaged"]) == (1, 0)
