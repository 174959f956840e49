import asyncio
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest
from support.journals import Script, deployed
from support.nats_server import NatsServer

from remit.base.errors import RemitError
from remit.broker.home import Home
from remit.projections import store
from remit.projections.rebuild import digest, rebuild
from remit.projections.views import Views

REBUILD = """
import asyncio, sys
from pathlib import Path
from remit.broker.connection.connect import ServerAddress, connect
from remit.broker.deployment import open_deployment
from remit.broker.home import Home
from remit.projections.rebuild import rebuild

async def main():
    home = Home(Path(sys.argv[2]))
    connection = await connect(ServerAddress.from_url(sys.argv[1]), name="", forever=False)
    deployment = await open_deployment(connection, home)
    for _ in range(3):
        await rebuild(deployment, home)
    await connection.close()

asyncio.run(main())
"""


async def listed(views):
    return sorted(mission["id"] for mission in (await views.missions("me", limit=1000))[0])


def generation(home):
    with closing(sqlite3.connect(home.path / store.FILE)) as file:
        return file.execute("SELECT generation FROM meta").fetchone()


@pytest.mark.parametrize("processes", [1, 3])
async def test_a_rebuild_gives_identical_rows(deployment, views, home, processes):
    for n in range(6):
        root = await Script(deployment, f"m{n}").start()
        await views.catch_up()
        child = await (await root.delegate()).propose()
        await (child.end() if n % 2 else child.call())
    before = await views.audit(None, limit=1000), await views.missions("me"), await digest(deployment, home)
    progress = []
    counts = await rebuild(deployment, home, lambda *step: progress.append(step), processes)
    assert counts == {"commits": 39, "missions": 6, "damaged": 0, "digest": before[2]}
    assert progress[-1] == (39, 39)
    assert (await views.audit(None, limit=1000), await views.missions("me"), await digest(deployment, home)) == before
    await root.end()
    await views.catch_up()
    assert before[2] != await digest(deployment, home) == (await rebuild(deployment, home))["digest"]


async def test_a_process_that_fails_leaves_the_views_as_they_were(deployment, views, home, monkeypatch):
    await Script(deployment, "m").start()
    before = await listed(views), generation(home)
    monkeypatch.setenv("REMIT_KEY", "another key, long enough to be taken for one")
    with pytest.raises(RemitError, match="wrong deployment key"):
        await rebuild(deployment, home, processes=2)
    assert (await listed(views), generation(home)) == before
    assert not (home.path / "views.rebuild").exists()


@pytest.mark.every_server
async def test_views_that_share_a_home_stay_right_under_a_rebuild(deployment, views, home, nats_server):
    rebuilding = await asyncio.create_subprocess_exec(sys.executable, "-c", REBUILD, nats_server.url, home.path)
    first, written = generation(home), []
    async with Views(deployment, home) as second:
        while rebuilding.returncode is None:
            written.append(id := f"m{len(written):04}")
            root = await Script(deployment, id).start()
            assert (await second.mission("me", id))["state"] == "submitted"
            waiter = asyncio.create_task(second.wait("me", id, lambda now: now["state"] == "completed", 600))
            await root.end()
            assert (await views.mission("me", id))["state"] == "completed"
            await asyncio.wait_for(waiter, 30)
        assert await listed(views) == await listed(second) == written[-1000:]
    assert (rebuilding.returncode, generation(home) != first) == (0, True)
    assert await digest(deployment, home) == (await rebuild(deployment, home))["digest"]


async def test_a_restart_goes_on_from_the_stored_positions(deployment, home):
    root = await Script(deployment, "m").start()
    async with Views(deployment, home) as views:
        await views.catch_up()
    await root.claim()
    await root.delete(1)  # Only a replay would miss it.
    async with Views(deployment, home) as views:
        assert (await views.mission("me", "m"))["state"] == "working"


@pytest.mark.parametrize("cause", ["version", "garbage"])
async def test_an_unusable_file_is_rebuilt(deployment, home, monkeypatch, cause):
    await Script(deployment, "m").complete()
    await rebuild(deployment, home)
    first = generation(home)
    if cause == "version":
        monkeypatch.setattr(store, "VERSION", store.VERSION + 1)
    else:
        (home.path / store.FILE).write_bytes(b"no database" * 1000)
    async with Views(deployment, home) as views:
        assert await listed(views) == ["m"]
    assert generation(home) != first


async def test_the_file_of_another_journal_is_rebuilt(deployment, home, tmp_path):
    await Script(deployment, "old").complete()
    await rebuild(deployment, home)
    with NatsServer(tmp_path / "other") as server:
        async with deployed(server, home) as other, Views(other, home) as views:
            await Script(other, "new").start()
            assert await listed(views) == ["new"]


async def test_views_with_a_home_of_their_own_agree(deployment, views, home, tmp_path):
    await Script(deployment, "m").complete()
    async with Views(deployment, Home(tmp_path / "own")) as other:
        assert await other.missions("me") == await views.missions("me")
    assert await digest(deployment, Home(tmp_path / "own")) == await digest(deployment, home)


@pytest.mark.every_server
@pytest.mark.parametrize("calls", [0, 5])
async def test_views_follow_a_broker_restored_from_a_backup(deployment, views, nats_server, tmp_path, calls):
    root = await Script(deployment, "m").start()
    await asyncio.to_thread(nats_server.stop)
    shutil.copytree(nats_server.store, tmp_path / "backup")
    await asyncio.to_thread(nats_server.start)
    await (await root.claim()).end()
    assert (await views.mission("me", "m"))["state"] == "completed"

    await asyncio.to_thread(nats_server.stop)
    shutil.rmtree(nats_server.store)
    shutil.copytree(tmp_path / "backup", nats_server.store)
    await asyncio.to_thread(nats_server.start)
    del root.heads[2:]
    for _ in range(calls):
        await root.call()
    mission = await views.mission("me", "m")
    assert (mission["state"], mission["tasks"][0]["steps"]) == ("submitted", calls)
