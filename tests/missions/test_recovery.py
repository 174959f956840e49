import asyncio
import signal

import pytest
from support.answers import answer_open
from support.model_server import call, fail, say
from support.team import eventually

from remit.actors.composition import build_mission_service
from remit.events.ids import TaskId

pytestmark = pytest.mark.every_server

TOOLS = '''
@tool(effect="idempotent")
def upsert(context: ToolContext) -> str:
    """Set a value."""
    record("upsert", context.idempotency_key)
    block_until("gate")
    return "set"

@tool
def send(context: ToolContext) -> str:
    """Send a mail."""
    record("send", context.idempotency_key)
    block_until("gate")
    return "sent"

@tool(timeout_seconds=0.2)
def hurried() -> str:
    """Send a mail, in a hurry."""
    record("hurried")
    block_until("gate")
    return "sent after all"

@tool(effect="read", timeout_seconds=0.2)
async def stuck() -> str:
    """Never answers."""
    await asyncio.sleep(100)

@tool
def crunch(seconds: float) -> str:
    """Blocks."""
    record("crunch")
    time.sleep(seconds)
    return "crunched"

@tool
def note() -> str:
    """Returns at once."""
    record("note")
    return "noted"
'''
CLERK = "tools = { upsert = 'auto', send = 'auto', hurried = 'auto', stuck = 'auto', crunch = 'auto', note = 'auto' }"


def first_stalls(reply):
    """The first request never gets its reply."""
    asked = []

    async def respond(request):
        asked.append(request)
        await asyncio.sleep(100 if len(asked) == 1 else 0)
        return reply

    return respond


async def test_a_mission_published_while_no_worker_is_up_completes_once_one_starts(team):
    team.configure({"clerk": ""})
    await (await team.worker()).stop()
    await team.publish("clerk", "Which invoices are overdue?")
    await team.worker()
    await team.here(worker=False)
    (mission,) = await eventually(lambda: _listed(team))
    assert (await team.completed(mission["id"]))["objective"] == "Which invoices are overdue?"


async def _listed(team):
    return (await team.request("list"))["missions"]


async def test_only_the_model_call_that_a_killed_worker_was_in_is_repeated(team):
    team.configure({"clerk": CLERK}, TOOLS)
    team.scripts["clerk"] = [call(("note", {})), first_stalls(call(("note", {}))), say("Done.")]
    await team.here(worker=False)
    worker = await team.worker()
    await team.submit("clerk")
    await eventually(lambda: len(team.model.requests) == 2)
    await worker.kill()
    await team.worker()

    mission = await team.completed()
    assert [len(request["messages"]) for request in team.model.requests] == [2, 4, 4, 6]
    assert team.model.requests[1] == team.model.requests[2]
    assert team.ledger == [["note"], ["note"]]
    (lost,) = await team.events("model_failed")
    assert mission["usage"]["tokens"] == 3 * 15 + lost["charged"] > 145


@pytest.mark.parametrize(
    ("answer", "sends", "seen"),
    [
        ("Done.", 1, "it took effect"),
        ("not_done: it bounced", 1, "did not take effect. it bounced"),
        ("Run again", 2, "sent"),
    ],
)
async def test_after_a_crash_an_idempotent_call_is_retried_and_a_write_waits(team, answer, sends, seen):
    team.configure({"clerk": CLERK}, TOOLS)
    team.scripts["clerk"] = [call(("upsert", {}), ("send", {})), say("Done.")]
    await team.here(worker=False)
    worker = await team.worker()
    await team.submit("clerk")
    await eventually(lambda: len(team.ledger) == 2)
    await worker.kill()
    team.open_gate("gate")
    await team.worker()

    (question,) = (await team.waiting())["questions"]
    assert question["kind"] == "outcome_unknown"
    await eventually(lambda: team.events("call_finished"))
    assert [name for name, _ in team.ledger].count("send") == 1
    assert (await answer_open(team, "done? no idea"))["error"]["code"] == "bad_request"
    await answer_open(team, answer)

    await team.completed()
    keys = {tool: [key for name, key in team.ledger if name == tool] for tool in ("upsert", "send")}
    assert (len(keys["upsert"]), len(keys["send"])) == (2, sends)
    assert len(set(keys["upsert"])) == len(set(keys["send"])) == 1
    assert keys["upsert"][0] != keys["send"][0]
    assert seen in team.results("clerk")[1]


