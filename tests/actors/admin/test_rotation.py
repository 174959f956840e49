import asyncio
import itertools
import json
import sys

import pytest
from support.journals import Script, deployed
from support.model_server import call, say
from support.team import KEY

from remit.base.errors import RemitError
from remit.broker import subjects
from remit.broker.connection.address import ServerAddress
from remit.broker.connection.connect import connect
from remit.broker.home import Home
from remit.broker.jetstream.streams import Streams
from remit.broker.key_rotation import rotate_key
from remit.events.crypto.signing import Roots
from remit.projections.audit.verify import verify

NEW = "another deployment key, also only for tests"


async def rotate(server, home):
    connection = await connect(ServerAddress.from_url(server.url), name="test", forever=False)
    try:
        return await rotate_key(connection, home)
    finally:
        await connection.close()


def wraps_on_disk(server, secret):
    id = Roots(secret).wrapping.id.encode()
    return any(id in file.read_bytes() for file in server.store.rglob("*.blk"))


@pytest.mark.every_server
async def test_old_processes_stop_and_new_ones_finish_their_missions(team):
    team.configure({"a": 'tools = { pay = "propose" }'}, '@tool\ndef pay() -> str:\n    "Pay."\n    return "paid"')
    team.scripts["a"] = [call(("pay", {})), say("Paid.")]
    old = await asyncio.gather(team.worker(), team.serve())
    await team.submit("a")
    await team.waiting()
    assert "REMIT_NEW_KEY" in (await team.remit("rotate-key"))[2]
    assert wraps_on_disk(team.server, KEY)
    for _ in range(2):
        status, output, errors = await team.remit("rotate-key", env=team.environment() | {"REMIT_NEW_KEY": NEW})
        assert status == 0 and NEW not in output, errors
    assert not wraps_on_disk(team.server, KEY)
    for process in old:
        assert await asyncio.wait_for(process.process.wait(), 20) == 1
        assert process.output.splitlines()[-1].startswith("error: the deployment key was rotated")
    assert "was replaced by `remit rotate-key`" in (await team.remit("worker"))[2]
    back = team.environment() | {"REMIT_KEY": NEW, "REMIT_NEW_KEY": KEY}
    assert "choose another" in (await team.remit("rotate-key", env=back))[2]

    await asyncio.gather(team.worker(env={"REMIT_KEY": NEW}), team.serve(env={"REMIT_KEY": NEW}))
    await team.request("approve", id="m", proposal="t1.p1")
    assert (await team.completed())["result"]["text"] == "Paid."
    assert (await team.remit("verify", env=team.environment() | {"REMIT_KEY": NEW}))[0] == 0


async def test_a_process_that_missed_it_wraps_no_key_and_finds_no_damage(nats_server, tmp_path):
    home = Home(tmp_path)
    async with deployed(nats_server, home) as old:
        await rotate(nats_server, home)
        async with deployed(nats_server, home) as new:
            script = await Script(new, "m", user="ann").complete()
        for attempt in (
            old.keys.create_for_mission("bob", "m"),
            old.keys.for_mission("ann", "m"),
            old.journal.read(script.id, None),
        ):
            with pytest.raises(RemitError, match="was rotated"):
                await attempt
        assert await old.streams.last(subjects.KEYS, subjects.user_key("bob")) is None


class CrashError(Exception):
    pass


async def test_a_rotation_that_dies_after_any_write_is_finished_by_the_next(nats_server, tmp_path, monkeypatch):
    home = Home(tmp_path)
    async with deployed(nats_server, home) as deployment:
        for user in ("ann", "bob"):
            await Script(deployment, "m", user=user).complete()
    request, publish = Streams._request, Home._publish
    for writes in itertools.count(1):
        before, count = home.read("deployment.key"), itertools.count(1)

        def wrote(count=count, writes=writes):
            if next(count) == writes:
                raise CrashError

        async def requested(self, subject, *rest, wrote=wrote):
            answer = await request(self, subject, *rest)
            if "MSG.DELETE" in subject or subject.startswith("remit."):
                wrote()
            return answer

        def published(*arguments, wrote=wrote, **options):
            publish(*arguments, **options)
            wrote()

        with monkeypatch.context() as patch:
            patch.setattr(Streams, "_request", requested)
            patch.setattr(Home, "_publish", published)
            try:
                await rotate(nats_server, home)
                break
            except CrashError:
                pass
        await rotate(nats_server, home)
        assert home.read(f"deployment.key.{Roots(before).wrapping.id}") == before  # Earlier backups need it.
        assert not wraps_on_disk(nats_server, before) and home.read("deployment.key.next") is None
        async with deployed(nats_server, home) as deployment:
            report = await verify(deployment)
            assert (report["ok"], report["without_key"], len(deployment.manifest.roots)) == (True, 0, writes + 1)
    assert writes > 10


async def test_under_a_running_embedded_broker(team):
    team.configure({"a": ""})
    env = {name: value for name, value in team.environment().items() if name not in ("NATS_URL", "REMIT_KEY")}
    up = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "remit.cli", "up", "--http", "127.0.0.1:0", cwd=team.folder, env=env, stderr=-1
    )
    try:
        await up.stderr.readuntil(b"Remit is up")
        assert (await team.remit("run", "a", "Go.", env=env))[0] == 0
        before = (team.folder / "home/deployment.key").read_text()
        status, _, errors = await team.remit("rotate-key", env=env)
        assert status == 0, errors
        assert b"the deployment key was rotated" in (await asyncio.wait_for(up.communicate(), 30))[1]
    finally:
        if up.returncode is None:
            up.kill()
            await up.wait()
    assert (team.folder / "home/deployment.key").read_text() != before
    (mission,) = json.loads((await team.remit("ls", "--json", env=env))[1])["missions"]
    assert mission["result"]["text"] == "Done."
