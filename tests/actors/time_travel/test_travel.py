"""A mission's state at a step, forks, and replay."""

import json

from support.answers import answer_open
from support.model_server import call, say, to
from support.team import eventually

from remit.actors.admin.retention import Retention
from remit.actors.time_travel.replaying import replay_export
from remit.config.loading import load_settings
from remit.events.ids import TaskId
from remit.projections.audit.export_file import load_export
from remit.projections.audit.verify import verify

TOOLS = """
from dataclasses import dataclass, field
from uuid import uuid4
from remit import END, START, Replace, Verdict, Workflow, guardrail

@tool(effect="read")
def look(what: str) -> str:
    "Looks."
    record("look", what)
    if what == "slowly":
        block_until("go")
    return "seen " + what

@tool(effect="write")
def pay(amount: int, context: ToolContext, note: str = "") -> str:
    "Pays."
    record("pay", amount, context.idempotency_key)
    return "paid"

@guardrail("after_tool")
def blind(check):
    return Verdict.block("no looking") if "seen" in check.text else None

@dataclass
class Sum:
    objective: Replace[str]
    n: Replace[int] = 0
    words: Replace[str] = ""

flow = Workflow(Sum)

@flow.node
def count(state):
    record("count")
    return {"n": 1}

flow.model("tell", lambda state: f"Tell {state.n}", into="words")
flow.edge(START, "count", "tell", END)

@dataclass
class Order:
    ref: str = field(default_factory=lambda: uuid4().hex)

@tool(effect="write")
def place(order: Order) -> str:
    "Places."
    record("place")
    return "placed"

fan = Workflow(Sum)
fan.node(lambda state: {"words": "a"}, name="pick")
fan.node(lambda state, who: record("send", who) or {}, name="send", effect="write", each=lambda now: list(now.words))
fan.tool("place", "place", {"order": {}})
fan.edge(START, "pick", "send", "place", END)

gated = Workflow(Sum)
gated.tool("look", "look", lambda state: {"what": "a"}, into="words")
gated.tool("pay", "pay", lambda state: {"amount": 9}, into="words")
gated.edge(START, "look", "pay", END)
"""
AGENTS = {
    "boss": 'tools = { look = "auto", pay = "propose" }\ndelegates.clerk = "auto"\nhandoffs = { closer = "auto" }',
    "clerk": 'tools = { pay = "auto" }',
    "closer": "",
    "flow": 'workflow = "tools.py:flow"',
    "fan": 'workflow = "tools.py:fan"\ntools = { place = "auto" }',
    "gated": 'workflow = "tools.py:gated"\ntools = { look = "propose", pay = "auto" }',
}


async def shown(team, verb, **body):
    return json.loads(await team.document(verb, **body))


async def replayed(team, export, old="", new="", strict=False):
    """In a folder of its own, so that changed code is loaded anew."""
    (folder := team.folder / f"replay-{len(list(team.folder.glob('replay-*')))}").mkdir()
    for name in ("remit.toml", "tools.py"):
        (folder / name).write_text((team.folder / name).read_text().replace(old, new))
    return await replay_export(load_export(export), load_settings(folder / "remit.toml"), strict=strict)