async def test_work_that_outlasts_many_leases_runs_once(team):
    async def slowly(request):
        await asyncio.sleep(5)
        return call(("note", {}))

    team.configure({"thinker": CLERK, "cruncher": f"{CLERK}\nconcurrency = 1"}, TOOLS)
    team.scripts = {"thinker": [slowly, say("Done.")]}
    team.scripts["cruncher"] = [
        lambda r: call(("crunch", {"seconds": float(r["messages"][1]["content"])})),
        say("Done."),
    ]
    await team.here(worker=False)
    await team.worker()
    await team.worker()
    for id, agent, seconds in (("a", "thinker", "5"), ("b", "cruncher", "5"), ("c", "cruncher", "0")):
        await team.submit(agent, seconds, id)
    for id in "abc":
        await team.completed(id)
        assert len(await team.events("task_claimed", id)) == 1
    assert sorted(team.ledger) == [["crunch"], ["crunch"], ["note"]]
    assert len(team.model.requests) == 6


async def test_a_write_past_its_time_limit_asks_a_person_and_its_late_result_counts(team):
    team.configure({"clerk": CLERK}, TOOLS)
    team.scripts["clerk"] = [call(("hurried", {}), ("stuck", {})), say("Done.")]
    await team.here()
    await team.submit("clerk")
    assert "time limit" in (await team.waiting())["questions"][0]["text"]
    await eventually(lambda: team.events("task_released"))
    team.open_gate("gate")
    await team.completed()
    assert team.results("clerk") == ["sent after all", "stuck gave no result within 0.2 seconds"]
    assert team.ledger == [["hurried"]]


async def test_a_write_that_ends_after_a_cancel_is_still_recorded(team):
    team.configure({"clerk": CLERK}, TOOLS)
    team.scripts["clerk"] = [call(("send", {}))]
    await team.here()
    await team.submit("clerk")
    await eventually(lambda: team.ledger)
    assert (await team.request("cancel", id="m"))["state"] == "canceled"
    team.open_gate("gate")
    (late,) = await eventually(lambda: team.events("result_arrived_late"))
    assert late["content"]["text"] == "sent"


async def test_a_stopping_worker_finishes_its_calls_and_hands_the_rest_back(team):
    team.configure({"clerk": CLERK, "thinker": ""}, TOOLS, lease=60, stop=2)
    team.scripts = {"clerk": [call(("send", {})), say("Done.")], "thinker": first_stalls(say("Done."))}
    await team.here(worker=False)
    old = await team.worker()
    await team.submit("clerk", id="a")
    await team.submit("thinker", id="b")
    await eventually(lambda: team.ledger and team.requests("thinker"))
    await team.worker()
    old.signal(signal.SIGTERM)
    await eventually(lambda: "stopping" in old.output)
    team.open_gate("gate")
    await team.submit("thinker", id="c")

    for id in "abc":
        await team.completed(id)
        assert len(await team.events("task_ended", id)) == 1
    assert await old.process.wait() == 0
    assert len(team.ledger) == 1
    assert (len(team.requests("clerk")), len(team.requests("thinker"))) == (2, 3)
    workers = {id: [claim["worker"] for claim in await team.events("task_claimed", id)] for id in "abc"}
    assert workers["a"] == workers["b"] == [workers["a"][0], *workers["c"]]


