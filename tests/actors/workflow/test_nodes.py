import asyncio
import json
from dataclasses import dataclass

from rich.console import Console
from support.answers import answer_open
from support.model_server import say

from remit import Replace, Workflow
from remit.cli.terminal.workflow_tree import tree

EVERY_KIND = """
inner = Workflow(State, result="count")
inner.node(lambda state: {"count": state.count * 2}, name="double")
inner.edge(START, "double", END)

flow = Workflow(State, result="notes")

@flow.node(each=lambda state: ["a", "b", "c"])
async def fan(state, item, context):
    await asyncio.sleep({"a": 0.05}.get(item, 0))
    return {"notes": [f"{item} for {context.user}"], "scores": {item: 1}}

flow.node(lambda state, item: 1 / 0, name="none", each=lambda state: [])
flow.tool("mail", "send", lambda state: {"to": state.notes[0]}, into="notes")
flow.model("guess", lambda state: f"How many: {state.objective}", into="count", instructions="Count.")
flow.agent("ask_clerk", "clerk", "Look it up.", into=lambda text: {"notes": [text.upper()]})
flow.subgraph("twice", inner, inputs=lambda state: {"count": state.count}, into="count")
flow.decision("review", lambda state: f"Is {state.count} right?", choices=["Yes", "No"], into="notes")
flow.edge(START, "fan", "none", ["mail", "guess", "ask_clerk"])
flow.edge("guess", "twice")
flow.edge(["mail", "twice", "ask_clerk"], "review", END)
"""


async def test_every_kind_of_node_runs_under_the_agents_policy_also_as_a_delegate(team, flows):
    tools = '@tool\ndef send(to: str) -> str:\n    "Mail."\n    record(to)\n    return "sent"'
    table = 'tools.send = "propose"\ndelegates.clerk = "auto"'
    flows(EVERY_KIND, {"flow": table}, {"clerk": ""}, tools=tools)
    team.scripts = {"flow": [say("Seven."), say('```json\n{"count": 7}\n```')], "clerk": [say("found")]}
    await team.pair()
    await team.submit("flow", "apples")
    assert [each["arguments"] for each in (await team.waiting())["proposals"]] == [{"to": "a for me"}]
    await team.request("approve", id="m", proposal="t1.p1", feedback="Fine.")
    (question,) = (await team.until(lambda now: now["questions"]))["questions"]
    assert (question["text"], question["choices"]) == ("Is 14 right?\nAnswer 'Yes' or 'No'.", ["Yes", "No"])
    assert (await answer_open(team, "perhaps"))["error"]["message"] == "answer 'Yes' or 'No'"
    await answer_open(team, " yes. ")

    mission, notes = await team.completed(), ["a for me", "b for me", "c for me", "sent", "FOUND", "Yes"]
    state = {"objective": "apples", "count": 14, "notes": notes, "scores": {"a": 1, "b": 1, "c": 1}}
    assert (mission["result"]["data"], json.loads(mission["result"]["text"])) == (state, notes)
    assert team.ledger == [["a for me"]]
    assert [task["agent"] for task in mission["tasks"]] == ["flow", "flow", "clerk", "flow"]
    assert mission["usage"]["tokens"] > 0
    prompt = json.loads(await team.document("step", id="m", task="t1-1", step=1))["prompt"]
    assert (prompt["messages"][0]["text"], prompt["system"][:12]) == ("How many: apples", "flow\n\nCount.")

    (entry,) = (await team.request("agents", name="flow"))["agents"]
    assert list(entry["input_schema"]["properties"]) == list(state)
    assert len(entry["workflow"]["nodes"]) == 7
    assert (await team.submit("flow", id="bad", inputs={"cuont": 1}))["state"] == "rejected"


REMEMBERS = """
from dataclasses import dataclass
from remit import Replace

@dataclass
class Told:
    context: Replace[str] = "nothing"

flow = Workflow(Told, result="context")
flow.node(lambda state: {"context": f"Saw {state.context}"}, name="look")
flow.edge(START, "look", END)
"""


async def test_a_scheduled_workflow_sees_its_previous_run(team, flows):
    flows(REMEMBERS, {"flow": ""})
    await team.here()
    await team.request("schedule_add", id="s", agent="flow", objective="Go.", subject="never")
    first, second = [
        await team.request("get", id=(await team.request("schedule_run", id="s"))["mission"], wait=20) for _ in "12"
    ]
    assert first["result"]["text"] == "Saw nothing"
    told = f"The previous run of this schedule, mission {first['id']}, ended as completed:\nSaw nothing"
    assert second["result"]["text"] == f"Saw {told}\n[End of what that run left.]"


