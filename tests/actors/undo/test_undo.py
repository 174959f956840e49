import asyncio
import json

from support.answers import answer_open
from support.model_server import call, say, to

from remit.broker.stores.records import Author
from remit.events.edits import DELETED
from remit.events.ids import Actor, RecordId

TOOLS = """
def unbook(arguments, result):
    record("unbook", arguments, result)

@tool(undo=unbook)
def book(room: str, hours: int = 1) -> str:
    "Book a room."
    return "booking 7"

@tool
def mail() -> str:
    "Send a mail."
    return "sent"
"""
ALL = 'default_policy = "auto"\nmodules = ["todo"]\ngroups = { todo = "auto" }\n'
ME = Author(Actor("user", "me"))
MILK = RecordId("me", "todo", "milk")


def states(reply):
    return [(action.get("tool") or action["record"].split("/")[0], action["state"]) for action in reply["actions"]]


async def test_a_mission_with_two_delegates_is_undone_except_the_field_edited_since(team):
    team.configure({"lead": 'delegates = { a = "auto", b = "auto" }', "a": ALL, "b": ALL}, TOOLS)
    team.scripts = {
        "lead": [call(to("a")), call(to("b")), say("Done.")],
        "a": [
            call(("todo_update", {"id": "milk", "title": "A"})),
            call(("book", {"room": "blue"})),
            say("Done."),
        ],
        "b": [
            call(("todo_update", {"id": "milk", "title": "B", "notes": "by b", "tags": ["x"]})),
            call(("todo_create", {"title": "New"})),
            call(("mail", {})),
            say("Done."),
        ],
    }
    records = (await team.here()).deployment.records
    await records.write(MILK, "first", ME, lambda _: {"title": "Milk", "notes": "old"})
    await team.submit("lead")
    await team.completed()
    assert states(await team.request("undo", id="m", step=1)) == [("book", "planned"), ("todo", "kept")]
    assert (await team.request("undo", id="m", step=9))["error"]["code"] == "not_found"
    assert (await team.request("undo", "ann", id="m", owner="me"))["error"]["code"] == "not_found"

    # What changed after its preview is not applied.
    stale = (await team.request("undo", id="m", task="t1-2", step=1))["actions"][0]["token"]
    await records.write(MILK, "mine", ME, lambda _: {"notes": "mine"})
    assert states(await team.request("undo", id="m", task="t1-2", step=1, apply=[stale])) == [("todo", "planned")]
    assert (await records.load(MILK)).values == {"title": "B", "notes": "mine", "tags": ["x"]}

    code, output, errors = await team.remit("undo", "m", "--yes", "--json")
    assert code == 0, errors
    done = json.loads(output)
    assert states(done) == [("mail", "cannot"), *((name, "undone") for name in ("todo", "todo", "book", "todo"))]
    assert [(kept["field"], kept["by"]["id"]) for a in done["actions"] for kept in a.get("kept", ())] == [
        ("notes", "me")
    ]
    milk = await records.load(MILK)
    assert milk.values == {"title": "Milk", "notes": "mine", "tags": []}
    assert (await team.request("record_get", record="todo/milk"))["values"]["tags"] == []
    assert milk.history[-1].edit.actor.id == "me" and milk.history[-1].edit.undoes
    assert (await records.load(RecordId("me", *done["actions"][1]["record"].split("/")))).values[DELETED]

    again = await team.request("undo", id="m", apply=[done["actions"][3]["inverse"]])
    assert [state for _, state in states(again)] == ["cannot", "already_undone", "kept", *["already_undone"] * 2]
    assert team.ledger == [["unbook", {"room": "blue", "hours": 1}, "booking 7"]]

    code, output, _ = await team.remit("undo", "m", "--yes", "--force")
    assert code == 0 and 'over an edit by me: notes: "mine" → "old"' in output
    assert (await records.load(MILK)).values == {"title": "Milk", "notes": "old", "tags": []}


async def test_a_running_mission_is_refused_and_a_new_record_that_was_edited_is_kept(team):
    team.configure({"a": ALL})
    team.scripts["a"] = [call(("todo_create", {"title": "New"})), call(("ask", {"question": "And?"}))]
    records = (await team.here()).deployment.records
    await team.submit("a")
    await team.waiting()
    assert "still running" in (await team.request("undo", id="m"))["error"]["message"]
    await team.request("cancel", id="m")
    (action,) = (await team.request("undo", id="m"))["actions"]
    await records.write(id := RecordId("me", *action["record"].split("/")), "mine", ME, lambda _: {"title": "Mine"})
    assert states(await team.request("undo", id="m", apply=[action["token"]])) == [("todo", "kept")]
    assert (await records.load(id)).exists


CRASHING = """
def refund(arguments, result):
    record("refund")
    os.kill(os.getppid(), 9)
    time.sleep(30)

@tool(undo=refund)
def pay() -> str:
    "Pay."
    return "paid"
"""
USERS = '[users.me]\nagents = ["*"]\ntools = ["*"]\n[users.boss]\n'


async def test_an_inverse_waits_for_the_approver_and_is_not_run_again_after_a_crash(team):
    rules = 'tools = { book = "auto", pay = { policy = "propose", approvers = ["boss"], owner_approves = false } }'
    team.configure({"a": rules}, TOOLS + CRASHING, USERS)
    team.scripts["a"] = [call(("book", {"room": "blue"})), call(("pay", {})), say("Done.")]
    await team.here(worker=False)
    worker = await team.worker()
    await team.submit("a")
    await team.waiting()
    await team.request("approve", "boss", owner="me", id="m", proposal="t1.p1")
    await team.completed()
    tokens = [action["token"] for action in (await team.request("undo", id="m"))["actions"]]
    waiting, inverse = await team.request("undo", id="m", apply=tokens), tokens[0]
    assert states(waiting) == [("pay", "running"), ("book", "planned")]
    assert f"remit show {inverse}" in waiting["actions"][0]["reason"]
    assert (await team.request("approve", id=inverse, proposal="t1.p1"))["error"]["code"] == "forbidden"
    assert team.ledger == []

    await team.request("approve", "boss", owner="me", id=inverse, proposal="t1.p1")
    assert await asyncio.wait_for(worker.process.wait(), 30) == -9
    async with team.worker_here():
        asked = await team.until(lambda mission: mission["questions"], inverse)
        assert asked["questions"][0]["kind"] == "outcome_unknown"
        assert states(await team.request("undo", id="m", apply=tokens)) == states(waiting)
        who = "me" if asked["questions"][0]["yours"] else "boss"
        await answer_open(team, "done", inverse, user=who, owner="me")
        await team.completed(inverse)
        done = await team.request("undo", id="m", apply=tokens)
    assert states(done) == [("pay", "already_undone"), ("book", "undone")]
    assert [entry[0] for entry in team.ledger] == ["refund", "unbook"]