async def test_a_frozen_worker_that_was_replaced_starts_nothing_and_acknowledges_nothing(team):
    thawed, asked = asyncio.Event(), []

    async def respond(request):
        asked.append(request)
        await (thawed.wait() if len(asked) == 1 else asyncio.sleep(100 if len(asked) == 2 else 0))
        return call(("note", {}))

    team.configure({"clerk": CLERK}, TOOLS)
    team.scripts["clerk"] = [respond, say("Done.")]
    await team.here(worker=False)
    frozen = await team.worker()
    await team.submit("clerk")
    await eventually(lambda: asked)
    frozen.signal(signal.SIGSTOP)
    second = await team.worker()
    await eventually(lambda: len(asked) == 2)
    thawed.set()
    frozen.signal(signal.SIGCONT)
    await eventually(lambda: "taken this task over" in frozen.output)
    assert team.ledger == []
    assert await team.events("model_replied") == []

    await second.kill()
    await team.completed()
    assert team.ledger == [["note"]]


@pytest.mark.parametrize("setting", ["retries = 1", 'retries = 0\nfallbacks = ["spare"]'], ids=["retry", "fallback"])
async def test_a_frozen_worker_does_not_try_again_a_model_call_that_another_has_recorded(team, setting):
    thawed = asyncio.Event()

    async def respond(request):
        if len(team.model.requests) > 1:
            return say("Done.")
        await thawed.wait()
        return fail(503)

    spare = f'[models.spare]\nprovider = "openai"\nbase_url = "{team.model.base_url}"\nmodel = "stub"\n'
    config = team.configure({"clerk": ""}, extra=spare)
    config.write_text(config.read_text().replace("retries = 0", setting))
    team.scripts["clerk"] = [respond]
    await team.here(worker=False)
    frozen = await team.worker()
    await team.submit("clerk")
    await eventually(lambda: team.model.requests)
    frozen.signal(signal.SIGSTOP)
    await team.worker()
    await team.completed()
    thawed.set()
    frozen.signal(signal.SIGCONT)
    await eventually(lambda: "taken this task over" in frozen.output)
    assert len(team.model.requests) == 2


async def test_a_takeover_survives_a_restart_of_the_broker(team):
    team.configure({"clerk": CLERK}, TOOLS)
    team.scripts["clerk"] = [call(("note", {})), first_stalls(say("Done."))]
    await team.here(worker=False)
    first = await team.worker()
    await team.submit("clerk")
    await eventually(lambda: len(team.model.requests) == 2)
    await team.worker()
    await first.kill()
    team.server.kill()
    await asyncio.to_thread(team.server.start)

    await eventually(lambda: len(team.model.requests) == 3)
    await eventually(team.is_served)
    await team.completed()
    assert [len(request["messages"]) for request in team.model.requests] == [2, 4, 4]
    assert team.ledger == [["note"]]


async def test_a_changed_definition_is_recorded_and_each_step_shows_its_own_prompt(team):
    team.configure({"clerk": "tools = { note = 'propose' }"}, TOOLS)
    team.scripts["clerk"] = [call(("note", {})), say("Done.")]
    runtime = await team.here(worker=False)
    worker = await team.worker()
    await team.submit("clerk")
    await team.waiting()
    await worker.stop()
    team.configure({"clerk": "tools = { note = 'deny', send = 'auto' }"})
    await team.worker()
    await team.request("approve", id="m", proposal="t1.p1")

    await team.completed()
    assert team.ledger == []
    assert "may not use note" in team.results("clerk")[0]
    assert len(await team.events("agent_changed")) == 1
    for number, sent in enumerate(team.model.requests, 1):
        prompt = (await build_mission_service(runtime).step(TaskId("me", "m"), number))["prompt"]
        assert [tool["name"] for tool in prompt["tools"]] == [tool["function"]["name"] for tool in sent["tools"]]
        texts = [prompt["system"], *(message["text"] for message in prompt["messages"])]
        assert texts == [message["content"] or "" for message in sent["messages"]]