async def test_a_fork_goes_on_alone_and_makes_no_write_unasked(team):
    other = f'[models.other]\nprovider = "openai"\nbase_url = "{team.model.base_url}"\nmodel = "second"\n'
    team.configure(AGENTS, TOOLS, other)
    team.scripts["boss"] = [call(("look", {"what": "a"})), call(to("clerk")), say("Settled.")]
    team.scripts["clerk"] = [call(("pay", {"amount": 5})), say("Paid.")]
    runtime = await team.here()
    await team.submit("boss", inputs={"file": {"name": "a.txt", "text": "kept"}}, conversation="c")
    origin = await team.completed()

    state = await shown(team, "state", id="m", at=1)
    assert (state["state"], state["budget"]["tokens"], state["answer"]) == ("working", 15, None)
    assert [each["result"] for step in state["steps"] for each in step["calls"]] == ["kept", "seen a"]
    for wrong, message in (
        ({"at": 9}, "no step 9"),
        ({"at": 3}, "is the answer"),
        ({"results": {"lok": ""}}, "'look'"),
    ):
        assert message in (await team.request("fork", **{"id": "m", "at": 1} | wrong))["error"]["message"]
    assert (await team.request("fork", "eve", id="m", owner="me", at=1))["error"]["code"] == "not_found"

    team.scripts["clerk"][0] = call(("pay", {"note": "another spelling", "amount": 5}))
    options = {"model": "other", "instructions": "boss anew", "results": {"look": "nothing"}}
    fork = await team.request("fork", id="m", at=1, new_id="f", **options)
    assert fork["forked_from"] == {"id": "m", "task": "t1", "step": 1}
    assert fork["trace_id"] != origin["trace_id"]
    (proposal,) = (await team.waiting("f"))["proposals"]
    assert "in a fork" in proposal["reason"]
    assert [entry[0] for entry in team.ledger] == ["look", "pay"]
    asked = team.requests("boss")[-1]
    assert (asked["model"], asked["messages"][0]["content"]) == ("second", "boss anew")
    assert (team.results("boss"), team.requests("clerk")[-1]["model"]) == (["nothing"], "stub")
    assert "has not ended" in (await team.request("fork", id="f", at=1))["error"]["message"]
    await team.request("approve", id="f", proposal=proposal["id"])
    assert (await team.completed("f"))["usage"]["tokens"] == origin["usage"]["tokens"] - 15
    assert len({entry[2] for entry in team.ledger[1:]}) == 2

    assert (await team.request("fork", id="m", at=1, new_id="f", **options))["state"] == "completed"
    for other in ({"model": "absent"}, {"instructions": "else"}, {"results": {"look": "much"}}):
        assert (await team.request("fork", id="m", at=1, new_id="f", **options | other))["error"]["code"] == "conflict"
    code, _, errors = await team.remit("fork", "m", "--result", "look=a", "--result", "look=b", "--yes")
    assert (code, "twice" in errors) == (2, True), errors

    both = await shown(team, "compare", id="f")
    assert [step["same"] for step in both["steps"]] == [False, True, True]
    assert both["origin"]["usage"] == both["fork"]["usage"] == {"tokens": 60, "cost": 0}
    code, output, errors = await team.remit("compare", "f")
    assert (code, "ok: nothing" in output) == (0, True), errors
    await team.request("fork", id="m", at=0, new_id="g", model="absent")
    assert (await team.ended("g"))["error"]["code"] == "model_not_configured"

    team.scripts["boss"] = lambda _: say("As I said.")
    await team.submit("boss", id="later", conversation="c")
    await team.completed("later")
    await team.request("fork", id="later", at=0, new_id="h")
    await team.completed("h")
    assert team.results("boss") == ["seen a", "Paid."]

    await Retention(runtime.deployment, 2**62).remove([TaskId("me", "m")])
    assert (await team.request("state", id="m", at=1))["error"]["code"] == "not_found"
    assert await team.document("file", id="f", name="a.txt") == b"kept"
    assert "origin" in (await team.request("compare", id="f"))["error"]["message"]
    team.scripts["boss"] = [call(to("clerk"))]
    await team.request("fork", id="g", at=0, new_id="ff", model="other")  # It made no write of its own.
    assert "in a fork" in (await team.waiting("ff"))["proposals"][0]["reason"]
    assert (await verify(runtime.deployment))["ok"]
    for id in ("f", "later"):
        found = await replayed(team, await team.document("export", id=id, content=True), strict=True)
        assert found["ok"], found


