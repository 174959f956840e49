"""The lifespan, private context, state and instructions from a function, in whole missions."""

import asyncio
import json

import pytest
from support.model_server import call as calls
from support.model_server import say
from support.team import eventually

SECRET = "customer-4711"
TOOLS = """
from dataclasses import dataclass
from remit import END, START, Replace, Verdict, Workflow, guardrail, lifespan

@lifespan
async def pool():
    if (HERE / "down").exists():
        raise ConnectionError("the database is down")
    record("opened")
    yield asyncio.get_running_loop()
    record("closed")

@tool
async def add(item: str, context: ToolContext[asyncio.AbstractEventLoop]) -> str:
    assert context.shared is asyncio.get_running_loop()
    cart = context.state.get("cart", [])
    await asyncio.sleep(0.01)
    context.state["cart"] = [*cart, item]
    context.private["id"] = "changed"
    return "added"

@tool(effect="read")
def look(context: ToolContext) -> str:
    record("look", context.private.get("id"), context.state)
    return "looked"

@tool(effect="read")
def hold(context: ToolContext) -> str:
    context.state["held"] = context.state.get("held", 0) + 1
    record("holding")
    block_until("go")
    return "held"

@tool
def spoil(how: str, context: ToolContext) -> str:
    context.state["spoiled"] = {"large": "x" * 64_001, "object": object()}.get(how, how)
    assert how != "raise"
    return "done"

def count(context):
    context.state["count"] = context.state.get("count", 0) + 1

@tool
def tally(context: ToolContext) -> str:
    count(context)
    return "counted"

@guardrail("before_tool")
def only_customers(check):
    return None if check.private.get("id") else Verdict.block("nobody is signed in")

@dataclass
class Notes:
    seen: Replace[str] = ""

def visit(state, context):
    context.state["visits"] = context.state.get("visits", 0) + 1
    record("look", context.private["id"], context.state, context.shared is not None)
    return {}

flow = Workflow(Notes)
flow.node(visit)
flow.edge(START, "visit", END)

async def greeting(context: ToolContext) -> str:
    record("greeting")
    if (HERE / "nameless").exists():
        raise LookupError("no name")
    return "Serve Ines. " + "Be kind. " * 3000 + str(len(context.private))
"""
GREETS = 'instructions_from = "tools.py:greeting"\n'
ALL = 'default_policy = "auto"\n'


def call(tool, /, **arguments):
    return calls((tool, arguments))


def in_order(*replies):
    left = list(replies)
    return lambda _: left.pop(0)


def looks(team):
    return [entry[1:] for entry in team.ledger if entry[0] == "look"]


def configure(team, agents, processes):
    config = team.configure(agents, TOOLS, lease=5)
    config.write_text(config.read_text().replace("[worker]", f"[worker]\ntool_processes = {processes}"))


@pytest.mark.parametrize("processes", [0, 1])
async def test_a_lifespan_and_the_state_of_one_task(team, processes):
    configure(team, {"shop": ALL, "flow": 'workflow = "tools.py:flow"'}, processes)
    await team.here(worker=False)
    async with team.worker_here():
        team.open_gate("down")
        team.scripts["shop"] = [call("add", item="tea"), say("No.")]
        await team.submit("shop", id="down")
        await team.completed("down")
        (result,) = team.results("shop")
        assert "it did not run" in result
        assert "the lifespan pool failed: ConnectionError: the database is down (tools.py, line" in result

        (team.folder / "down").unlink()
        team.scripts["shop"] = [
            calls(*(("add", {"item": item}) for item in "abc")),
            calls(*(("spoil", {"how": how}) for how in ("raise", "large", "object"))),
            calls(("tally", {}), ("tally", {})),
            call("look"),
            say("Done."),
        ]
        await team.submit("shop", private={"id": SECRET})
        await team.completed()
        for id in ("f1", "f2"):
            await team.submit("flow", id=id, conversation="c", private={"id": id})
            await team.completed(id)
    raised, large, not_json, *tallies = team.results("shop")[3:8]
    assert raised.startswith("spoil failed")
    assert "the limit is 64000" in large and large.endswith("\ndone")
    assert "must be JSON" in not_json and not_json.endswith("\ndone")
    assert sorted("another call changed the same keys" in each for each in tallies) == [False, True]
    assert team.ledger == [
        ["opened"],
        ["look", SECRET, {"cart": ["a", "b", "c"], "count": 1}],
        ["look", "f1", {"visits": 1}, True],
        ["look", "f2", {"visits": 2}, True],
        ["closed"],
    ]


