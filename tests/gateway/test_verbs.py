import asyncio
import base64
import hashlib
import json
from itertools import pairwise

import pytest
from support.model_server import call, say

TOOLS = '''
@tool
def remind(invoice: str) -> str:
    """Adds a reminder."""
    record(invoice)
    return "added"

@tool(effect="read")
def report() -> File:
    """Makes a file."""
    return File("report.bin", bytes(range(256)) * 6000)
'''
AGENTS = {
    "cash": 'description = "Watches Invoices"\ndelegates = { todo = "auto" }\ntools = { report = "auto" }',
    "todo": 'tools = { remind = "propose" }',
}
DELEGATE = call(("delegate", {"agent": "todo", "objective": "Remind.", "context": "Overdue."}))


@pytest.fixture
async def team(team):
    team.configure(AGENTS, TOOLS, lease=10, extra="[limits]\ntokens = 100_000_000")
    team.scripts["cash"] = [DELEGATE, say("Done.")]
    team.scripts["todo"] = [call(("remind", {"invoice": "A"}), ("remind", {"invoice": "B"})), say("Added.")]
    await team.here()
    return team


async def whole(team, verb, **fields):
    content, offset = b"", 0
    while offset is not None:
        chunk = await team.request(verb, **fields, offset=offset)
        content, offset = content + base64.b64decode(chunk["data"]), chunk["next"]
    assert (len(content), hashlib.sha256(content).hexdigest()) == (chunk["size"], chunk["sha256"])
    return content


async def pages(team, verb, key, **fields):
    found, after = [], None
    while True:
        reply = await team.request(verb, **fields, after=after)
        found.append(reply[key])
        if (after := reply["next"]) is None:
            return found


def code(reply):
    assert list(reply) == ["error"], reply
    return reply["error"]["code"]


@pytest.mark.every_server
async def test_a_mission_is_submitted_decided_and_audited(team):
    assert (await team.submit("cash"))["id"] == "m"
    waiting = await team.request("get", id=" m ", wait=30)
    assert waiting["state"] == "input_required"
    first, second = (item["id"] for item in (await team.request("inbox"))["items"])
    assert [m["id"] for m in (await team.request("list", state="Input Required"))["missions"]] == ["m"]

    approved = await team.request("approve", id="m", proposal=first, arguments={"invoice": "C"})
    assert [proposal["state"] for proposal in approved["proposals"]] == ["approved", "pending"]
    assert code(await team.request("reject", id="m", proposal=first)) == "conflict"
    assert code(await team.request("approve", id="m", proposal="t1.*.>")) == "not_found"
    await team.request("reject", id="m", proposal=second, feedback="Paid already.")

    assert (await team.request("get", id="m", wait=30))["result"]["text"] == "Done."
    assert team.ledger == [["C"]] and "Paid already." in team.results("todo")[1]
    assert await team.request("inbox") == {"items": [], "next": None}
    decided = await team.request("audit", type="Proposal Decided", tool="remind", since="1 Jan 2020")
    assert [(event["actor"]["id"], event["state"]) for event in decided["events"]] == [
        ("me", "approved"),
        ("me", "rejected"),
    ]
    assert (await team.request("audit", until="2020-01-01"))["events"] == []
    assert "did you mean 'call_started'" in (await team.request("audit", type="call_start"))["error"]["message"]
    assert code(await team.request("audit", since="now", until="yesterday")) == "bad_request"
    assert code(await team.request("log", id="m", after="nonsense")) == "bad_request"

    step = json.loads(await whole(team, "step", id="m", task="t1-1", step=2))
    sent = [message["content"] or "" for message in team.requests("todo")[1]["messages"]]
    assert [step["prompt"]["system"], *(message["text"] for message in step["prompt"]["messages"])] == sent
    assert step["reply"]["text"] == "Added."
    assert code(await team.request("step", id="m", step=9)) == "not_found"


