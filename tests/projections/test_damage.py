import pytest
from msgspec import Raw, json
from support.journals import Script

from remit.broker import subjects
from remit.events import types as e
from remit.events.content import CallResult
from remit.projections.audit.verify import verify
from remit.projections.rebuild import digest, rebuild
from remit.projections.views import Views


def places(report):
    return sorted((found["mission"], found["task"], found["position"]) for found in report["damaged"])


async def altered(task, position):
    return (await task.stored(position)).replace(b'"agent":"cashflow"', b'"agent":"forgery"')


@pytest.mark.every_server
async def test_each_kind_of_damage_is_placed_and_the_others_go_on(deployment, home):
    names = ("sound", "missing", "first", "plaintext", "foreign", "earlier", "altered", "last", "stranger")
    tasks = {name: await Script(deployment, name).complete() for name in names}
    await tasks["missing"].delete(3)
    await tasks["first"].delete(1)
    await tasks["plaintext"].replace(3, b"pay the invoice \xff")
    await tasks["foreign"].replace(3, await tasks["sound"].stored(3))
    await tasks["earlier"].replace(3, await tasks["earlier"].stored(2))
    await tasks["altered"].replace(3, await altered(tasks["altered"], 3))
    await tasks["last"].replace(5, await altered(tasks["last"], 5))
    stranger = (await tasks["stranger"].stored(5)).replace(deployment.writer.id.encode(), b"nobody")
    await tasks["stranger"].replace(5, stranger)
    expected = dict.fromkeys(names[1:], 3) | {"first": 1, "last": 5, "stranger": 5}

    async with Views(deployment, home) as views:
        for name, position in expected.items():
            mission = await views.mission("me", name)
            assert (mission["state"], mission["error"]["code"], mission["result"]) == ("failed", "damaged", None)
            assert mission["error"]["message"].startswith(f"task t1 is damaged at position {position}: ")
            assert mission["agent"] == "cashflow"
            assert {event["position"] for event in (await views.log("me", name))[0]} == set(range(1, position))
        assert {mission["id"] for mission in (await views.missions("me", state="failed"))[0]} == set(expected)
        assert (await views.mission("me", "sound"))["result"]["text"] == "All done"
        assert await views.audit(None, agent="forgery") == ([], None)

    report = await verify(deployment)
    assert not report["ok"]
    assert places(report) == sorted((name, "t1", position) for name, position in expected.items())
    before, counts = await digest(deployment, home), await rebuild(deployment, home)
    assert (counts["damaged"], counts["digest"]) == (len(expected), before)


async def test_a_forged_commit_in_a_running_task_is_never_shown(deployment, views, home):
    root = await (await Script(deployment, "m").start()).claim()
    forged = await altered(root, 2)
    other = await Script(deployment, "n").start()
    await views.catch_up()
    template = json.decode(forged)
    template["commit"] |= {"mission": "n", "previous": other.heads[1].hash}
    await deployment.streams.store(other.subject, json.encode(template))
    # Asking for a neighbour in its stream stores the commit without settling its mission.
    neighbour = next(task for n in range(999) if (task := Script(deployment, f"x{n}")).stream == other.stream)
    await views.catch_up("me", neighbour.id.mission)
    assert await views.audit({"me"}, agent="forgery") == ([], None)
    message = (await views.mission("me", "n"))["error"]["message"]
    assert message == "task t1 is damaged at position 2: its signature does not match"
    assert await digest(deployment, home) == (await rebuild(deployment, home))["digest"]


async def test_a_root_that_is_missing_altogether_is_damage(deployment, home):
    root = await Script(deployment, "m").start()
    await (await root.delegate()).propose()
    await deployment.streams.manage(f"STREAM.PURGE.{root.stream}", {"filter": root.subject})
    async with Views(deployment, home) as views:
        mission = await views.mission("me", "m")
    assert mission["error"]["message"] == "task t1 is damaged at position 1: the commit is missing"
    assert mission["proposals"][0]["state"] == "voided"
    assert places(await verify(deployment)) == [("m", "t1", 1)]


async def test_damage_that_a_worker_found_counts(deployment, views):
    await (await Script(deployment, "m").start()).propose()
    await Script(deployment, "m", task="notices").add(e.DamageFound("t1", 2, "the commit is missing"))
    (mission,), _ = await views.missions("me", state="failed")
    assert mission["error"] == {"code": "damaged", "message": "task t1 is damaged at position 2: the commit is missing"}
    assert [task["state"] for task in mission["tasks"]] == ["failed"]


async def test_a_newer_format_is_not_damage(deployment, views):
    root = await (await Script(deployment, "m").start()).claim()
    signed = json.encode({"v": 2, "writer": deployment.writer.id})
    newer = json.encode({"commit": Raw(signed), "signature": deployment.writer.sign(signed)})
    await deployment.streams.store(root.subject, newer)
    mission, report = await views.mission("me", "m"), await verify(deployment)
    assert (mission["state"], mission["error"]["code"]) == ("working", "newer_format")
    assert (report["damaged"], [found["position"] for found in report["newer"]]) == ([], [3])


async def test_a_stray_message_is_reported_and_stops_nothing(deployment, views):
    await deployment.streams.store("remit.log.0.stray", b"hello")
    await Script(deployment, "m").complete()
    assert [mission["id"] for mission in (await views.missions("me"))[0]] == ["m"]
    assert (await verify(deployment))["strays"] == [{"stream": "REMIT_LOG_0", "sequence": 1}]


async def test_verify_checks_inner_signatures_and_blobs(deployment, views):
    resigned = await Script(deployment, "resigned").complete()
    stored = await resigned.stored(2)
    signatures = [json.decode(data)["signature"].encode() for data in (stored, await resigned.stored(1))]
    large = await (await Script(deployment, "large").start()).end(text="x" * 900_000)
    filed = await Script(deployment, "filed").start()
    file = await deployment.blobs.put_file(filed.id, await filed.key(), "a.csv", "text/csv", b"a,b")
    await filed.add(e.CallFinished("1.1", "export", "ok", 1, CallResult("Made", files=(file,))))
    progress = []
    assert await verify(deployment, lambda *step: progress.append(step)) == {
        "root": deployment.manifest.roots[-1].hex(),
        "removed": 0,
        "ok": True, "commits": 9, "missions": 3, "tasks": 3, "blobs": 2, "without_key": 0,
        "damaged": [], "newer": [], "strays": [],
    }  # fmt: skip
    assert progress[-1] == (9, 9)

    await resigned.replace(2, stored.replace(*signatures))
    await deployment.streams.manage(f"STREAM.PURGE.OBJ_{subjects.BLOBS}")
    assert places(await verify(deployment)) == [("filed", "t1", 2), ("large", "t1", 2), ("resigned", "t1", 2)]
    assert "position 2: its blob" in (await views.mission("me", large.id.mission))["error"]["message"]
    assert "its blob" in (await views.log("me", "large"))[0][-1]["unreadable"]
