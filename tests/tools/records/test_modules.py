import json

import pytest
from support.model_server import call, say

from remit.base.errors import RemitError
from remit.broker import subjects
from remit.events.ids import RecordId
from remit.tools.records.shipped import SHIPPED

BOOKS = """
from remit import module

@module
class Books:
    title: str
    {}
"""
USERS = """
[users.me]
agents = ["*"]
tools = ["*"]
scopes = ["*"]
[users.boss]
[users.reader]
read_only = true
scopes = ["notes"]
"""


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ({" Due": "4 March 2027", "priority": " HIGH "}, {"due": "2027-03-04", "priority": "high"}),
        ({"due": "2027-03-04T00:00:00Z", "done": "Yes"}, {"due": "2027-03-04", "done": True}),
        ({"due": "", "tags": "a, b", "title": None}, {"due": None, "tags": ["a", "b"]}),
    ],
)
def test_values_are_read_as_they_are_typed(typed, meant):
    assert SHIPPED["todo"].checked(typed) == meant == SHIPPED["todo"].checked(meant)


@pytest.mark.parametrize("typed", [{"due": "03/04/2027"}, {"due": "March"}, {"priority": "x"}, {"_deleted": True}])
def test_unclear_values_are_refused(typed):
    with pytest.raises(RemitError, match=next(iter(typed))):
        SHIPPED["todo"].checked(typed)


async def test_an_agents_change_is_shown_approved_and_attributed(team):
    agents = {"a": 'modules = ["todo"]\napprovers = ["boss"]', "b": 'default_policy = "auto"'}
    team.configure(agents, extra=USERS)
    await team.here()
    await team.request("record_create", module="todo", id="milk", values={"title": "Milk", "due": "2027-01-01"})
    edits = [("todo_update", {"id": "todo/milk", "due": "2 Jan 2027"}), ("todo_search", {"query": "MILK"})]
    team.scripts["a"] = [call(*edits, text="The shop is shut."), say("Done.")]
    await team.submit("a", inputs={"one": {"record": "todo/milk"}})
    (proposal,) = (await team.waiting())["proposals"]
    assert "2027-01-01" in json.dumps(team.requests("a")[0]["messages"])
    assert proposal["change"]["fields"] == {"due": {"before": "2027-01-01", "after": "2027-01-02"}}
    (item,) = (await team.request("inbox", "boss"))["items"]
    assert item["change"]["fields"] == {"due": {"after": "2027-01-02"}} and "Milk" not in json.dumps(item)
    await team.request("approve", "boss", owner="me", id="m", proposal=proposal["id"])
    await team.completed()
    assert json.loads(team.results("a")[1])["records"][0]["id"] == "milk"

    now, lost = (await team.request("record_history", record="todo/milk"))["fields"]["due"]
    assert (now["value"], now["by"]["name"], now["mission"], now["step"]) == ("2027-01-02", "a", "m", 1)
    assert (now["rationale"], now["approval"]["by"]["id"]) == ("The shop is shut.", "boss")
    assert (lost["value"], lost["by"]["id"], lost["mission"]) == ("2027-01-01", "me", None)
    code, output, errors = await team.remit("why", "todo/milk")
    assert code == 0 and "approved by user:boss" in output and 'was "2027-01-01"' in output, errors

    await team.submit("b", id="n", inputs={"all": {"record": "todo"}})
    await team.ended("n")
    assert "Milk" not in json.dumps(team.requests("b"))
    for user, verb, body in [
        ("boss", "record_get", {"record": "todo/milk", "owner": "me"}),
        ("reader", "record_list", {"module": "todo"}),
        ("reader", "record_create", {"module": "notes", "values": {"title": "x"}}),
    ]:
        assert (await team.request(verb, user, **body))["error"]["code"] == "forbidden"


async def test_lists_follow_edits_damage_erasure_and_a_changed_module(team):
    team.configure({"a": 'modules = ["books"]'}, tools=BOOKS.format("pages: int | None = None"))
    deployment = (await team.here()).deployment

    async def listed(**query):
        found, after = [], None
        while True:
            page = await team.request("record_list", module="books", limit=2, after=after, **query)
            found += [each["record"].removeprefix("books/") for each in page["records"]]
            if not (after := page["next"]):
                return "".join(found)

    for id, pages in zip("abcde", (30, None, 10, "20", 40), strict=True):
        await team.request("record_create", module="books", id=id, values={"title": f"Book {id}", "pages": pages})
    assert [await listed(sort=sort) for sort in (None, "-created", "pages", "-pages")] == [
        "abcde",
        "edcba",
        "cdaeb",
        "eadcb",
    ]
    assert await listed(since={"pages": 20}, until={"pages": 40}) == "ad"
    assert await listed(where={"title": "BOOK C"}) == "c"
    await team.request("record_update", record="books/b", values={"pages": 1})
    await team.request("record_delete", record="books/c")
    await deployment.records.erase(RecordId("me", "books", "d"))
    await deployment.streams.store(subjects.record(RecordId("me", "books", "e"), "edit"), b"junk")
    assert await listed(sort="pages") == "ba"
    assert (await team.request("record_list", module="books"))["damaged"] == ["books/e"]
    code, output, errors = await team.remit("records", "list", "books")
    assert code == 0 and "books/a" in output and "damaged: books/e" in errors
    for id, cause in {"c": "deleted", "d": "erased", "e": "not an edit"}.items():
        assert cause in (await team.request("record_get", record=f"books/{id}"))["error"]["message"]

    (team.folder / "later.py").write_text(BOOKS.format("read: bool = False"))
    team.config.write_text(team.config.read_text().replace("tools.py", "later.py"))
    async with team.worker_here():
        assert await listed(where={"read": "no"}) == "ab"
        assert (await team.request("record_get", record="books/a"))["values"] == {"title": "Book a", "read": False}
