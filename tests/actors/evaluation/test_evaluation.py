"""`remit eval` against recorded missions, with a real broker and a model that the test scripts."""

import asyncio
import json
import re

import pytest
from support.model_server import call, fail, say
from support.sdk_agent import SdkAgent

TOOLS = """
@tool(effect="read")
def order(number: int, verbose: bool = False) -> str:
    "Look an order up."
    record("order", number)
    return f"order {number} costs {number * 10}"

@tool(effect="write")
def refund(number: int, amount: int) -> str:
    "Pay money back."
    record("refund", number, amount)
    return f"refunded {amount}"

@tool(effect="read")
def report() -> File:
    "Make a report."
    record("report")
    return File("report.txt", "the report says 42")
"""
SHOP = {"shop": 'tools = { order = "auto", refund = "auto" }'}


async def evaluate(team, *arguments):
    code, output, errors = await team.remit("eval", *arguments, "--json")
    assert output, errors
    return code, json.loads(output)


def last(request):
    return request["messages"][-1]["content"]


def without_ids(messages):
    return re.sub(r"call_\d+", "", str(messages))


def shop(request):
    """Refunds an order in full, unless it is told to be strict and the order is dear."""
    messages = request["messages"]
    number, step = int(messages[1]["content"].split()[-1]), sum(each["role"] == "assistant" for each in messages)
    if step == 0:
        return call(("order", {"number": number}))
    if step == 1 and "strict" in messages[0]["content"] and number > 47:
        return say("No refund.")
    return call(("refund", {"number": number, "amount": number * 10})) if step == 1 else say(f"Done: {last(request)}")


async def record_refunds(team, count, **more):
    team.configure(SHOP, TOOLS, **more)
    team.scripts["shop"] = shop
    await team.here()
    for number in range(1, count + 1):
        await team.submit("shop", f"Refund order {number}", id=f"m{number}")
    for number in range(1, count + 1):
        await team.completed(f"m{number}")


async def test_fifty_missions_show_a_planted_regression_and_no_tool_runs(team):
    await record_refunds(team, 50)
    ledger, length = team.ledger, await team._runtime.deployment.journal.length()
    team.config.write_text(team.config.read_text().replace('"shop"', '"shop strict"'))

    code, report = await evaluate(team, "--last", 50)

    assert code == 3
    assert {case["id"] for case in report["cases"][:3]} == {"m48", "m49", "m50"}
    assert [case["verdict"] for case in report["cases"]] == ["worse"] * 3 + ["same"] * 47
    assert report["cases"][0]["reasons"] == ["same_writes: no longer calls refund"]
    assert all(case["after"]["text"] == case["before"]["text"] for case in report["cases"][3:])
    assert (report["before"]["steps"], report["after"]["steps"]) == (150, 147)
    assert report["spent"]["tokens"] == report["after"]["tokens"] == 147 * 15
    assert len(ledger) == 100 and team.ledger == ledger
    assert await team._runtime.deployment.journal.length() == length