async def test_a_workflow_is_shown_forked_and_replayed(team):
    team.configure(AGENTS, TOOLS)
    team.scripts["flow"] = lambda request: say(request["messages"][1]["content"])
    await team.here()
    await team.submit("flow")
    await team.completed()
    workflow = (await shown(team, "state", id="m", at=2))["workflow"]
    assert (workflow["state"]["n"], workflow["nodes"]) == (1, ["tell"])
    code, output, errors = await team.remit("show", "m", "--at", 2)
    assert (code, '"n": 1' in output) == (0, True), errors

    changes = ("--result", 'count={"n": 7}', "--instructions", "flow anew")
    code, output, errors = await team.remit("fork", "m", "--at", 1, *changes, "--yes", "--json")
    assert (code, json.loads(output)["result"]["data"]["words"]) == (0, "Tell 7"), errors
    assert team.requests("flow")[-1]["messages"][0]["content"] == "flow anew"

    export = await team.document("export", id="m", content=True)
    assert (await replayed(team, export, strict=True))["ok"]
    found = (await replayed(team, export, '"count", "tell"', '"tell", "count"'))["difference"]
    assert (found["step"], found["recorded"]) == (1, "plans node:count({})")

    await team.submit("gated", id="g")
    await team.waiting("g")
    await team.request("reject", id="g", proposal="t1.p1")
    await team.ended("g")
    forged = await team.request("fork", id="g", at=1, results={"look": "fine"})
    assert "was not allowed to run" in forged["error"]["message"]
    assert team.ledger == [["count"]]

    team.scripts["clerk"] = [say("Nothing to pay.")]
    await team.submit("clerk", id="idle")
    await team.completed("idle")
    team.scripts["clerk"] = [call(("pay", {"amount": 1}))]
    await team.request("fork", id="idle", at=0, new_id="first")
    assert "in a fork" in (await team.waiting("first"))["proposals"][0]["reason"]

    await team.submit("fan", id="n")
    await team.completed("n")
    await team.request("fork", id="n", at=1, new_id="moved", results={"pick": '{"words": "ba"}'})
    assert len((await team.waiting("moved"))["proposals"]) == 2
    await team.request("fork", id="n", at=2, new_id="fresh")
    await team.waiting("fresh")
    assert team.ledger[1:] == [["send", "a"], ["place"]]


async def test_replay_names_the_first_difference_and_a_crash_is_none(team):
    team.configure(AGENTS, TOOLS)
    team.scripts["boss"] = [
        call(("look", {"what": "slowly"})),
        call(("pay", {"amount": 1}), ("ask", {"question": "Sure?"}), to("clerk")),
        call(("handoff", {"agent": "closer"})),
    ]
    team.scripts["closer"] = lambda _: say("Closed.")
    await team.here(worker=False)
    worker = await team.worker()
    await team.submit("boss")
    await eventually(lambda: team.ledger)
    await worker.kill()
    team.open_gate("go")
    async with team.worker_here():
        await team.waiting()
        await team.request("approve", id="m", proposal="t1.p1", arguments={"amount": 2})
        await answer_open(team, "Yes.")
        await team.completed()
    export = await team.document("export", id="m", content=True)
    calls = len(team.ledger), len(team.model.requests)

    same = await replayed(team, export, strict=True)
    assert (same["difference"], same["tasks"], same["changed_prompts"]) == (None, 3, [])
    for old, new, step, now in (
        ('pay = "propose"', 'pay = "auto"', 2, "runs pay (call 2.1, write)"),
        ("what: str", "what: int", 1, "ends look (call 1.1) as invalid"),
        ("handoffs =", 'guardrails = ["blind"]\nhandoffs =', 1, "guardrail blind says block after_tool 1.1"),
    ):
        found = (await replayed(team, export, old, new))["difference"]
        assert (found["task"], found["step"], found["now"]) == ("t1", step, now)
    reworded = ('instructions = "clerk"', 'instructions = "Be brief."')
    found = await replayed(team, export, *reworded)
    assert (found["ok"], found["changed_prompts"]) == (True, [{"agent": "clerk", "changed": ["instructions"]}])
    assert (await replayed(team, export, *reworded, strict=True))["difference"]["task"] == "t1-1"

    code, _, errors = await team.remit("replay", "m")
    assert code == 0, errors
    (team.folder / "m.jsonl").write_bytes(export)
    alone = {name: value for name, value in team.environment("empty").items() if name not in ("NATS_URL", "REMIT_KEY")}
    code, output, errors = await team.remit("replay", "m.jsonl", "--config", "replay-1/remit.toml", env=alone)
    assert (code, "task t1 (boss), step 2" in output) == (3, True), errors
    assert (len(team.ledger), len(team.model.requests)) == calls
