"""Edits that rest on values which have changed since, and edits that are sent twice."""

import asyncio

from support.devices import Fleet, edit
from support.model_server import call, say

from remit.gateway.verbs import memory


def code(reply):
    return reply.get("error", {}).get("code")


async def values(team, record):
    return (await team.request("record_get", record=record))["values"]


async def test_an_approved_change_does_not_overwrite_a_later_edit(team):
    team.configure({"a": 'modules = ["todo"]'})
    await team.here()
    edits = {
        "same": {"title": "Mine"},
        "gone": {"notes": "Mine"},
        "other": {"notes": "Mine"},
        "equal": {"title": "Its"},
    }
    calls = [("todo_update", {"id": id, "title": "Its"}) for id in ("same", "other", "equal", "own")]
    team.scripts["a"] = [
        call(*calls, ("todo_delete", {"id": "gone"}), ("todo_update", {"id": "own", "title": "Its 2"}))
    ]
    team.scripts["a"].append(say("Done."))
    for id in (*edits, "own"):
        await team.request("record_create", module="todo", id=id, values={"title": "Old"})
    await team.submit("a")
    await team.waiting()
    for id, typed in edits.items():
        await team.request("record_update", record=f"todo/{id}", values=typed)
    proposals = (await team.waiting())["proposals"]
    assert [each["change"].get("overtaken") for each in proposals] == [["title"], None, None, None, ["notes"], None]
    assert "overtaken" in (await team.remit("inbox"))[1]
    await team.request("approve", id="m", proposals=[each["id"] for each in proposals])
    await team.completed()
    assert ["overtaken" in each for each in team.results("a")] == [True, False, False, False, True, False]
    assert (await values(team, "todo/same"))["title"] == (await values(team, "todo/gone"))["notes"] == "Mine"
    assert (await values(team, "todo/other")).items() >= {"title": "Its", "notes": "Mine"}.items()


async def test_of_saves_from_one_stale_page_only_one_counts(team):
    team.configure({"a": "memory = true"})
    await team.pair()
    await team.request("record_create", module="todo", id="x", values={"title": "Old", "due": "2027-01-01"})
    seen = await values(team, "todo/x")
    saves = [team.request("record_update", record="todo/x", values={"title": n}, before=seen) for n in "ABC"]
    assert sorted(map(str, map(code, await asyncio.gather(*saves)))) == ["None", "conflict", "conflict"]
    assert code(await team.request("record_update", record="todo/x", values={"done": True}, before=seen)) is None
    refused = await team.request("record_delete", record="todo/x", before=seen)
    assert code(refused) == "conflict" and "title" in refused["error"]["message"]
    assert code(await team.request("record_delete", record="todo/x", before={"titel": ""})) == "bad_request"
    assert code(await team.request("record_delete", record="todo/x", before=await values(team, "todo/x"))) is None

    text = ""
    for texts in ("ABC", "DEF"):
        replies = await asyncio.gather(
            *(team.request("memory_notes", agent="a", text=n, before={"text": text}) for n in texts)
        )
        (text,) = [each["text"] for each in replies if code(each) != "conflict"]
        assert code(await team.request("memory_notes", agent="a", text="", before={"text": "Old"})) == "conflict"
        assert (await team.request("memory_notes", agent="a"))["text"] == text


async def test_a_key_sent_twice_has_the_effect_of_one(team, monkeypatch):
    team.configure({"a": "memory = true"})
    await team.here()
    await team.here(worker=False)
    create = {"module": "todo", "values": {"title": "Old"}, "key": "c"}
    assert code(await team.request("record_create", **create | {"values": {}})) == "bad_request"
    (record,) = {
        each["record"] for each in await asyncio.gather(*(team.request("record_create", **create) for _ in "123"))
    }
    update = {"record": record, "values": {"title": "First"}, "before": {"title": "Old"}, "key": "u"}
    await team.request("record_update", **update)
    await team.request("record_update", record=record, values={"title": "Second"})
    assert await team.request("record_update", **update) == {"record": record}
    assert await team.request("record_create", **create) == {"record": record}
    assert [each["values"]["title"] for each in (await team.request("record_list", module="todo"))["records"]] == [
        "Second"
    ]
    for verb, other in (
        ("record_create", create | {"values": {"title": "Other"}}),
        ("record_update", {"record": record, "values": {"title": "Other"}, "key": "u"}),
        ("record_delete", {"record": record, "key": "c"}),
        ("memory_notes", {"agent": "a", "text": "Other", "key": "u"}),
    ):
        assert code(await team.request(verb, **other)) == "conflict"
    for _ in range(2):
        assert await team.request("record_delete", record=record, key="d") == {"record": record}

    async def notes(**fields):
        return await team.request("memory_notes", agent="a", **fields)

    for key, text in (("n", "First"), ("e", "")):
        sent = {"text": text, "key": key, "before": {"text": (await notes())["text"]}}
        await notes(**sent)
        await notes(text=f"After {key}")
        assert code(await notes(**sent)) is None
        assert (await notes())["text"] == f"After {key}"

    async def crash(*_, **__):
        raise OSError

    for step in ("keep", "erase_record"):
        with monkeypatch.context() as patch:
            patch.setattr(memory, step, crash)
            assert code(await notes(text=step, key=step))
        assert code(await notes(text=step, key=step)) is None
        assert [each.text for each in await memory.notes_for(team._runtime.deployment, "me", "a")] == [step]


async def test_an_earlier_edit_that_arrives_from_another_device_overtakes_too(team):
    async with Fleet(team) as fleet:
        one, two = await fleet.add(runs=True, agent='modules = ["todo"]'), await fleet.add()
        await edit(one, "milk", "made", title="Old")
        for each in (one, two):
            await each.device.sync()
        await edit(two, "milk", "offline", title="Mine")
        one.scripts["a"] = [call(("todo_update", {"id": "milk", "title": "Its"})), say("Done.")]
        await one.submit("a")
        assert "overtaken" not in (await one.waiting())["proposals"][0]["change"]
        for each in (two, one):
            await each.device.sync()
        await one.request("approve", id="m", proposal="t1.p1")
        await one.completed()
        assert (await values(one, "todo/milk"))["title"] == "Mine"
