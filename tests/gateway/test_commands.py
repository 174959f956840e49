"""A command decides what the person saw, once, and they are told what came of it."""

import asyncio
import json
import time

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from support.answers import answer_open
from support.model_server import call, fail, say, to
from support.team import eventually

from remit import Client, RemitError
from remit.actors.mission_service import MissionService
from remit.actors.undo.writes import find_records
from remit.client import over_http
from remit.events.ids import TaskId

TOOLS = """
@tool
def pay(text: str = "") -> str:
    "Pay."
    record("pay")
    return "paid"

@tool(effect="read")
def look() -> str:
    "Look."
    return "seen"

@tool(timeout_seconds=0.2)
def send(context: ToolContext) -> str:
    "Send."
    if not (mark := HERE / context.mission).exists():
        mark.touch()
        block_until("gate")
    return "sent"
"""
WAITS = {"steps": 1, "on_budget": "wait"}


async def asking(team, question, id="m"):
    return await team.until(lambda mission: [each["id"] for each in mission["questions"]] == [question], id)


async def test_a_command_typed_twice_decides_nothing_that_came_up_since(team):
    team.configure({"a": 'tools.pay = "propose"'}, TOOLS)
    asks = [call(("ask", {"question": text})) for text in ("Go on?", "Delete the folder?")]
    team.scripts["a"] = [*asks, call(("pay", {})), call(("pay", {})), say("Done.")]
    await team.here()
    await team.submit("a")
    await asking(team, "t1.q1")
    assert (await team.remit("answer", "m", "yes"))[0] == 0
    await asking(team, "t1.q2")
    assert (await team.request("answer", id="m", text="yes"))["error"]["code"] == "bad_request"
    code, _, errors = await team.remit("answer", "m", "yes")
    assert code == 1 and "Delete the folder?" in errors and "answer m yes --question t1.q2" in errors
    await team.request("answer", id="m", question="t1.q2", text="no")

    await team.until(lambda mission: mission["proposals"])
    assert (await team.remit("approve", "m"))[0] == 0
    await team.until(lambda mission: len(mission["proposals"]) == 2)
    code, _, errors = await team.remit("approve", "m")
    assert code == 1 and "approve m t1.p2" in errors
    assert (team.results("a"), team.ledger) == (["yes", "no", "paid"], [["pay"]])


async def test_a_key_stands_for_one_request_and_its_repeat_finishes_what_was_cut_short(team, monkeypatch):
    team.configure({"lead": 'delegates.a = "auto"', "a": 'tools.look = "auto"', "faulty": ""}, TOOLS)
    team.scripts = {"lead": [call(to("a"), to("a"))], "a": lambda _: call(("look", {})), "faulty": lambda _: fail(400)}
    runtime, usual = await team.here(), MissionService.send
    await team.submit("lead", limits=WAITS)
    await team.until(lambda mission: len(mission["questions"]) == 2)

    async def lose_one(mission_service, to, agent, command):
        if to.task == "t1-2":
            raise TimeoutError
        await usual(mission_service, to, agent, command)

    async with Client(team.url, (await runtime.deployment.tokens.issue("me", 60))[0]) as client:
        monkeypatch.setattr(MissionService, "send", lose_one)
        with pytest.raises(RemitError, match="repeat it with the key"):
            await client.request("top_up", id="m", steps=3, tokens=10)
        monkeypatch.undo()
        await team.until(lambda mission: [each["id"] for each in mission["questions"]] == ["t1-1.q2", "t1-2.q1"])
        await client.request("top_up", id="m", steps=3, tokens=10)
        raised = [(each["question"], each["by"]["tokens"]) for each in await team.events("budget_raised")]
        assert raised == [("t1-1.q1", 5), ("t1-2.q1", 5)]
        await team.until(lambda mission: [each["id"] for each in mission["questions"]] == ["t1-1.q2", "t1-2.q2"])
        await client.request("top_up", id="m", steps=3, tokens=10)
        assert len(await team.events("budget_raised")) == 4

    await team.submit("faulty", id="f")
    await team.ended("f")
    assert "does not wait" in (await team.request("top_up", id="f", steps=1, key="k"))["error"]["message"]
    assert (await team.remit("retry", "f", "--key", "k"))[0] == 0
    await team.ended("f")
    assert (await team.request("retry", id="f", key="k"))["retries"] == 1
    for verb, other in (("retry", {"steps": 1}), ("top_up", {"steps": 1}), ("fork", {"at": 0})):
        assert "another request" in (await team.request(verb, id="f", key="k", **other))["error"]["message"]