FAILING = """
def attempts(name):
    record(name)
    return (HERE / "ledger").read_text().count(name)

def single(function, **options):
    flow = Workflow(State)
    flow.node(function, name="work", **options)
    flow.node(lambda state: record(state.objective + "-sibling"), name="sibling")
    flow.edge(START, ["work", "sibling"], END)
    return flow

async def stall(state):
    await asyncio.sleep(30 if attempts("stalls") == 1 else 0)

flaky = single(lambda state: {"count": 6 // (attempts("divides") - 1)}, retries=1)
slow = single(stall, retries=1, timeout_seconds=0.2)
broken = single(lambda state: {"count": 6 // (HERE / "mended").exists()})
writer = single(lambda state: record("written"), effect="write")

endless = Workflow(State)
endless.node(lambda state: {"count": state.count + 1}, name="again", visits=3)
endless.edge(START, "again")
endless.branch("again", lambda state: state.objective, to=["again", END])
"""


async def test_nodes_retry_and_time_out_and_limits_hold(team, flows):
    flows(FAILING, dict.fromkeys(("flaky", "slow", "broken", "writer", "endless"), ""))
    await team.here()
    for name in ("flaky", "slow", "broken"):
        await team.submit(name, name[0], id=name)
    await team.submit("writer", "w", id="writer", read_only=True)
    await team.submit("endless", "again", id="visits")
    await team.submit("endless", "again", id="steps", limits={"steps": 2})
    await team.submit("endless", "elsewhere", id="astray")

    assert (await team.completed("flaky"))["result"]["data"]["count"] == 6
    await team.completed("slow")
    errors = {id: (await team.ended(id))["error"] for id in ("broken", "writer", "visits", "steps", "astray")}
    assert [each["code"] for each in errors.values()] == [
        *("node_failed", "node_failed", "visit_limit", "step_limit", "node_failed")
    ]
    assert errors["broken"]["message"].startswith("node 'work' failed (error): node:work failed: ZeroDivisionError")
    assert "read-only" in errors["writer"]["message"]
    assert errors["astray"]["message"] == "the branch after node 'again' chose 'elsewhere'; it may name again, end"

    team.open_gate("mended")
    await team.request("retry", id="broken")
    await team.until(lambda mission: mission["state"] == "completed", "broken")
    ran = sorted(entry[0] for entry in team.ledger)
    assert ran == ["b-sibling", "divides", "divides", "f-sibling", "s-sibling", "stalls", "stalls", "w-sibling"]


def test_a_node_is_still_a_plain_function():
    @dataclass
    class Counted:
        count: Replace[int] = 0

    @Workflow(Counted).node(retries=2)
    def add(state):
        return {"count": state.count + 1}

    assert add(Counted(2)) == {"count": 3}


async def test_graph_draws_it_in_the_terminal_and_as_mermaid(team, flows):
    flows(EVERY_KIND, {"flow": 'default_policy = "auto"\ndelegates.clerk = "auto"'})
    (_, drawn, _), (_, mermaid, _) = await asyncio.gather(
        team.remit("graph", "flow"), team.remit("graph", "flow", "--mermaid")
    )
    print(drawn)
    lines = [line.rstrip() for line in drawn.splitlines()]
    assert lines[1:4] == ["fan  function, for each item", "none  function, for each item", "├── mail  tool send"]
    assert lines[-2:] == ["after mail, twice, ask_clerk: review  decision", "end"]
    assert {'n8{"review<br>decision"}', "n4 & n7 & n6 ==> n8"} <= {line.strip() for line in mermaid.splitlines()}


def test_the_drawing_tells_a_loop_from_a_meeting_and_a_chain_from_a_fork(capsys):
    ways = [("start", "a"), ("a", "b"), ("a", "c"), ("b", "d"), ("d", "end"), ("c", "d"), ("c", "a")]
    nodes = [{"name": name, "kind": "", "uses": None, "each": False, "visits": None} for name in "abcd"]
    Console().print(tree({"nodes": nodes, "edges": [{"from": [a], "to": [b], "conditional": False} for a, b in ways]}))
    lines = [line.strip("│├└─ ") for line in capsys.readouterr().out.splitlines()]
    assert lines == ["start", "a", "b", "then d", "then end", "c", "d (see above)", "↺ a"]
