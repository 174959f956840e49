import asyncio
import base64
import json
import re

import pytest
from support.model_server import call, say, to
from support.team import eventually

from remit.actors.admin import erasure
from remit.broker import subjects
from remit.broker.stores.blobs import Blobs
from remit.broker.stores.records import Author
from remit.events.ids import Actor, RecordId
from remit.projections.audit.verify import verify

ME = Author(Actor("user", "me"))
MILK, TEA = RecordId("me", "todo", "milk"), RecordId("me", "todo", "tea")
FILE = {"a": {"file": {"name": "a.txt", "text": "a secret file"}}}


@pytest.fixture
def _no_outwaiting(monkeypatch):
    monkeypatch.setattr(erasure, "CACHE_SECONDS", 0)


async def wrapping(deployment, stream, subject):
    return json.loads((await deployment.streams.next(stream, subject, 0)).data)["sealed"]["data"].encode()


def on_disk(team, data):
    return any(data in file.read_bytes() for file in team.server.store.rglob("*") if file.is_file())


@pytest.mark.every_server
@pytest.mark.usefixtures("_no_outwaiting")
async def test_erased_keys_leave_the_disk_and_nothing_shows(team, monkeypatch):
    team.configure({"lead": 'delegates = { a = "auto" }', "a": "", "plain": ""})
    team.scripts = {"lead": [call(to("a"))], "a": [call(("ask", {"question": "secret?"}))], "plain": [say("secret")]}
    deployment = (await team.here()).deployment
    await team.submit("lead", "secret", inputs=FILE)
    await team.submit("plain", "secret", id="other", inputs=FILE)
    await team.waiting()
    await team.completed("other")
    await team.request("schedule_add", id="later", agent="plain", objective="secret", every="3650d")
    for id in (MILK, TEA):
        await deployment.records.write(id, "first", ME, lambda _: {"title": "secret"})
    keys = [
        await wrapping(deployment, *place)
        for place in (
            (subjects.KEYS, subjects.mission_key("me", "m")),
            (subjects.RECORDS, subjects.record(MILK, "key.*")),
            (subjects.KEYS, subjects.mission_key("me", "other")),
            (subjects.RECORDS, subjects.record(TEA, "key.*")),
            (subjects.KEYS, subjects.schedule_key("me", "later", "*")),
            (subjects.KEYS, subjects.user_key("me")),
        )
    ]
    assert (await team.request("erase", "ann", id="m", owner="me"))["error"]["code"] == "forbidden"
    assert (await team.request("erase", id="todo/none"))["error"]["code"] == "not_found"
    with monkeypatch.context() as interrupted:
        interrupted.setattr(Blobs, "remove", None)
        assert "error" in await team.request("erase", id="m")
    for id in ("m", "todo/milk"):
        assert (await team.request("erase", id=id))["done"]
    assert [on_disk(team, key) for key in keys] == [False, False, True, True, True, True]
    mission = await team.request("get", id="m")
    assert (mission["state"], mission["erased"]["by"]) == ("canceled", "me")
    assert len(await team.events("mission_erased")) == 1

    destroy_user = deployment.keys.destroy_user

    async def with_late_arrivals(user):
        await team.submit("plain", "secret", id="late")
        await team.completed("late")
        await team.request("record_create", module="todo", values={"title": "secret"})
        await team.request("schedule_add", id="late", agent="plain", objective="secret", every="3650d")
        await destroy_user(user)
        team.scripts["plain"] = [say("Done.")]
        await team.submit("plain", "Afresh.", id="afresh")

    monkeypatch.setattr(deployment.keys, "destroy_user", with_late_arrivals)
    done = await team.request("erase", everything=True)
    assert done == {"user": "me", "done": True, "missions": 3, "records": 3, "schedules": 2}
    assert (await team.completed("afresh"))["objective"] == "Afresh."
    assert not any(on_disk(team, key) for key in keys)
    assert not await deployment.streams.subjects(f"OBJ_{subjects.BLOBS}", ">")

    async def shown():
        return [await team.request("list"), await team.events(), await team.events(id="other")]

    before = await shown()
    assert "secret" not in json.dumps(before) and all(before)
    assert (await team.remit("rebuild"))[0] == 0
    assert await shown() == before
    assert (await verify(deployment))["ok"]


async def test_the_command_leaves_nothing_for_a_client_that_reads_in_chunks(team):
    team.configure({"plain": ""})
    team.scripts["plain"] = [call(("ask", {"question": "secret?"}))]
    runtime, _ = await team.pair()
    await team.submit("plain", "secret", inputs={"a": {"file": {"name": "a.txt", "text": "secret " * 130_000}}})
    await team.waiting()
    for edit in "abcd":
        await runtime.deployment.records.write(MILK, edit, ME, lambda _: {"title": "secret " * 30_000})

    assert (await team.request("takeout"))["next"]
    await erasure.erase_record(runtime.deployment, MILK, ME.actor, wait=False)

    async def is_dropped():  # Each read renews the cached copy, so only the news of the erasure can end it.
        return b"secret" not in await team.document("takeout", offset=1)

    await eventually(is_dropped)

    erasing = asyncio.create_task(team.remit("erase", "m", "--yes"))
    assert (await team.request("file", id="m", name="a.txt"))["next"]
    while not erasing.done():
        await team.request("file", id="m", name="a.txt", offset=1)
        await asyncio.sleep(0.2)
    assert erasing.result()[0] == 0, erasing.result()
    assert "error" in await team.request("file", id="m", name="a.txt", offset=1)
    assert "error" in await team.request("step", id="m", step=1)
    _, shown, _ = await team.remit("show", "m")
    assert "by me at" in shown and "secret" not in shown


async def test_takeout_holds_everything_and_keys_lost_without_a_mark_are_damage(team):
    team.configure({"plain": ""})
    deployment = (await team.here()).deployment
    await team.submit("plain", "Count.", inputs=FILE)
    await team.completed()
    await team.request("schedule_add", id="later", agent="plain", objective="Again.", every="3650d")
    for id, edit in ((MILK, "one"), (MILK, "two"), (TEA, "one")):
        await deployment.records.write(id, edit, ME, lambda _, edit=edit: {"title": edit})
    code, _, errors = await team.remit("takeout", "all.json")
    assert code == 0, errors
    found = json.loads((team.folder / "all.json").read_text())
    assert [[edit["values"]["title"] for edit in r["history"]] for r in found["records"]] == [["one", "two"], ["one"]]
    assert found["schedules"][0]["objective"] == "Again."
    (mission,) = found["missions"]
    assert mission["events"][0]["content"]["objective"] == "Count."
    assert base64.b64decode(mission["files"][0]["base64"]) == b"a secret file"

    assert (await verify(deployment))["ok"]
    await deployment.keys.destroy("me", "m")
    await deployment.streams.delete_before(subjects.RECORDS, subjects.record(MILK, "key.*"), 2**63)
    await deployment.streams.store(subjects.record(TEA, "erased"), b'{"v":1}')
    code, output, _ = await team.remit("verify")
    assert code == 3 and re.findall("✗ (.*?) of me:", output) == ["mission m", "record todo/milk", "record todo/tea"]
