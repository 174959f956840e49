"""Files reach tools and come back whole, and a conversation keeps them."""

import base64
import hashlib
import json
import os

import psutil
import pytest
from support.model_server import call, say
from support.team import eventually

from remit.events.ids import TaskId

TOOLS = """
import hashlib, tempfile
from remit import Check, Verdict, guardrail

@tool(effect="read")
def make(name: str, megabytes: int, unit: str = "") -> File:
    "Makes a file."
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_bytes(unit.encode() * (megabytes << 20) or os.urandom(megabytes << 20))
        record("made", hashlib.sha256(path.read_bytes()).hexdigest())
        return File.from_path(path)

@tool(effect="read")
async def copy(name: str, context: ToolContext) -> File:
    "Copies a file."
    file = context.files[name]
    record("copied", file.size, file.path.suffix, str(file.path))
    return File.from_path(file.path, name="copy-" + name)

@tool(effect="read")
def names(context: ToolContext) -> str:
    "Lists the files."
    return " ".join(sorted(context.files))

@tool(effect="read")
def read(name: str, context: ToolContext) -> str:
    "Reads a file."
    return context.files[name].text

@tool
def die(victim: str, context: ToolContext) -> str:
    "Kills its own process or its worker while it has a copy."
    record(str(context.files["a.txt"].path), context.files["a.txt"].path.read_text())
    os.kill(os.getppid() if victim == "worker" else os.getpid(), 9)
    time.sleep(60)

@guardrail("after_tool")
def anything(check: Check) -> None:
    "Passes all."
"""
ALL = 'tools = { make = "auto", copy = "auto", names = "auto", read = "auto" }\n'


def given(name, text):
    return {"given": {"file": {"name": name, "text": text}}}


async def results(team, id):
    """Without those of reading the attached files, which the runtime does first."""
    ours = {event["call"] for event in await team.events("call_started", id) if event["tool"] != "read_file"}
    return [event["content"]["text"] for event in await team.events("call_finished", id) if event["call"] in ours]


def nameless_files(processes):
    found = (each for process in processes for each in os.scandir(f"/proc/{process.pid}/fd"))
    sizes = (
        os.stat(each.path).st_size for each in found if os.path.exists(each.path) and os.stat(each.path).st_nlink == 0
    )
    return [size for size in sizes if size == 2 << 20]


@pytest.mark.parametrize("processes", [0, 1])
async def test_a_file_passes_through_tools_whole_and_no_clear_copy_stays(team, processes):
    path = team.configure({"a": ALL}, TOOLS)
    path.write_text(path.read_text().replace("[worker]\n", f"[worker]\ntool_processes = {processes}\n"))
    team.scripts["a"] = [
        call(("make", {"name": "a.bin", "megabytes": 2})),
        call(("copy", {"name": "a.bin"})),
        say("Done."),
    ]
    deployment = (await team.here()).deployment
    await team.submit("a")
    await team.completed()

    (_, made), (_, size, suffix, link) = team.ledger
    assert (size, suffix, os.path.lexists(link)) == (2 << 20, ".bin", False)
    key = await deployment.keys.for_mission("me", "m")
    end = (await deployment.journal.read(id := TaskId("me", "m"), key))[-1].events
    file = next(event for event in end if hasattr(event, "state")).content.artifacts[-1]
    assert (file.name, hashlib.sha256(await deployment.blobs.get_file(id, key, file)).hexdigest()) == (
        "copy-a.bin",
        made,
    )
    if processes:
        for command in (("export", "m", "--out", "m.remit"), ("takeout", "all.json")):
            status, _, errors = await team.remit(*command)
            assert status == 0, errors
        (mission,) = json.loads((team.folder / "all.json").read_bytes())["missions"]
        assert [hashlib.sha256(base64.b64decode(each["base64"])).hexdigest() for each in mission["files"]] == [made] * 2
    await eventually(lambda: not nameless_files([psutil.Process(), *psutil.Process().children()]), 5)


@pytest.mark.parametrize("victim", ["process", "worker"])
async def test_a_copy_that_a_crash_leaves_is_deleted(team, victim):
    team.configure({"a": 'tools.die = "auto"'}, TOOLS)
    team.scripts["a"] = [call(("die", {"victim": victim}))]
    (temporary := team.folder / "temporary").mkdir()
    await team.here(worker=False)
    worker = await team.worker(env=(env := {"TMPDIR": str(temporary)}))
    await team.submit("a", inputs=given("a.txt", "secret"))
    ((path, text),) = await eventually(lambda: team.ledger)
    assert (path.startswith(str(temporary)), text) == (True, "secret")
    if victim == "worker":
        await worker.process.wait()
        assert os.path.lexists(path)
        await team.worker(env=env)
    await eventually(lambda: not os.listdir(temporary), 10)


@pytest.mark.usefixtures("quick_erasure")
async def test_a_conversation_keeps_its_files_until_their_turn_is_erased(team):
    team.configure({"a": ALL + 'handoffs = { b = "auto" }', "b": ALL, "g": ALL + "guardrails.anything = {}"}, TOOLS)
    deployment = (await team.here()).deployment

    async def turn(id, *replies, agent="b", **more):
        replies = iter([*replies, say("Done.")])
        team.scripts["a"] = team.scripts["b"] = team.scripts["g"] = lambda _: next(replies)
        await team.submit(agent, id=id, **{"conversation": "c"} | more)
        return await team.completed(id, seconds=6)

    await turn("one", call(("copy", {"name": "secret.csv"})), inputs=given("secret.csv", "a;b"))
    await turn("two", inputs=given("note.txt", "old"))
    third = await turn(
        "three", call(("names", {})), call(("read", {"name": "copy-secret.csv"})), call(("read", {"name": "note.txt"})),
        inputs=given("note.txt", "new"),
    )  # fmt: skip
    assert await results(team, "three") == ["copy-secret.csv note.txt secret.csv", "a;b", "new"]
    assert not third["result"].get("artifacts")

    await team.request("erase", id="one")
    await team.request("erase", id="two")
    await turn("four", call(("names", {})), call(("read", {"name": "note.txt"})))
    assert await results(team, "four") == ["note.txt", "new"]
    assert "secret.csv" not in str(await team.events("history_recalled", "three"))

    await turn(
        "h1",
        call(("handoff", {"agent": "b", "reason": ""})),
        agent="a",
        conversation="h",
        inputs=given("h.txt", "kept"),
    )
    await turn("h2", call(("read", {"name": "h.txt"})), agent="a", conversation="h")
    assert "kept" in await results(team, "h2")
    assert (await team.remit("verify"))[0] == 0

    # A tool that only lists the files fetches none.
    await deployment.blobs.remove({("me", "three")})
    await turn("five", call(("names", {})), call(("read", {"name": "note.txt"})))
    listed, failed = await results(team, "five")
    assert listed == "note.txt" and "'note.txt' cannot be read" in failed and "missing or altered" in failed

    await turn("large", call(("make", {"name": "big.txt", "megabytes": 17, "unit": "x"})), agent="g", conversation="g")
    assert "withheld" in (result := (await results(team, "large"))[0]) and "at most 16 MiB" in result