@pytest.mark.usefixtures("quick_erasure")
async def test_private_context_and_state_last_through_a_conversation(team):
    front = f'{ALL}guardrails = ["only_customers"]\ndelegates = {{ clerk = "auto" }}\nhandoffs = {{ back = "auto" }}'
    configure(team, {"front": front, "clerk": ALL, "back": ALL + GREETS}, 0)
    await team.here()
    team.scripts = {
        "front": in_order(
            call("add", item="a"),
            call("delegate", agent="clerk", objective="Add.", context="Now."),
            call("handoff", agent="back", reason="Yours."),
            call("look"),
            say("Who?"),
        ),
        "clerk": [call("look"), call("add", item="b"), say("Added.")],
        "back": in_order(call("add", item="c"), say("One."), *[call("look"), say("More.")] * 3),
    }
    for id, more in (("m1", {"private": {"id": SECRET}}), ("m2", {})):
        await team.submit("front", id=id, conversation="c", **more)
        await team.completed(id)
    shown = [await team.events(id="m1"), await team.events(id="m2"), await team.request("get", id="m1")]
    assert SECRET not in json.dumps([team.model.requests, shown])
    assert "cart" not in json.dumps(team.model.requests)

    assert "error" not in await team.request("erase", id="m1")
    for id, more in (("m3", {}), ("m4", {"private": {"id": "other"}})):
        await team.submit("front", id=id, conversation="c", **more)
        await team.completed(id)
    whole = {"cart": ["a", "b", "c"]}
    assert looks(team) == [[SECRET, {"cart": ["a"]}], [SECRET, whole], [SECRET, whole], ["other", whole]]
    assert all("Serve Ines." in request["messages"][0]["content"] for request in team.requests("back"))

    await team.submit("front", id="apart", conversation="another")
    await team.completed("apart")
    assert "nobody is signed in" in team.results("front")[0]

    for n, (private, code) in enumerate([(SECRET, "bad_request"), ({"id": SECRET * 2000}, "too_large")]):
        await team.submit("front", id=f"bad{n}", private=private)
        rejected = await team.ended(f"bad{n}")
        assert rejected["error"]["code"] == code
        assert SECRET not in json.dumps(rejected)


async def test_instructions_are_recorded_once_and_never_left_out(team):
    configure(team, {"shop": ALL + GREETS}, 0)
    await team.here()
    team.scripts["shop"] = [call("remit:instructions"), say("Hello.")]
    team.open_gate("nameless")
    await team.submit("shop", private={"id": SECRET})
    error = (await team.ended())["error"]
    assert error["code"] == "instructions_failed"
    assert error["message"].startswith("the instructions function failed: LookupError: no name (tools.py, line")
    assert not team.model.requests

    (team.folder / "nameless").unlink()
    await team.request("retry", id="m")
    await team.completed()
    system, first = (message["content"] for message in team.requests("shop")[0]["messages"])
    assert system == "shop\n\nServe Ines. " + "Be kind. " * 3000 + "1"
    assert first == "Go."
    assert "there is no tool" in team.results("shop")[0]
    assert "instructions" not in json.dumps(team.requests("shop")[0]["tools"])
    assert (await team.events("model_requested"))[0]["reserved"] > len(system) / 3
    assert json.loads(await team.document("step", id="m", step=2))["prompt"]["system"] == system

    fork = await team.request("fork", id="m", at=1)
    await team.completed(fork["id"])
    assert team.requests("shop")[-1]["messages"][0]["content"] == system
    assert team.ledger.count(["greeting"]) == 2

    code, output, errors = await team.remit("replay", "m", "--strict")
    assert code == 0, output + errors


async def test_a_crash_loses_no_state_and_repeats_none(team):
    team.configure({"shop": ALL + GREETS}, TOOLS)
    await team.here(worker=False)
    team.scripts["shop"] = [call("add", item="a"), call("hold"), call("look"), say("Done.")]
    worker = await team.worker()
    await team.submit("shop", private={"id": SECRET})
    await eventually(lambda: ["holding"] in team.ledger)
    await worker.kill()
    team.open_gate("go")
    async with team.worker_here():
        await team.completed()
    assert looks(team) == [[SECRET, {"cart": ["a"], "held": 1}]]
    assert (team.ledger.count(["greeting"]), team.ledger.count(["holding"])) == (1, 2)
    assert len({request["messages"][0]["content"] for request in team.requests("shop")}) == 1
    assert SECRET not in worker.output


@pytest.mark.usefixtures("quick_erasure")
async def test_erasing_every_turn_erases_the_state_and_the_private_context(team):
    configure(team, {"shop": ALL}, 0)
    await team.here()
    team.scripts["shop"] = in_order(call("add", item="plums"), say("One."), say("Two."), call("look"), say("Three."))
    for id, more in (("m1", {"private": {"id": SECRET}}), ("m2", {})):
        await team.submit("shop", id=id, conversation="c", **more)
        await team.completed(id)
    assert "plums" in json.dumps(await team.events(id="m2"))
    await asyncio.gather(*(team.request("erase", id=id) for id in ("m1", "m2")))
    await team.submit("shop", id="m3", conversation="c")
    await team.completed("m3")
    assert looks(team) == [[None, {}]]
    assert "plums" not in json.dumps([await team.events(id=id) for id in ("m1", "m2", "m3")])
