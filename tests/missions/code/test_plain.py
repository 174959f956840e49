import asyncio

from support.answers import answer_open
from support.code_agent import RefundAgent, install
from support.model_server import call, say, to
from support.team import eventually


class TestRefundAgent(RefundAgent):
    file = "plain.py"


SOURCE = """
from ledger import HERE, record

def wire():
    record("wire")

async def agent(run):
    if run.objective == "denied":
        return (await run.call("other", function=wire)).outcome
    if run.objective == "lost":
        held = run.track({})
        await run.call("wire", function=lambda: held.update(lock=object()))
    if run.objective == "raises":
        raise KeyError("gone")
    if run.objective == "delegates":
        return (await run.call("delegate", {"agent": "helper", "objective": "Help.", "context": ""})).text
    reply = await run.model([*run.history, run.opening, (HERE / "words").read_text()])
    return f"{reply.text} {await run.ask('Which?', ['red', 'blue'])}"
"""
TABLE = 'code = "agent_code.py:agent"\ntools = { wire = "auto" }\ndelegates = { helper = "auto" }\n'


async def test_denials_refusals_errors_and_delegation(team):
    install(team, SOURCE, TABLE, {"helper": "", "boss": 'delegates = { support = "auto" }'})
    team.scripts["boss"] = [call(to("support", objective="delegates")), say("Fine.")]
    await team.here()
    for id in ("denied", "lost", "raises"):
        await team.submit("support", id, id=id)
    assert (await team.completed("denied"))["result"]["text"] == "denied" and not team.ledger
    error = (await team.ended("lost"))["error"]
    assert error["code"] == "ungoverned" and "wire changed dict.lock" in error["message"]
    error = (await team.ended("raises"))["error"]
    assert error["code"] == "code_failed" and "KeyError: 'gone' (agent_code.py, line" in error["message"]
    await team.submit("boss")
    await team.completed()
    assert team.results("boss") == ["Done."]


async def test_a_departure_is_shown_and_a_retry_goes_on_with_guardrails_and_in_the_worker(team):
    guard = """
        from remit import Verdict, guardrail

        @guardrail("before_model")
        def hide(check):
            return Verdict("redact", "a secret", "hidden") if "secret" in check.text else None
    """
    install(team, SOURCE, TABLE + 'guardrails = ["hide"]', {"helper": ""}, tools=guard)
    team.config.write_text(team.config.read_text().replace("[worker]", "[worker]\ntool_processes = 0"))
    (words := team.folder / "words").write_text("a secret")
    await team.here()
    await team.submit("support")
    await team.waiting()
    assert "secret" not in str(team.model.requests)
    words.write_text("other words")
    await answer_open(team, "Blue")
    error = (await team.ended())["error"]
    assert error["code"] == "departed" and "step 1" in error["message"] and "other words" in error["message"]
    words.write_text("a secret")
    await team.request("retry", id="m")
    mission = await team.until(lambda mission: mission["state"] == "completed")
    assert (mission["result"]["text"], len(team.model.requests)) == ("Done. blue", 1)
    assert "runs its own code" in (await team.request("fork", id="m", at=1, new_id="f"))["error"]["message"]


async def test_a_lost_tool_process_files_erasure_and_cancel(team):
    source = """
import os
from ledger import HERE, record
from remit import File

async def agent(run):
    def copy():
        if not (HERE / "crashed").exists():
            (HERE / "crashed").touch()
            os._exit(1)
        return File("copy.txt", run.context.files["a.txt"].content)

    try:
        reply = await run.model([*run.history, run.opening])
        await (run.call("copy", function=copy) if run.objective == "First." else run.ask("Go on?"))
    finally:
        record("left", run.objective)
    return reply.text
"""
    install(team, source, 'code = "agent_code.py:agent"\ntools = { copy = "auto" }\neffects = { copy = "read" }')
    team.scripts["support"] = [say("Swordfish."), say("Two."), say("Three.")]
    await team.here()
    await team.submit("support", "First.", conversation="c", inputs={"a": {"file": {"name": "a.txt", "text": "Hake"}}})
    assert [each["name"] for each in (await team.completed())["result"]["artifacts"]] == ["copy.txt"]
    assert len(team.model.requests) == 1 and "Hake" in str(team.model.requests)

    await team.submit("support", "Second.", id="two", conversation="c")
    await team.waiting("two")
    await eventually(lambda: ["left", "Second."] in team.ledger)  # A task that waits keeps nothing running.
    assert b"Swordfish" in await team.document("step", id="two", step=1)
    assert (await team.request("erase", id="m"))["done"]
    assert b"Swordfish" not in await team.document("step", id="two", step=1)
    assert "Swordfish" not in str(await team.events(id="two"))
    await answer_open(team, "Yes.", "two")
    assert (await team.completed("two"))["result"]["text"] == "Two."

    team.scripts["support"] = lambda _: asyncio.Event().wait()
    await team.submit("support", "Third.", id="three")
    await eventually(lambda: len(team.model.requests) == 3)
    await team.request("cancel", id="three")
    await eventually(lambda: ["left", "Third."] in team.ledger)


async def test_check_lists_its_own_tools(team):
    install(team, SOURCE, TABLE, {"helper": ""})
    _, output, _ = await team.remit("check", "--json")
    assert "its own tools: wire (auto, write, seen only in a run)" in output
