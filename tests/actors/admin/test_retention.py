import asyncio
import itertools
import json
import time

import pytest
from support.journals import Script, deployed
from support.model_server import call, fail, say, to
from support.team import eventually

from remit.actors.admin.retention import Retention
from remit.base.errors import RemovedError
from remit.broker import subjects
from remit.broker.home import Home
from remit.events import types as e
from remit.events.crypto import commit as commits
from remit.events.ids import TaskId
from remit.events.values import Usage
from remit.projections.audit.verify import verify
from remit.projections.rebuild import digest, rebuild
from remit.projections.spending import SpendingFilter
from remit.projections.views import Views

TOOLS = """
@tool
def pay() -> str:
    "Pay."
    return "paid"
"""
AGENTS = {"lead": 'delegates = { helper = "auto" }', "helper": "", "payer": 'tools = { pay = "propose" }'}
INPUTS = {"a": {"file": {"name": "a.csv", "text": "total\n7\n"}}}
BLOBS = f"OBJ_{subjects.BLOBS}"


def everything(deployment):
    return Retention(deployment, time.time_ns() // 1000)


async def stored(deployment, mission):
    """How many commits of the mission the journal holds."""
    shard = deployment.journal.shard_of(id := TaskId("me", mission, "*"))
    return len([each async for each in deployment.streams.scan(subjects.log_stream(shard), subjects.log(shard, id))])


async def blob_messages(deployment):
    return (await deployment.streams.manage(f"STREAM.INFO.{BLOBS}")).state.messages


async def with_child(deployment, mission):
    root = await (await Script(deployment, mission).start()).claim()
    await deployment.blobs.put_file(root.id, await root.key(), "f", "text/plain", b"a file")
    child = await (await (await root.delegate()).call()).end()
    await root.add(e.DelegationEnded(child.id.task, "completed", 15, 1))
    return await root.end(), child


async def assert_rebuilds(views, deployment, home):
    await views.catch_up()
    assert await digest(deployment, home) == (await rebuild(deployment, Home(home.path / "other")))["digest"]


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture
async def deployment(nats_server, home):
    async with deployed(nats_server, home) as deployment:
        yield deployment


@pytest.fixture
async def views(deployment, home):
    async with Views(deployment, home) as views:
        yield views


@pytest.mark.every_server
async def test_a_finished_mission_goes_with_its_blobs_and_an_older_one_that_waits_stays(team, home):
    team.configure(AGENTS, TOOLS)
    team.scripts = {"lead": [call(to("helper")), say("Done.")], "payer": [call(("pay", {})), say("Paid.")]}
    deployment, other = [runtime.deployment for runtime in await team.pair()]
    await team.submit("payer", id="waits", inputs=INPUTS)
    await team.waiting("waits")
    blobs, usage = await blob_messages(deployment), await team.request("usage")
    await team.submit("lead", id="done", inputs=INPUTS)
    await team.completed("done")
    assert await other.keys.for_mission("me", "done")
    wrapping = json.loads((await deployment.streams.last(subjects.KEYS, subjects.mission_key("me", "done"))).data)

    def is_on_disk():
        files = [file for file in team.server.store.rglob("*.blk") if subjects.KEYS in file.parts]
        return any(wrapping["sealed"]["data"].encode() in file.read_bytes() for file in files)

    assert (await team.remit("prune", "--older-than", "0d"))[0] == 2, "there is no terminal to ask at"
    assert "Would remove 1 mission" in (await team.remit("prune", "--older-than", "0 days", "--dry-run"))[1]
    assert is_on_disk() and await stored(deployment, "done") > 5
    _, output, errors = await team.remit("prune", "--older-than", "0d", "--yes", "--json")
    assert json.loads(output)["missions"] == [{"user": "me", "id": "done"}], errors

    assert (is_on_disk(), await stored(deployment, "done"), await blob_messages(deployment)) == (False, 1, blobs)
    assert await other.keys.for_mission("me", "done") is None
    assert [mission["id"] for mission in (await team.request("list"))["missions"]] == ["waits"]
    for verb in ("get", "log", "retry", "cancel", "export"):
        assert (await team.request(verb, id="done"))["error"]["code"] == "not_found"
    assert await team.request("usage") == usage
    assert await digest(deployment, home) == (await rebuild(deployment, Home(team.folder / "other")))["digest"]

    assert "was removed" in (await team.submit("lead", id="done", inputs=INPUTS))["error"]["message"]
    await team.publish("lead", {"id": "done", "objective": "Again."})
    await team.request("approve", id="waits", proposal="t1.p1")
    await team.completed("waits")

    async def is_taken_in():
        return not (await deployment.streams.manage(f"STREAM.INFO.{subjects.MISSIONS}")).state.messages

    await eventually(is_taken_in)
    assert (await stored(deployment, "done"), await blob_messages(deployment)) == (1, blobs)
    report = await verify(deployment)
    assert (report["ok"], report["missions"], report["removed"]) == (True, 1, 1)


async def test_several_serves_apply_the_setting_and_a_racing_retry_gets_all_or_nothing(team):
    team.configure({"a": ""}, extra=f"[retention]\ndays = {1 / 86_400}")
    team.scripts["a"] = [fail(400)]
    deployment = (await team.here(serve=False)).deployment
    serves = await asyncio.gather(team.serve(), team.serve())

    async def race(id, delay):
        await team.submit("a", id=id)
        await team.request("get", id=id, wait=10)
        await asyncio.sleep(delay)
        reply = await team.request("retry", id=id)
        assert "id" in reply or reply["error"]["code"] == "not_found", reply

    await asyncio.gather(*(race(f"m{n}", 0.8 + n / 10) for n in range(12)))

    async def all_are_gone():
        return [await stored(deployment, f"m{n}") for n in range(12)] == [1] * 12

    await eventually(all_are_gone)
    assert (await verify(deployment))["ok"]
    assert not any("error" in serve.output for serve in serves)


async def test_the_journal_decides_and_not_the_views(deployment, views):
    retried = await (await Script(deployment, "retried").start()).end("failed")
    canceled = await (await Script(deployment, "child-runs").start()).claim()
    await canceled.delegate()
    await canceled.end("canceled")
    damaged = await Script(deployment, "damaged").complete()
    await views.catch_up()
    await damaged.delete(2)
    retention = Retention(deployment, 2**62)
    plan = await retention.plan(views)
    assert (plan.due, plan.unreadable) == ([retried.id], [damaged.id])
    assert (await Retention(deployment, retried.heads[-1].clock).plan(views)).due == []

    append = deployment.journal.append

    async def after_a_retry(*arguments):
        deployment.journal.append = append
        await retried.add(e.TaskRetried(1))
        return await append(*arguments)

    deployment.journal.append = after_a_retry
    assert await retention.remove(plan.due) == []
    assert len(await deployment.journal.read(retried.id, await retried.key())) == 3


class CrashError(Exception):
    pass


@pytest.mark.every_server
async def test_a_removal_that_dies_after_any_write_is_finished_by_the_next(nats_server, deployment, views, home):
    await Script(deployment, "stays").start()
    for writes in itertools.count(1):
        root, _ = await with_child(deployment, f"m{writes}")
        await views.catch_up()
        async with deployed(nats_server, home) as dying:
            request, count = dying.streams._request, itertools.count(1)

            async def until_it_dies(subject, *rest, request=request, count=count, writes=writes):
                answer = await request(subject, *rest)
                if not ("MSG.GET" in subject or "STREAM.INFO" in subject) and next(count) == writes:
                    raise CrashError
                return answer

            dying.streams._request = until_it_dies
            try:
                await everything(dying).remove([root.id])
                break
            except CrashError:
                pass
        assert (await verify(deployment))["ok"]
        assert await views.mission("me", root.id.mission) is None
        await assert_rebuilds(views, deployment, home)
        # Only a second tombstone can remain, where all else was done.
        await everything(deployment).remove((await everything(deployment).plan(views)).due)
        assert await stored(deployment, root.id.mission) <= 2 and await blob_messages(deployment) == 0
        key = subjects.mission_key("me", root.id.mission)
        assert [each.data async for each in deployment.streams.scan(subjects.KEYS, key)] == [b'{"v":1}']
    assert writes > 12
    assert (await everything(deployment).plan(views)).due == []


async def test_a_writer_that_slept_through_the_removal_brings_nothing_back(deployment, views, home):
    root, child = await with_child(deployment, "m")
    late, key = Script(deployment, "m", task="t1-2"), await root.key()
    await everything(deployment).remove([root.id])
    with pytest.raises(RemovedError):
        await root.key()

    async def kept_key():
        return key

    for script in (root, child, again := Script(deployment, "m"), late):
        script.key = kept_key
        await script.start()
    assert (root.heads[-1], child.heads[-1], again.heads[-1]) == (None, None, None)
    assert await stored(deployment, "m") == 2, "nothing can refuse a first commit"
    assert await views.mission("me", "m") is None
    assert (await verify(deployment))["ok"]
    await everything(deployment).remove((await everything(deployment).plan(views)).due)
    assert await stored(deployment, "m") == 1
    await assert_rebuilds(views, deployment, home)


async def test_a_forged_tombstone_removes_nothing(deployment, views):
    script = await Script(deployment, "m").complete()
    await script.add(e.MissionRemoved())
    last = len(script.heads) - 1
    await script.replace(
        last,
        commits.to_bytes(commits.sign(commits.from_bytes(await script.stored(last)).envelope, lambda _: bytes(64))),
    )
    assert (await views.mission("me", "m"))["error"]["code"] == "damaged"
    assert (await everything(deployment).plan(views)).due == []
    assert [found["position"] for found in (await verify(deployment))["damaged"]] == [last]


async def test_spending_that_had_hit_its_ceiling_is_counted_anew(deployment, views, home):
    await (await (await Script(deployment, "stays").start()).claim()).call()
    absurd = await (await Script(deployment, "absurd").start()).claim()
    await (await absurd.add(e.ModelReplied(1, "m", "script", "stop", Usage(2**60, 5)))).end()
    await views.catch_up()
    await everything(deployment).remove([absurd.id])
    assert [row["tokens"] for row in (await views.usage(SpendingFilter(("user",))))[0]] == [15]
    await assert_rebuilds(views, deployment, home)
