import json

import pytest
from support.journals import Script, deployed
from support.nats_server import NatsServer
from support.team import KEY

from remit.actors.admin.retention import Retention
from remit.broker.home import Home
from remit.projections.audit.verify import checkpoint, verify


@pytest.fixture
async def deployment(nats_server, tmp_path):
    (home := Home(tmp_path / "home")).write("deployment.key", KEY)
    async with deployed(nats_server, home) as deployment:
        yield deployment


async def purge(script):
    await script.deployment.streams.manage(f"STREAM.PURGE.{script.stream}", {"filter": script.subject})


async def test_it_reveals_losses_that_leave_valid_chains(deployment):
    names = ("cut", "missing", "rewritten", "unburied")
    cut, missing, rewritten, unburied = [await Script(deployment, name).complete() for name in names]
    await Retention(deployment, 2**62).remove([unburied.id])
    _, data = await checkpoint(deployment)
    await cut.delete(5)
    for script in (missing, rewritten, unburied):
        await purge(script)
    await Script(deployment, "rewritten").complete()
    assert (await verify(deployment))["ok"]
    report = await verify(deployment, checkpoint=data)
    found = {each["mission"]: (each["position"], each["message"].partition(": ")[2]) for each in report["damaged"]}
    assert not report["ok"]
    assert found == {
        "cut": (5, "its tail is cut off; the checkpoint has it up to position 5"),
        "missing": (1, "the mission is missing; the checkpoint has it up to position 5"),
        "rewritten": (5, "the commit there is not the one in the checkpoint"),
        "unburied": (1, "the checkpoint has a tombstone for this mission, which is gone"),
    }


async def test_a_changed_or_foreign_checkpoint_does_not_pass(deployment, tmp_path):
    await Script(deployment, "m").complete()
    _, data = await checkpoint(deployment)
    assert (await verify(deployment, checkpoint=b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")))["ok"]
    with NatsServer(tmp_path / "other") as server:
        async with deployed(server, Home(tmp_path / "other-home")) as other:
            _, foreign = await checkpoint(other)
            assert (await verify(other, checkpoint=foreign))["ok"]
    for changed in (data.splitlines()[0], data.replace(b",5,", b",4,"), data.replace(b'ks":1', b'ks":0'), b"", foreign):
        report = await verify(deployment, checkpoint=changed)
        assert not report["ok"] and report["checkpoint"]["problem"]


async def test_it_holds_through_growth_removal_rotation_and_a_restore_elsewhere(team, deployment, tmp_path):
    done = await Script(deployment, "done").complete()
    grows = await Script(deployment, "grows").start()
    assert (await team.remit("checkpoint", "--out", "first"))[0] == 0
    await (await grows.claim()).end()
    await Script(deployment, "new").complete()
    await Retention(deployment, 2**62).remove([done.id])
    new = "n" * 40
    assert (await team.remit("rotate-key", env=team.environment() | {"REMIT_NEW_KEY": new}))[0] == 0
    env = team.environment() | {"REMIT_KEY": new}
    assert (await team.remit("backup", "backup", env=env))[0] == 0
    await purge(grows)
    status, output, _ = await team.remit("verify", "--checkpoint", "first", env=env)
    assert status == 3 and "mission grows of me" in output
    with NatsServer(tmp_path / "elsewhere") as server:
        env |= {"NATS_URL": server.url}
        status, _, errors = await team.remit("restore", "backup", "--moved", env=env)
        assert status == 0, errors
        status, output, _ = await team.remit("verify", "--checkpoint", "first", "--json", env=env)
    report = json.loads(output)
    assert (status, report["checkpoint"], report["removed"], report["missions"]) == (0, {"tasks": 2}, 1, 2)
