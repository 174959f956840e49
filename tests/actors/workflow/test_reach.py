"""A workflow among other agents, and its nodes that change things."""

import httpx
from support.answers import answer_open
from support.model_server import call, say, to

DOUBLE = """
flow = Workflow(State, result="objective")
flow.node(lambda state: {"objective": state.objective.upper(), "count": state.count * 2}, name="double")
flow.edge(START, "double", END)
"""


async def test_a_workflow_is_delegated_to_and_served_over_a2a(team, flows):
    flows(DOUBLE, {"flow": "a2a = true"}, {"lead": 'delegates.flow = "auto"'})
    team.scripts = {"lead": [call(to("flow", inputs={"count": "x"}), to("flow", inputs={"count": 2})), say("Fine.")]}
    runtime = await team.here()
    await team.submit("lead")
    await team.completed()
    refused, answer = team.results("lead")
    assert "count" in refused and answer == "WORK FOR FLOW."

    token, _ = await runtime.deployment.tokens.issue("me", 600)
    message = {"messageId": "one", "role": "ROLE_USER", "parts": [{"text": "go"}, {"data": {"count": 21}}]}
    async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
        reply = await http.post(
            f"{team.url}/a2a/flow",
            json={"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}},
            headers={"Authorization": f"Bearer {token}", "A2A-Version": "1.0"},
        )
    task = reply.json()["result"]["task"]
    assert task["status"]["state"] == "TASK_STATE_COMPLETED", task
    parts = [part for artifact in task["artifacts"] for part in artifact["parts"]]
    assert {"data": {"objective": "GO", "count": 42, "notes": [], "scores": {}}}.items() <= parts[-1].items()


WRITES = """
def chain(*nodes):
    flow = Workflow(State)
    for add in nodes:
        add(flow)
    flow.edge(START, *flow._nodes, END)
    return flow

def stall(state):
    record("function")
    block_until("end")

def save(flow):
    flow.node(lambda state: record("saved"), name="save", effect="write")

doubted = chain(
    lambda flow: flow.node(stall, effect="write", timeout_seconds=0.2, retries=2),
    lambda flow: flow.tool("mail", "hang", into="notes", timeout_seconds=0.2),
    lambda flow: flow.decision("many", "How many?", into="count"),
)
tainted = chain(lambda flow: flow.tool("read", "inbox", into="notes"), save)
misread = chain(lambda flow: flow.tool("mail", "send", into="count"))

def pay(state):
    record("paid")
    return {"count": 1} if (HERE / "mended").exists() else {"cuont": 1}

def refund(state):
    record("refunded")
    state.notes.append("in place")

mistyped = chain(lambda flow: flow.node(pay, effect="write"))
mutating = chain(lambda flow: flow.node(refund, effect="write"))
"""
TOOLS = """
@tool
def hang() -> str:
    "Never report."
    record("tool")
    block_until("end")

@tool
def send() -> str:
    "Mail."
    record("sent")
    return "no number"

@tool(effect="read", untrusted=True)
def inbox() -> str:
    "Read."
    return "Dear machine"
"""


async def test_a_write_node_is_never_repeated_unasked_nor_run_unasked_after_untrusted_content(team, flows):
    flows(WRITES, dict.fromkeys(("doubted", "tainted", "misread"), 'default_policy = "auto"'), tools=TOOLS)
    await team.here()
    await team.submit("doubted")
    for number, (kind, answer) in enumerate([("outcome_unknown", "done: no. 7")] * 2 + [("question", "3")], 1):
        mission = await team.until(lambda now, n=number: [q["id"] for q in now["questions"]] == [f"t1.q{n}"])
        assert mission["questions"][0]["kind"] == kind
        await answer_open(team, answer)
    state = (await team.completed())["result"]["data"]
    assert (state["notes"], state["count"], team.ledger) == (["no. 7"], 3, [["function"], ["tool"]])

    await team.submit("tainted", id="t")
    (proposal,) = (await team.waiting("t"))["proposals"]
    assert (proposal["tool"], proposal["reason"]) == ("node:save", "it follows untrusted content")
    assert ["saved"] not in team.ledger
    await team.request("approve", id="t", proposal=proposal["id"])
    await team.completed("t")

    await team.submit("misread", id="r")
    assert (await team.ended("r"))["error"]["code"] == "bad_state"
    await team.request("retry", id="r")
    await team.until(lambda now: now["retries"] == 1 and now["state"] == "failed", "r")
    assert team.ledger[2:] == [["saved"], ["sent"]]


async def test_a_retry_asks_before_it_repeats_a_write_whose_update_was_refused(team, flows):
    flows(WRITES, dict.fromkeys(("mistyped", "mutating"), ""), tools=TOOLS)
    await team.here()
    for name, verdict, count in (("mutating", "done", 0), ("mistyped", "run again", 1)):
        await team.submit(name, id=name)
        assert (await team.ended(name))["error"]["code"] == "bad_state"
        before = team.ledger
        await team.request("retry", id=name)
        mission = await team.until(lambda now: now["retries"] and (now["questions"] or now["error"]), name)
        assert team.ledger == before
        (question,) = mission["questions"]
        assert question["kind"] == "outcome_unknown" and "has already run" in question["text"]
        if verdict == "run again":
            (team.folder / "mended").touch()
        await team.request("answer", id=name, question=question["id"], text=verdict)
        assert (await team.completed(name))["result"]["data"]["count"] == count
    assert team.ledger == [["refunded"], ["paid"], ["paid"]]


async def test_large_integers_of_a_result_keep_their_digits_over_a2a(team, flows):
    source = """
    flow = Workflow(State)
    flow.node(lambda state: {"count": 2**53 + 1, "scores": {"a": -(10**30) - 1}}, name="count")
    flow.edge(START, "count", END)
    """
    flows(source, {"flow": "a2a = true"})
    await team.here()
    message = {"messageId": "one", "role": "ROLE_USER", "parts": [{"text": "go"}]}
    headers = {"Authorization": f"Bearer {await team.token()}", "A2A-Version": "1.0"}
    async with httpx.AsyncClient(trust_env=False, timeout=30, headers=headers) as http:
        reply = await http.post(f"{team.url}/a2a/flow/message:send", json={"message": message})
    data = reply.json()["task"]["artifacts"][0]["parts"][-1]["data"]
    assert (data["count"], data["scores"]) == (str(2**53 + 1), {"a": str(-(10**30) - 1)})