async def test_without_configured_users_another_names_mission_looks_like_none(team):
    await team.submit("todo")
    proposal = (await team.waiting())["proposals"][0]["id"]
    decision = {"proposal": proposal}
    asked = {"get": {}, "log": {}, "cancel": {}, "approve": decision, "reject": decision}
    asked |= {"answer": {"text": "x", "question": "t1.q1"}, "step": {"step": 1}, "file": {"name": "x"}}
    for verb, fields in asked.items():
        own = await team.request(verb, "eve", id="m", **fields)
        assert code(own) == "not_found"
        assert await team.request(verb, "eve", id="m", owner="me", **fields) == own
    for verb, key in {"list": "missions", "inbox": "items", "audit": "events"}.items():
        assert (await team.request(verb, owner="me"))[key]
        assert await team.request(verb, "eve") == await team.request(verb, "eve", owner="me") == {key: [], "next": None}
    await team.request("submit", "eve", agent="nobody", objective="Mine.")
    for user, count in [("eve", 2), ("me", 0)]:
        reply = await team.nats.request("remit.api.eve.audit", json.dumps({"user": user}).encode(), 30)
        assert len(json.loads(reply.data)["events"]) == count
    assert (await team.waiting())["proposals"][0]["state"] == "pending"


async def test_cancel_ends_the_tasks_below(team):
    await team.submit("cash")
    await team.waiting()
    assert code(await team.request("cancel", id="m", task="t1.>")) == "not_found"
    assert (await team.request("cancel", id="m"))["state"] == "canceled"
    mission = await team.until(lambda mission: {task["state"] for task in mission["tasks"]} == {"canceled"})
    assert {proposal["state"] for proposal in mission["proposals"]} == {"voided"}


async def test_an_answer_names_its_question(team):
    team.scripts["todo"] = [call(("ask", {"question": "Who?"}), ("ask", {"question": "When?"})), say("Fine.")]
    await team.submit("todo")
    who, when = (question["id"] for question in (await team.waiting())["questions"])

    assert "question" in (await team.request("answer", id="m", text="Ada"))["error"]["message"]
    await team.request("answer", id="m", question=when, text="Monday")
    await team.request("answer", id="m", question=who, text="Ada")

    await team.completed()
    assert "Ada" in team.results("todo")[0] and "Monday" in team.results("todo")[1]
    assert code(await team.request("answer", id="m", question=who, text="More")) == "conflict"


async def test_get_waits_for_a_mission_not_yet_published_and_holds_up_nothing(team):
    team.scripts["todo"] = [say("Done.")]
    waiting = asyncio.create_task(team.request("get", id="m", wait=25))
    assert code(await team.request("get", id="other", wait=0.05)) == "not_found"
    assert not waiting.done()
    await team.publish("todo", {"id": "m", "objective": "Go."})
    assert (await waiting)["state"] == "completed"


async def test_an_unusable_submission_is_a_rejected_mission(team):
    mission = await team.submit("csah")
    assert mission["state"] == "rejected" and "did you mean 'cash'" in mission["error"]["message"]
    assert (await team.request("submit"))["state"] == "rejected"


async def test_agents_are_found_by_skill(team):
    (cash,) = (await team.request("agents", skill=" invoices"))["agents"]
    assert (cash["name"], cash["delegates"], cash["output_schema"]) == ("cash", ["todo"], None)
    assert [[agent["name"] for agent in page] for page in await pages(team, "agents", "agents", limit=1)] == [
        ["cash"],
        ["todo"],
    ]


async def test_what_exceeds_a_message_is_paged_or_cut_and_can_be_had_whole(team):
    answer = "é" * 600_000
    team.scripts["cash"] = [call(("report", {})), say(answer)]
    await team.submit("cash")
    mission = await team.request("get", id="m", wait=30)

    assert mission["cut"] and mission["result"]["text"].endswith("é[cut: 600000 characters in all]")
    assert json.loads(await whole(team, "get", id="m"))["result"]["text"] == answer
    assert json.loads(await whole(team, "step", id="m", step=2))["reply"]["text"] == answer
    assert await whole(team, "file", id="m", name="report.bin") == bytes(range(256)) * 6000

    events = [event for page in await pages(team, "log", "events", id="m") for event in page]
    before, ended = next(pair for pair in pairwise(events) if pair[1]["type"] == "task_ended")
    assert "[cut: " in ended["content"]["text"]
    (uncut,) = json.loads(await whole(team, "log", id="m", after=before["cursor"]))["events"]
    assert uncut["content"]["text"] == answer

    for id in "abc":
        await team.submit("nobody", "x" * 200_000, id=id)
    found = await pages(team, "list", "missions")
    assert [[mission["id"] for mission in page] for page in found] == [["c", "b"], ["a"], ["m"]]
