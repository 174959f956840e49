import asyncio

import pytest
from support.answers import answer_open
from support.model_server import call, fail, say
from support.team import eventually

TOOLS = '''
@tool
def note(text: str) -> str:
    """Write a note."""
    record("note", text)
    return f"noted {text}"

@tool
def pay(invoice: str, amount: int = 1) -> str:
    """Pay an invoice."""
    record("pay", invoice, amount)
    return f"paid {invoice}"

@tool
def wipe() -> None:
    """Wipe everything."""
    record("wipe")

@tool(effect="read")
def broken() -> str:
    """Always fails."""
    raise ValueError("no such ledger")

@tool(effect="read")
def slow(size: int) -> str:
    """Waits for the gate."""
    record("slow")
    block_until("gate")
    return "x" * size
'''
CLERK = 'tools = { note = "auto", pay = "propose", wipe = "deny", broken = "auto", slow = "auto" }'


def delegate(agent):
    return call(("delegate", {"agent": agent, "objective": "Pay A-1.", "context": "It is due."}))


@pytest.mark.every_server
async def test_proposals_of_one_step_are_answered_separately_across_a_restart(team):
    team.configure({"clerk": CLERK}, TOOLS)
    step = call(("note", {"text": "hello"}), ("pay", {"invoice": "A"}), ("pay", {"invoice": "B"}), text="Both are due.")
    team.scripts["clerk"] = [step, say("Paid.")]
    await team.here(worker=False)
    worker = await team.worker()
    await team.submit("clerk")
    first, second = (await team.waiting())["proposals"]
    assert (first["arguments"], first["rationale"]) == ({"invoice": "A"}, "Both are due.")

    await team.request("approve", id="m", proposal=second["id"])
    await eventually(lambda: _count(team, "call_finished", 2))
    await worker.kill()
    await team.worker()
    await team.request("approve", id="m", proposal=first["id"])

    assert (await team.completed())["result"]["text"] == "Paid."
    assert sorted(team.ledger) == [["note", "hello"], ["pay", "A", 1], ["pay", "B", 1]]
    assert len(team.model.requests) == 2
    assert team.results("clerk") == ["noted hello", "paid A", "paid B"]


async def _count(team, type, wanted):
    return len(await team.events(type)) == wanted


@pytest.mark.every_server
async def test_a_proposal_from_two_hops_down_reaches_the_user_and_outlives_every_worker(team):
    team.configure({"a": 'delegates = { b = "auto" }', "b": 'delegates = { c = "auto" }', "c": CLERK}, TOOLS)
    team.scripts = {
        "a": [delegate("b"), say("All done.")],
        "b": [delegate("c"), say("c paid it.")],
        "c": [call(("pay", {"invoice": "A-1"})), say("I paid it.")],
    }
    states = await team.follow("state")
    await team.here(worker=False)
    workers = [await team.worker("a", "c"), await team.worker("b")]
    await team.submit("a")
    mission = await team.waiting()
    (proposal,) = mission["proposals"]
    assert (proposal["task"], proposal["chain"]) == ("t1-1-1", ["a", "b", "c"])
    assert [(task["agent"], task["hop"]) for task in mission["tasks"]] == [("a", 0), ("b", 1), ("c", 2)]

    await eventually(lambda: len(states) == 3)
    for worker in workers:
        await worker.kill()
    await team.worker()
    await team.request("approve", id="m", proposal=proposal["id"])

    assert (await team.completed())["result"]["text"] == "All done."
    assert team.ledger == [["pay", "A-1", 1]]
    assert (team.results("b"), team.results("a")) == (["I paid it."], ["c paid it."])
    await eventually(lambda: len(states) == 5)
    assert [live["state"] for live in states] == ["submitted", "working", "input_required", "working", "completed"]


@pytest.mark.every_server
async def test_every_call_gets_one_result_whatever_becomes_of_it(team):
    team.configure({"clerk": f"{CLERK}\nproposal_seconds = 3"}, TOOLS, model="context_window = 3000")
    steps = iter(
        [
            call(
                ("pay", {"invoice": "rejected"}),
                ("pay", {"invoice": "expires"}),
                ("wipe", {}),
                ("broken", {}),
                ("slow", {"size": 3000}),
                ("nte", {}),
                ("note", '{"text": '),
                ("note", {"txt": "a"}),
            ),
            call(("slow", {"size": 3000}), ("note", {"text": "a"})),
            call(("slow", {"size": 9000}), ("slow", {"size": 10})),
            fail(400, "This model's maximum context length is 2000 tokens. However, you requested 2900 tokens."),
            say("Enough."),
        ]
    )
    team.scripts["clerk"] = lambda request: next(steps)
    await team.here(worker=False)
    worker = await team.worker()
    await team.submit("clerk")
    await team.waiting()
    await team.request("reject", id="m", proposal="t1.p1", feedback="Not that one.")
    await eventually(lambda: team.ledger)
    await worker.kill()
    team.open_gate("gate")
    await team.worker()

    mission = await team.completed()
    assert [proposal["state"] for proposal in mission["proposals"]] == ["rejected", "expired"]
    assert team.model.refused == []
    results = [message["content"] for message in team.model.requests[1]["messages"] if message["role"] == "tool"]
    wanted = [
        "Not that one.",
        "in time",
        "may not use wipe",
        "no such ledger",
        "xxx",
        "'note'",
        "not valid JSON",
        "txt",
    ]
    assert all(part in result for part, result in zip(wanted, results, strict=True)), results
    assert len(await team.events("history_shortened")) >= 2
    assert "left out" in team.model.requests[-1]["messages"][1]["content"]
    assert "Cut to its first" in team.results("clerk")[0]
    assert [entry for entry in team.ledger if entry != ["slow"]] == [["note", "a"]]


async def test_a_question_waits_for_its_answer(team):
    team.configure({"clerk": ""})
    team.scripts["clerk"] = [call(("ask", {"question": "Which year?"})), say("Fine.")]
    await team.here()
    await team.submit("clerk")
    assert [question["text"] for question in (await team.waiting())["questions"]] == ["Which year?"]
    await answer_open(team, "2026\r\n")
    await team.completed()
    assert team.results("clerk") == ["2026"]
    late = await team.request("answer", id="m", question="t1.q1", text="2025")
    assert late["error"]["code"] == "conflict"


async def test_opposite_decisions_at_once_have_one_winner(team):
    team.configure({"clerk": CLERK}, TOOLS)
    team.scripts["clerk"] = [call(("pay", {"invoice": "A"})), say("Over.")]
    await team.here()
    await team.submit("clerk")
    await team.waiting()
    approved, rejected = await asyncio.gather(
        *(team.request(verb, id="m", proposal="t1.p1") for verb in ("approve", "reject"))
    )
    assert ("id" in approved) != ("id" in rejected)
    await team.completed()
    assert team.ledger == ([["pay", "A", 1]] if "id" in approved else [])


async def test_a_delegation_can_need_approval(team):
    team.configure({"a": 'delegates = { b = "propose" }', "b": ""})
    team.scripts["a"] = [delegate("b"), say("Over.")]
    await team.here()
    await team.submit("a")
    mission = await team.waiting()
    assert (mission["proposals"][0]["tool"], len(mission["tasks"])) == ("delegate", 1)
    await team.request("approve", id="m", proposal="t1.p1")
    assert len((await team.completed())["tasks"]) == 2
