import base64
import json
import os
import random
import time
import types

import pytest
from msgspec.structs import replace
from support.devices import ME, Fleet, edit, load, todo
from support.model_server import say
from support.team import eventually

from remit.actors.admin import erasure
from remit.actors.sync import items
from remit.actors.sync.changes import ChangeReader
from remit.actors.sync.device import Device
from remit.base.errors import RemitError
from remit.broker import subjects
from remit.broker.deployment import stream_configs
from remit.broker.stores import records
from remit.events.crypto.identity import Person, new_code
from remit.events.crypto.sealing import Key
from remit.events.ids import TaskId
from remit.projections.audit.verify import verify

SECRET = "marmalade-submarine"


@pytest.fixture
async def fleet(team):
    async with Fleet(team) as fleet:
        yield fleet


async def sync(*teams):
    for team in teams:
        assert (await team.device.sync()).refused == []


async def all_verify(fleet):
    for deployment in (fleet.server, *(team.deployment for team in fleet.devices)):
        assert (report := await verify(deployment))["ok"], report


async def test_three_devices_agree_whatever_the_order_of_edits_and_syncs(fleet):
    teams = [await fleet.add(runs=True), await fleet.add(), await fleet.add()]
    for seed in range(3):
        chance, written = random.Random(seed), {f"r{seed}-{n}": [] for n in range(3)}
        await teams[0].submit("a", id=f"m{seed}")
        for step in range(24):
            team, name = chance.choice(teams), chance.choice(list(written))
            if chance.random() < 0.25:
                await sync(team)
            else:
                written[name].append((f"e{step}", change := {chance.choice("xyz"): step}))
                await edit(team, name, f"e{step}", **change)
        await teams[0].completed(f"m{seed}")
        await sync(*chance.sample(teams, 3), *chance.sample(teams, 3))
        chains = []
        for team in teams:
            for name, changes in written.items():
                record = await load(team, name)
                assert [(each.edit.id, each.content.values) for each in record.history] == changes, seed
                assert len(record.entries) == len(changes)
            key = await team.deployment.keys.for_mission("me", f"m{seed}")
            chains.append([each.events for each in await team.deployment.journal.read(TaskId("me", f"m{seed}"), key)])
        assert chains[0] == chains[1] == chains[2] and chains[0][-1][-1].content.text == "Done."
    await all_verify(fleet)


async def test_the_server_reads_nothing_and_devices_follow_erasures(fleet):
    one, two, server = await fleet.add(runs=True), await fleet.add(runs=True), fleet.team
    one.scripts["a"] = [say(SECRET)]
    content = os.urandom(600_000)
    file = {"file": {"name": SECRET, "base64": base64.b64encode(content).decode()}}
    await one.submit("a", SECRET, inputs={"scan": file})
    await one.completed()
    await edit(one, "milk", "e", title=SECRET)
    added = await one.request("schedule_add", id="s", agent="a", objective=SECRET, every="7d")
    for team in (one, two):
        await team.submit("a", id="same")
        await team.completed("same")
    await sync(one)
    assert {each.what for each in (await two.device.sync()).refused} == {"mission same"}

    assert (await two.completed())["result"]["text"] == SECRET
    assert await two.document("file", id="m", name=SECRET) == content
    assert (await two.request("schedule_get", id="s"))["runner"] == added["runner"] == one.deployment.id
    assert "runs on device" in (await two.request("schedule_run", id="s"))["error"]["message"]

    listed = await server.request("list")
    assert [each["state"] for each in listed["missions"]] == ["completed"] * 2
    for verb, body in (("submit", {"agent": "a", "objective": "Go."}), ("cancel", {"id": "m"})):
        assert "zero-knowledge" in (await server.request(verb, **body))["error"]["message"]
    assert SECRET not in json.dumps([listed, await server.request("get", id="m"), await server.events()])
    assert await fleet.server.keys.for_user("me") is None
    sealed = await fleet.server.records.load(todo("milk"))
    assert (sealed.sealed, sealed.entries) == (1, [])
    keys = one.deployment.keys
    hidden = [SECRET.encode(), (await keys.for_user("me")).reveal(), (await keys.for_mission("me", "m")).reveal()]
    # The deployment key opens only what is sealed under its root, and of that there is only the directory's key.
    under_root = (await fleet.server.streams.last(subjects.KEYS, subjects.DIRECTORY_KEY)).data
    root = json.loads(under_root)["sealed"]["key"].encode()
    for config in stream_configs(8):
        async for stored in fleet.server.streams.scan(config["name"], ">"):
            assert root not in stored.data or stored.data == under_root, stored.subject
            assert not stored.subject.startswith("remit.directory.definition")
    for path in (*server.server.store.rglob("*"), *(server.folder / "home").rglob("*")):
        data = path.read_bytes() if path.is_file() else b""
        assert not any(each in data or base64.b64encode(each)[:24] in data for each in hidden), path
    await all_verify(fleet)

    for name in ("m", "same"):
        await erasure.erase_mission(two.deployment, TaskId("me", name), ME.actor, wait=False)
    await erasure.erase_record(two.deployment, todo("milk"), ME.actor, wait=False)
    await two.request("schedule_remove", id="s")
    await edit(one, "milk", "late", title="edited while offline")
    await sync(two, one, two)
    assert (await load(one, "milk")).is_erased and (await fleet.server.records.load(todo("milk"))).is_erased
    assert await keys.for_mission("me", "m") is None and await keys.for_mission("me", "same")
    assert (await one.request("schedule_list"))["schedules"] == []
    await all_verify(fleet)

    await one.device.erase_user()
    assert (await two.device.sync()).is_erased
    assert await two.deployment.streams.last(subjects.KEYS, subjects.user_key("me")) is None
    with pytest.raises(RemitError, match="has no devices"):
        await Device.join(two.deployment, fleet.client, "x", fleet.recovery, is_recovery=True)
    await all_verify(fleet)