async def test_delegation_conversation_files_approvals_and_questions_go_as_recorded(team):
    team.configure(
        {
            "boss": 'delegates = { clerk = "auto" }\ntools = { report = "auto" }',
            "clerk": 'tools = { refund = "propose" }',
        },
        TOOLS,
    )

    def boss(request):
        asked = [each["content"] for each in request["messages"] if each["role"] == "user"]
        if "Finish" not in str(asked[-1]):
            return say("Noted.")
        if request["messages"][-1]["role"] == "user":
            handed = ("delegate", {"agent": "clerk", "objective": "Refund."})
            return call(handed, ("report", {}), ("ask", {"question": "Sure?"}), ("read_file", {"name": "a.txt"}))
        return say("Finished.")

    refunds = call(("refund", {"number": 1, "amount": 99}), ("refund", {"number": 2, "amount": 5}))
    team.scripts = {"boss": boss, "clerk": [refunds, lambda request: say(str(request["messages"][-2:]))]}
    await team.here()
    for turn in range(5):
        inputs = {"a": {"file": {"name": "a.txt", "text": "first file"}}} if turn == 0 else None
        await team.submit("boss", f"Remember secret-{turn}.", id=f"t{turn}", conversation="c", inputs=inputs)
        await team.completed(f"t{turn}")
    await team.submit("boss", "Finish.", conversation="c", inputs={"b": {"file": {"name": "b.txt", "text": "second"}}})
    mission = await team.until(lambda mission: len(mission["proposals"]) == 2 and mission["questions"])
    first, second = (each["id"] for each in mission["proposals"])
    await team.request("approve", id="m", proposal=first, arguments={"number": 1, "amount": 10})
    await team.request("reject", id="m", proposal=second, feedback="Not that one.")
    await team.request("answer", id="m", question=mission["questions"][0]["id"], text="Quite sure.")
    await team.completed()
    ledger, prompt = team.ledger, team.requests("boss")[-1]["messages"]
    assert all(text in str(prompt) for text in ("secret-0", "first file", "second", "Quite sure", "Not that one"))
    asked = len(team.requests("boss"))

    code, report = await evaluate(team, "m", "--strict")

    assert (code, report["cases"][0]["verdict"]) == (0, "same"), report
    assert len(team.requests("boss")) == asked + 2
    assert without_ids(team.requests("boss")[-1]["messages"]) == without_ids(prompt)
    assert team.ledger == ledger

    assert "error" not in await team.request("erase", id="t1")
    code, report = await evaluate(team, "--last", 1)
    assert (code, report["cases"][0]["id"]) == (0, "m")
    assert "secret-2" in (sent := str(team.requests("boss")[-1])) and "secret-1" not in sent


async def test_a_call_without_a_record_is_reported_and_does_not_run(team):
    await record_refunds(team, 1)
    ledger = team.ledger
    same, other = ("order", {"number": "1", "verbose": False}), ("refund", {"number": 1, "amount": 7})
    team.scripts["shop"] = [call(same, same), call(other), lambda request: say(last(request))]

    (_, exact), (code, loose) = await asyncio.gather(evaluate(team, "m1"), evaluate(team, "m1", "--loose", "--strict"))

    assert exact["cases"][0]["unrecorded"] == [
        {"agent": "shop", "tool": "refund", "arguments": other[1], "answered": False}
    ]
    assert exact["cases"][0]["reasons"] == ["same_writes: calls refund with other arguments"]
    assert "did not run" in exact["cases"][0]["after"]["text"]
    assert (code, loose["cases"][0]["after"]["text"]) == (3, "refunded 10")
    assert team.ledger == ledger


async def test_the_budget_holds_across_parallel_cases(team):
    team.configure({"shop": ""})
    team.scripts["shop"] = [say("Done.", usage=(150, 50))]
    (team.folder / "cases.csv").write_text("objective\n" + "Go.\n" * 30)

    code, report = await evaluate(team, "--cases", "cases.csv", "--tokens", 3000, "--parallel", 8)

    assert code == 1
    assert 2400 <= len(team.model.requests) * 200 == report["spent"]["tokens"] <= 3000
    assert report["counts"]["passed"] == len(team.model.requests) == 30 - report["counts"]["skipped"]


async def test_a_file_of_cases_runs_before_and_after_with_checks_and_a_judge(team):
    team.configure(SHOP, TOOLS)
    team.scripts["shop"] = shop
    team.scripts["Judge"] = lambda request: say(json.dumps({"reason": "Hm.", "score": int("Done" in last(request))}))
    tools = "  tools: {order: It is dear., refund: Paid.}\n"
    (team.folder / "c.yaml").write_text(f"- objective: Refund 1\n{tools}- objective: Refund 49\n{tools}")
    (team.folder / "checks.py").write_text("def check_paid(trial):\n    assert 'Paid' in trial.text, 'not paid'\n")

    code, output, _ = await team.remit(
        "eval", "--cases", "c.yaml", "--instructions", "shop strict", "--check", "checks.py", "--judge", "Helps."
    )

    assert code == 3
    assert output.splitlines()[1].split()[:5] == ["2", "worse", "1.00", "→", "0.33"]
    assert "check_paid: not paid" in output and "judge (Helps.): Hm." in output
    assert "1 worse, 1 same. Spent 225 tokens." in output
    assert team.ledger == []


