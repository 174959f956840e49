import json
import random

import pytest
from support.model_server import call, say
from support.team import eventually

from remit.broker.stores.records import Author
from remit.events.ids import Actor, RecordId
from remit.gateway.verbs import records as verbs
from remit.projections.records import cache as views
from remit.projections.records import table as records_table
from remit.projections.records.table import RecordQuery, Row, Table


def test_pages_agree_with_a_plain_sort_through_any_changes(monkeypatch):
    for name, value in {"_FEW": 3, "_SAMPLE": 8, "_SLICE_ROWS": 7}.items():
        monkeypatch.setattr(records_table, name, value)
    chance, table, rows = random.Random(1), Table(["n"]), {}

    def change():
        id, n = f"r{chance.randrange(40)}", chance.choice([None, 0, -1.5, 2, 2**60 + 1, 2**60 + 2])
        rows[id] = Row(id, {"n": n}, 1, 1, chance.choice("aab")) if chance.random() < 0.8 else None
        table.put(id, rows[id])

    for _ in range(80):
        for _ in range(chance.choice([1, 3, 20])):
            change()
        for _ in table.sorting():
            if chance.random() < 0.1:
                change()
        list(table.sorting())
        word, descending, found, after = chance.choice("abc"), chance.random() < 0.5, [], None
        wanted = sorted((r for r in rows.values() if r and r.text == word), key=lambda r: (r.values["n"] or 0, r.id))
        wanted = sorted(wanted[:: -1 if descending else 1], key=lambda row: row.values["n"] is None)
        more = True
        while more:
            page, more = table.page(RecordQuery({}, {}, {}, [word], "n", descending, 2, after))
            found, after = found + [row for row, _ in page], page and page[-1][1]
        assert found == wanted


async def test_what_is_erased_leaves_memory_without_another_list(team, monkeypatch):
    monkeypatch.setattr("remit.actors.admin.erasure.CACHE_SECONDS", 0)
    team.configure({})
    streams = (await team.here()).deployment.streams
    for id in "ab":
        await team.request("record_create", module="todo", id=id, values={"title": f"Secret {id}"})
    await team.request("record_list", module="todo")
    view = views._open[streams]["me"]["todo"]
    assert set(view._records) == {"a", "b"}
    await team.request("erase", id="todo/a")
    await eventually(lambda: set(view._records) == {"b"})
    assert [row.id for row in view.table._rows if row] == ["b"]
    assert [each["record"] for each in (await team.request("record_list", module="todo"))["records"]] == ["todo/b"]
    assert "is a list" in (await team.request("record_list", module="todo", since={"tags": "a"}))["error"]["message"]
    await team.request("record_delete", record="todo/b")
    again = await team.request("record_create", module="todo", id="b", values={"title": "x"})
    assert "deleted record" in again["error"]["message"]
    await team.request("erase", everything=True)
    await eventually(lambda: "me" not in views._open[streams])


async def test_the_command_waits_for_an_opening_and_a_cut_input_says_so(team, monkeypatch):
    team.configure({"a": 'modules = ["notes"]'})
    store, me = (await team.here()).deployment.records, Author(Actor("user", "me"))
    for n in range(201):
        await store.write(RecordId("me", "notes", f"n{n}"), "e", me, lambda _: {"title": "x"})

    async def busy_once(service, **asked):
        monkeypatch.undo()
        raise TimeoutError

    monkeypatch.setattr(verbs.RecordService, "find", busy_once)
    code, output, errors = await team.remit("records", "list", "notes", "--limit", "1")
    assert code == 0 and "notes/n0" in output and "Still opening" in errors
    team.scripts["a"] = [say("Done.")]
    await team.submit("a", inputs={"all": {"record": "notes"}})
    await team.completed()
    assert "only 200 records are here" in json.dumps(team.requests("a")[0]["messages"])


@pytest.mark.usefixtures("quick_erasure")
async def test_why_tells_of_an_undo_and_of_an_erased_mission(team):
    team.configure({"a": 'modules = ["todo"]\ntools = { todo_update = "auto" }'})
    await team.here()
    await team.request("record_create", module="todo", id="milk", values={"title": "Milk"})
    team.scripts["a"] = [call(("todo_update", {"id": "milk", "title": "Tea"}), text="A private reason."), say("Done.")]
    await team.submit("a")
    await team.completed()
    (action,) = (await team.request("undo", id="m"))["actions"]
    await team.request("undo", id="m", apply=[action["token"]])
    now, undone, _ = (await team.request("record_history", record="todo/milk"))["fields"]["title"]
    assert (now["value"], now["by"]["id"], now["undoes"]) == ("Milk", "me", [undone["edit"]])
    assert (now["rationale"], undone["rationale"]) == (None, "A private reason.")

    await team.request("erase", id="m")
    code, output, errors = await team.remit("why", "todo/milk")
    assert code == 0 and "restored in an undo by user:me" in output and 'was "Tea"' in output, errors
    assert "the mission was erased" in output and "private" not in output and "no approval" not in output