async def test_bad_input_is_refused_and_recorded_and_nothing_is_lost(fleet, monkeypatch):
    one, two = await fleet.add(), await fleet.blank()
    with pytest.raises(RemitError, match="already has a device"):
        await Device.first(two.deployment, fleet.client, "x")
    with pytest.raises(RemitError, match="wrong recovery code"):
        await Device.join(two.deployment, fleet.client, "x", new_code(), is_recovery=True)
    typed = f"\ufeff {fleet.recovery.lower().replace('-', ' ')}\r\n"
    two.device = await Device.join(two.deployment, fleet.client, "x", typed, is_recovery=True)

    with monkeypatch.context() as patch:
        patch.setattr(records, "time", types.SimpleNamespace(time_ns=lambda: time.time_ns() + 10**17))
        await edit(two, "milk", "ahead", title="next decade", size=1)
        await edit(two, "milk", "further", size=2)
    assert (await two.device.sync()).restamped == 2
    await sync(one)
    await edit(one, "milk", "later", title="today")
    await sync(one, two)
    await edit(two, "milk", "mended", done=True)
    assert (await two.device.sync()).restamped == 0
    await sync(one)
    for team in (one, two):
        assert (await load(team, "milk")).values == {"title": "today", "size": 2, "done": True}

    await one.device.unpair(two.deployment.id)
    await edit(two, "bread", "e", title="kept")
    with pytest.raises(RemitError, match="was unpaired"):
        await two.device.sync()
    theirs = await ChangeReader(two.deployment, "me", None, two.deployment.manifest.roots.__contains__).batch({})
    with pytest.raises(RemitError, match="was unpaired"):
        await two.device.push(theirs)
    assert len(await one.device.push(theirs)) == len(theirs.items)
    assert (await load(two, "bread")).exists and not (await fleet.server.records.load(todo("bread"))).sealed

    own = await ChangeReader(one.deployment, "me", None, one.deployment.manifest.roots.__contains__).batch({})
    altered = replace(own.items[-1], data=own.items[-1].data.replace(b'"clock":1', b'"clock":2'))
    order = items.ErasureItem(Person("me", Key.generate()).state(items.Erasure("record", ("todo", "milk"))))
    refused = await one.device.push(replace(own, items=[altered, order, items.EditItem(b"{", b"")]))
    assert [each.code for each in refused.values()] == ["forbidden", "forbidden", "damaged"]

    await fleet.team.publish("a", SECRET)

    async def refusals():
        return "a published mission" in (text := json.dumps(await fleet.client.request("device_list"))) and text

    recorded = await eventually(refusals)
    for cause in ("wrong recovery code", "clock is ahead", "was unpaired", "signature"):
        assert cause in recorded
    await fleet.server.keys.for_user("ann")
    fleet.client.user = "ann"
    with pytest.raises(RemitError, match="already holds a key for ann"):
        await Device.first(two.deployment, fleet.client, "x")