@pytest.mark.long
async def test_only_missions_that_the_caller_may_read_and_that_are_not_erased(team):
    users = '[users.me]\nagents = ["*"]\ntools = ["*"]\n[users.eve]\nagents = ["*"]\n[users.ann]\naudits = ["me"]\n'
    await record_refunds(team, 2, extra=users)
    await team.request("erase", id="m2")
    asked = len(team.model.requests)
    for arguments in (
        ("m1", "--user", "eve", "--owner", "me"),
        ("--last", 5, "--user", "eve", "--owner", "me"),
        ["m2"],
    ):
        code, report = await evaluate(team, *arguments)
        assert (code, [*report]) == (1, ["error"])
    assert len(team.model.requests) == asked

    code, report = await evaluate(team, "--last", 5, "--user", "ann", "--owner", "me")
    assert (code, [case["id"] for case in report["cases"]]) == (0, ["m1"])


@pytest.mark.long
async def test_a_provider_that_fails_is_no_regression(team):
    await record_refunds(team, 1, outage=3600)
    team.scripts["shop"] = lambda _: fail(503)
    code, report = await evaluate(team, "m1")
    assert (code, report["cases"][0]["verdict"]) == (1, "error")


@pytest.mark.long
async def test_a_function_node_answers_only_for_the_state_that_it_had(team):
    flow = """
    from dataclasses import dataclass
    from remit import END, START, Replace, Workflow

    @dataclass
    class State:
        objective: Replace[str]
        draft: Replace[str] = ""
        sent: Replace[str] = ""

    def send(state):
        record("send")
        return {"sent": state.draft}

    flow = Workflow(State, result="sent")
    flow.model("write", lambda state: state.objective, into="draft")
    flow.node(effect="write")(send)
    flow.edge(START, "write")
    flow.edge("write", "send")
    flow.edge("send", END)
    """
    team.configure({"flow": 'workflow = "tools.py:flow"'}, flow)
    await team.here()
    await team.submit("flow")
    await team.completed()
    assert (await evaluate(team, "m", "--strict"))[0] == 0
    team.scripts["flow"] = [say("Something else.")]
    code, report = await evaluate(team, "m")
    assert (code, report["cases"][0]["unrecorded"][0]["tool"]) == (3, "node:send")
    assert team.ledger == [["send"]]


@pytest.mark.long
async def test_an_erased_record_reaches_no_model_and_no_record_is_written(team):
    team.configure({"keeper": 'modules = ["notes"]'})
    reads = call(("notes_list", {}))
    team.scripts["keeper"] = [reads, say("Read.")]
    await team.here()
    code, output, errors = await team.remit("records", "create", "notes", "title=hush-hush", "--json")
    assert code == 0, errors
    await team.submit("keeper")
    await team.completed()
    assert "hush-hush" in str(team.model.requests[-1])
    assert (await team.remit("erase", json.loads(output)["record"], "--yes"))[0] == 0
    team.scripts["keeper"] = [reads, call(("notes_create", {"title": "planted"})), say("Read.")]
    asked = len(team.model.requests)

    code, report = await evaluate(team, "m")

    assert (code, report["cases"][0]["reasons"]) == (3, ["same_writes: also calls notes_create"])
    assert "hush-hush" not in str(team.model.requests[asked:]) + str(report)
    assert "planted" not in (await team.remit("records", "list", "notes"))[1]


@pytest.mark.long
async def test_a_remote_agent_gets_neither_a_message_nor_a_cancel(team):
    async with SdkAgent() as partner:
        agents = {"partner": f'remote = {{ card = "{partner.url}/plain" }}'}
        team.configure(agents)
        await team.here()
        for id in "abc":
            await team.submit("partner", f"ask {id}", id)
            asked = (await team.waiting(id))["questions"][0]
            await team.request("answer", id=id, question=asked["id"], text="2026")
            await team.completed(id)
        requests = len(partner.requests)

        assert (await evaluate(team, "a", "--strict"))[0] == 0
        team.configure(agents, extra="[limits]\nsteps = 1")  # It now ends while the recorded remote task is open.
        code, report = await evaluate(team, "--last", 3, "--parallel", 1)

        assert (code, report["counts"]["worse"]) == (3, 3)
        assert len(partner.requests) == requests
