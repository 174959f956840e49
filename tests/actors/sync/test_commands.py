import asyncio
import json
import os
import re
import socket
import time
from functools import partial

from support.model_server import call, say
from support.team import eventually


async def on_device(team, home, *arguments):
    code, output, errors = await team.remit(*arguments, "--json", env=os.environ | {"REMIT_HOME": home})
    assert code == 0, errors
    return json.loads(output)


async def test_three_homes_work_offline_and_agree_after_syncing(team):
    team.configure({"a": ""})
    team.scripts["a"] = [say("Written offline.")]
    await team.here(worker=False)

    on = partial(on_device, team)
    server = ("--server", team.server.url)
    await on("one", "device", "init", *server, "--user", "ann")
    (shared := team.folder / "agents.toml").write_text("mine")

    async def join(home):
        code = (await on("one", "device", "pair"))["code"]
        await on(home, "device", "join", code, *server, "--user", "ann", "--name", home)

    await join("two")
    await asyncio.gather(join("three"), on("two", "records", "create", "todo", "--id", "bread", "title=Bread"))
    await asyncio.gather(
        on("one", "records", "create", "todo", "--id", "milk", "title=Milk"),
        on("two", "device", "share", "agents.toml"),
        on("three", "run", "a", "Go.", "--id", "m"),
    )
    shared.unlink()
    assert (await team.request("list", "ann"))["missions"] == []
    for homes in (("one", "two"), ("three",), ("one", "two")):
        await asyncio.gather(*(on(home, "sync") for home in homes))
    lists = await asyncio.gather(*(on(home, "records", "list", "todo") for home in ("one", "two", "three")))
    assert lists[0] == lists[1] == lists[2] and all(title in json.dumps(lists[0]) for title in ("Milk", "Bread"))
    _, shown = await asyncio.gather(on("three", "device", "fetch"), on("one", "show", "m"))
    assert (shared.read_text(), shown["result"]["text"]) == ("mine", "Written offline.")
    assert "Written offline." not in json.dumps(await team.completed("m", "ann"))

    devices, *whys = await asyncio.gather(
        on("one", "device", "ls"), on("two", "why", "todo/milk"), on("three", "why", "todo/bread")
    )
    ids = {each["name"]: each["device"] for each in devices["devices"]}
    (host,) = ids.keys() - {"two", "three"}
    assert host[:3] == socket.gethostname()[:3]
    edits = [why["fields"]["title"][0] for why in whys]
    assert [(edit["device_name"], edit["device"]) for edit in edits] == [(host, ids[host]), ("two", ids["two"])]

    # The server has these only sealed, which is not the same as having none.
    for verb, fields in {
        "record_list": {"module": "todo"},
        "record_search": {"module": "todo", "query": "milk"},
        "record_get": {"record": "todo/milk"},
        "record_history": {"record": "todo/milk"},
        "memory_list": {},
        "memory_notes": {"agent": "a"},
        "schedule_list": {},
        "schedule_get": {"id": "s"},
        "provider_list": {},
        "takeout": {},
    }.items():
        assert "do this on a device" in (await team.request(verb, "ann", **fields))["error"]["message"]
    assert (await team.remit("inbox", "--user", "ann"))[0] == 0


async def test_a_device_gives_a_named_worker_a_mission_and_revokes_its_grant(team):
    team.configure({"a": 'modules = ["todo"]'})
    team.scripts["a"] = [call(("todo_create", {"title": "Milk"})), call(("ask", {"question": "More?"}))]
    await team.here(worker=False)
    worker, _ = await asyncio.gather(
        team._start("worker", "--name", "night", env=None),
        on_device(team, "one", "device", "init", "--server", team.server.url),
    )
    fingerprint = re.search(r"fingerprint\W+([0-9a-f]{32})", worker.output)[1]
    flags = ("--on", "night", "--grant", "todo", "--fingerprint", fingerprint, "--id", "m", "--days", "0.5")
    grant = await on_device(team, "one", "run", "a", "Go.", *flags)
    assert 43_000 < grant["until"] - time.time() <= 43_200
    await team.waiting()
    await on_device(team, "one", "sync")
    _, _, advice = await team.remit("approve", "m", env=os.environ | {"REMIT_HOME": "one"})
    assert "runs on night" in advice and "remit sync" in advice and "follow" not in advice
    await on_device(team, "one", "sync")
    await team.until(lambda mission: mission["questions"])
    await on_device(team, "one", "grant", "revoke", grant["id"])
    await eventually(lambda: team.events("task_taken_over"))
    listed = await on_device(team, "one", "grant", "ls")
    assert listed["grants"] == [grant | {"state": "ended"}] and listed["audit"][0]["what"] == "open mission m"
    assert listed["audit"][-1]["what"] == "revoked"