async def test_a_result_that_proves_a_verdict_wrong_is_shown_as_a_double_write(team):
    team.configure({"a": 'tools.send = "auto"'}, TOOLS)
    team.scripts["a"] = [call(("send", {})), say("Done.")]
    await team.here()
    verdicts = {"twice": "run again", "maybe": "not done", "once": "done"}
    for id, verdict in verdicts.items():
        await team.submit("a", id=id)
        assert "may still finish" in (await team.waiting(id))["questions"][0]["text"]
        await answer_open(team, verdict, id)
        assert (await team.completed(id))["double_writes"] == []
    team.open_gate("gate")
    for id, expected in (("twice", ["run_again"]), ("maybe", ["not_done"]), ("once", [])):
        await eventually(lambda id=id: team.events("result_arrived_late", id))
        for verb in ("get", "provenance"):
            assert [each["despite"] for each in (await team.request(verb, id=id))["double_writes"]] == expected
    for _, output, _ in await asyncio.gather(*(team.remit(command, "twice") for command in ("show", "why", "log"))):
        assert "Double write: send (call 1.1)" in output


async def test_undo_finds_the_edits_of_a_worker_whose_clock_is_far_ahead(team):
    team.configure({"a": 'modules = ["todo"]\ntools.todo_create = "auto"'})
    team.scripts["a"] = [call(("todo_create", {"title": "Milk"})), say("Done.")]
    runtime = await team.here()
    await team.submit("a")
    await team.completed()
    for days in (1, 400):
        clock = int((time.time() + days * 86_400) * 1e6)
        assert len(await find_records(runtime.deployment, TaskId("me", "m"), clock)) == 1


async def test_the_python_client_gets_a_large_proposal_whole_from_every_verb(team):
    team.configure({"a": 'tools.pay = "propose"'}, TOOLS, model="context_window = 10_000_000")
    team.scripts["a"] = [call(("pay", arguments := {"text": "x" * 1_200_000}))]
    runtime = await team.here()
    async with Client(team.url, (await runtime.deployment.tokens.issue("me", 60))[0]) as client:
        await client.submit("a", "Pay.", id="m")
        mission = await client.request("get", id="m", wait=30)
        (listed,) = (await client.request("list"))["missions"]
        (item,) = (await client.request("inbox"))["items"]
        (event,) = (await client.request("audit", type="call_proposed"))["events"]
        found = [mission["proposals"][0], listed["proposals"][0], item, event["content"]]
        assert [each["arguments"] == arguments for each in found] == [True] * 4


@pytest.mark.parametrize(
    ("kind", "body", "code"),
    [
        ("application/json", json.dumps({"status": "ok"}), "not_remit"),
        ("text/html", "<p>Welcome", "not_remit"),
        ("text/event-stream", "", "unreachable"),
    ],
)
async def test_follow_gives_up_on_an_address_that_sends_no_events(monkeypatch, kind, body, code):
    monkeypatch.setattr(over_http, "_RETRY_SECONDS", 0)

    async def reply(_):
        return web.Response(text=body, content_type=kind)

    app = web.Application()
    app.router.add_get("/api/events", reply)
    async with Server(app) as server, Client(str(server.make_url("")), "token") as client, asyncio.timeout(10):
        with pytest.raises(RemitError) as raised:
            await anext(client.follow("m"))
    assert raised.value.code == code
