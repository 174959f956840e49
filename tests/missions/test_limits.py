import asyncio

import pytest
from support.model_server import call, fail, say, to
from support.team import eventually

TOOLS = '''
@tool
def pay() -> str:
    """Pay."""
    record("pay")
    return "paid"

@tool(effect="read")
def look() -> str:
    """Look."""
    return "nothing"
'''
ALL = 'default_policy = "auto"'
LOOK = ("look", {})
STAFF = '[roles.staff]\nagents = ["*"]\ntools = ["*"]\n[users.bob]\nroles = ["staff"]\n[users.ann]\nroles = ["staff"]\n'


async def never(_):
    await asyncio.Event().wait()


@pytest.mark.every_server
@pytest.mark.parametrize("tokens", [12_000, 200_000])
async def test_a_tree_in_which_every_agent_asks_for_five_children_stays_inside_its_limits(team, tokens):
    levels = "abcde"
    team.configure(dict.fromkeys(levels, 'delegates = { b = "auto", c = "auto", d = "auto", e = "auto" }'))
    for name, below in zip(levels, [*levels[1:], "e"], strict=True):
        team.scripts[name] = [call(*[to(below)] * 5, usage=(300, 100)), say("Done.", usage=(500, 100))]
    await team.pair()
    await team.submit("a", limits={"tasks": 20, "tokens": tokens})
    mission = await team.completed()
    assert 5 < len(mission["tasks"]) <= 20
    assert (len(mission["tasks"]) == 20) == (tokens == 200_000)
    assert mission["usage"]["tokens"] <= tokens
    assert all(task["state"] in ("completed", "failed") for task in mission["tasks"])


@pytest.mark.every_server
async def test_children_on_different_workers_cannot_overspend_and_a_lost_call_stays_charged(team):
    team.configure({"a": 'delegates = { b = "auto" }', "b": ""})
    big = to("b", inputs={"text": "x" * 9000})
    five = call(*[to("b", inputs={"file": "big.txt"})] * 5)
    team.scripts = {"a": [five, say("Done.")], "b": never}
    await team.here(agents=["a"])
    workers = [await team.worker("b"), await team.worker("b")]

    # A child's call reserves about 900 tokens here, and the parent keeps about 3,000 for its own answer.
    file = {"file": {"name": "big.txt", "text": "x" * 2000}}
    await team.submit("a", inputs=file, limits={"tokens": 5000})
    mission = await team.completed()
    assert [task["state"] for task in mission["tasks"][1:]] == ["failed"] * 5
    assert len(team.requests("b")) <= 2
    assert all("budget_exhausted" in result for result in team.results("a"))

    team.scripts["a"] = [call(big, to("b", limits={"tokens": 1})), say("Done.")]
    await team.submit("a", id="n", limits={"tokens": 20_000})
    await eventually(lambda: team.requests("b"))
    team.scripts["b"] = [say("Done.")]
    for worker in workers:
        await worker.kill()
    await team.worker("b")
    mission = await team.completed("n")
    (lost,) = await team.events("model_failed", "n")
    assert lost["charged"] > 3000
    assert mission["usage"]["tokens"] == lost["charged"] + 3 * 15
    returns = {event["child"]: event["tokens"] for event in await team.events("delegation_ended", "n")}
    assert returns == {"t1-1": lost["charged"] + 15, "t1-2": 0}
    assert len(await team.events("delegation_ended", "n")) == 2


@pytest.mark.every_server
async def test_a_cancel_reaches_children_that_run_queue_wait_or_are_being_created(team):
    a = 'delegates = { runs = "auto", asks = "auto", late = "auto" }'
    team.configure({"a": a, "runs": "concurrency = 1", "asks": 'tools = { pay = "propose" }', "late": ""}, TOOLS)
    team.scripts = {
        "a": [call(to("runs"), to("runs"), to("asks"), to("late")), say("Done.")],
        "runs": never,
        "asks": [call(("pay", {}))],
    }
    held = []
    for runtime in await team.pair():
        # The start of the fourth child is held back, as if it were still on its way.
        async def apply(to, command, *more, applied=runtime.handler.apply, **options):
            if to.task == "t1-4" and type(command).__name__ == "Start":
                held.append(release := asyncio.Event())
                await release.wait()
            await applied(to, command, *more, **options)

        runtime.handler.apply = apply
    await team.submit("a")
    (proposal,) = (await team.waiting())["proposals"]
    await eventually(lambda: held and team.requests("runs"))

    await team.request("cancel", id="m")
    await team.until(lambda mission: [task["state"] for task in mission["tasks"]] == ["canceled"] * 5)
    held[0].set()
    assert (await team.request("approve", id="m", proposal=proposal["id"]))["error"]["code"] == "conflict"
    await eventually(lambda: team.model.hangups == 1)
    await asyncio.sleep(0.3)
    assert (team.ledger, team.requests("late"), len(team.requests("runs"))) == ([], [], 1)

    team.scripts["a"] = [call(to("runs")), say("It was canceled.")]
    await team.submit("a", id="n")
    await eventually(lambda: len(team.requests("runs")) == 2)
    await team.request("cancel", id="n", task="t1-1")
    await team.completed("n")
    assert team.results("a") == ["The task given to runs ended as canceled (canceled): canceled by me"]


async def test_a_deadline_ends_the_tree_while_it_waits_and_a_retry_brings_its_proposal_back(team):
    team.configure({"a": 'delegates = { b = "auto" }\ntools = { pay = "propose" }', "b": ""}, TOOLS)
    team.scripts = {"a": [call(to("b"), ("pay", {}), text="So far, so good."), say("Done.")], "b": never}
    await team.pair()
    await team.submit("a", limits={"seconds": 2})
    mission = await team.until(lambda mission: [task["state"] for task in mission["tasks"]] == ["failed", "canceled"])
    assert mission["error"] == {"code": "deadline", "message": "its deadline passed, 2 seconds after its start"}
    assert (await team.request("approve", id="m", proposal="t1.p1"))["error"]["code"] == "conflict"
    await team.request("retry", id="m")
    await team.request("approve", id="m", proposal="t1.p1")
    await team.completed()
    assert (team.ledger, len(team.requests("a"))) == ([["pay"]], 2)


async def test_a_retry_goes_on_from_the_last_good_step(team):
    team.configure({"a": ALL}, TOOLS)
    team.scripts["a"] = [call(("pay", {})), fail(400, "no")]
    await team.pair()
    await team.submit("a")
    assert (await team.ended())["state"] == "failed"
    team.scripts["a"][1] = say("Done.")
    await asyncio.gather(team.request("retry", id="m"), team.request("retry", id="m"))
    await team.completed()
    assert (team.ledger, len(team.requests("a")), len(await team.events("task_retried"))) == ([["pay"]], 3, 1)
    assert "this one is completed" in (await team.request("retry", id="m"))["error"]["message"]


async def test_money_runs_out_with_a_partial_result_and_a_retry_can_add_more(team):
    team.configure({"a": ALL}, TOOLS, model="input_price = 1000\noutput_price = 2000")
    team.scripts["a"] = [call(LOOK, text="Half done.", usage=(300, 100)), say("Done.")]
    await team.here()
    await team.submit("a", limits={"cost": 0.75})
    mission = await team.ended()
    assert mission["error"]["code"] == "budget_exhausted"
    assert "0.25 of the cost limit of 0.75 is left" in mission["error"]["message"]
    assert (mission["usage"]["cost"], mission["result"]["text"]) == (0.5, "Half done.")
    await team.request("retry", id="m", cost=1)
    assert (await team.completed())["usage"]["cost"] == 0.52


async def test_a_cost_limit_without_a_price_stops_before_any_call(team):
    team.configure({"a": ""})
    await team.here()
    await team.submit("a", limits={"cost": 1})
    assert (await team.ended())["error"]["code"] == "no_price"
    assert team.model.requests == []


async def test_a_child_waits_for_a_top_up_from_someone_who_may_give_it(team):
    team.configure({"a": 'delegates = { b = "auto" }', "b": ALL}, TOOLS, f'{STAFF}funds = ["role:staff"]')
    team.scripts = {"a": [call(to("b")), say("Done.")], "b": [call(LOOK, usage=(4990, 10)), say("Done.")]}
    await team.pair()
    await team.submit("a", user="bob", limits={"tokens": 6000, "on_budget": "wait"})
    (question,) = (await team.waiting(user="bob"))["questions"]
    assert (question["task"], question["kind"]) == ("t1-1", "budget")
    own = await team.request("top_up", "bob", id="m", tokens=1000)
    assert own["error"]["message"] == "bob lacks the right 'funds' for the missions of bob"
    await team.request("top_up", "ann", owner="bob", id="m", tokens=2000)
    assert (await team.completed(user="bob"))["usage"]["tokens"] == 5045
    assert (await team.request("top_up", "ann", owner="bob", id="m", tokens=1))["error"]["code"] in (
        "conflict",
        "not_found",
    )


@pytest.mark.every_server
@pytest.mark.parametrize("whose", ["agent a", "user ann"])
async def test_a_daily_budget_holds_across_workers(team, whose):
    limit = "daily_tokens = 1000\n"
    team.configure({"a": limit if whose == "agent a" else ""}, extra=STAFF + (limit if whose == "user ann" else ""))
    gate = asyncio.Event()

    async def wait(_):
        await gate.wait()
        return say("Done.", usage=(100, 50))

    team.scripts["a"] = wait
    await team.pair()
    for n in range(10):
        await team.publish("a", {"id": f"m{n}", "objective": "Go."}, user="ann")

    async def all_asked():
        return len((await team.request("list", "ann", state="failed"))["missions"]) + len(team.model.requests) == 10

    await eventually(all_asked)
    reserved = (await team.events("model_requested", "m0", "ann"))[0]["reserved"]
    assert len(team.model.requests) == 1000 // reserved
    gate.set()
    missions = [await team.ended(f"m{n}", "ann") for n in range(10)]
    refusal = next(mission for mission in missions if mission["error"])
    assert refusal["error"]["code"] == "daily_budget"
    assert refusal["error"]["message"].startswith(f"the {whose} has used ")
    # What was reserved and not used is free again.
    await team.request("retry", "ann", id=refusal["id"])
    await team.completed(refusal["id"], "ann")


@pytest.mark.every_server
async def test_a_user_at_their_limits_is_refused_and_others_are_served(team):
    team.configure({"a": "", "b": 'delegates = { a = "auto" }'}, extra=f"{STAFF}concurrency = 2\nqueue = 3")
    gate, running, most = asyncio.Event(), [], []

    async def reply(request):
        if request["messages"][1]["content"] != "Quick.":
            running.append(1)
            most.append(len(running))
            await gate.wait()
            running.pop()
        return say("Done.")

    team.scripts = {"a": reply, "b": [call(*[to("a")] * 3), say("Done.")]}
    await team.pair()
    for n in range(5):
        assert (await team.submit("a", id=f"m{n}", user="ann"))["error"] is None
        await eventually(lambda n=n: len(running) == min(n + 1, 2))
    refused = await team.submit("a", id="more", user="ann")
    assert refused == {"error": {"code": "busy", "message": "ann has 3 tasks waiting their turn, and their queue is 3"}}
    assert (await team.submit("a", id="m0", user="ann"))["id"] == "m0"
    await team.publish("a", {"id": "more", "objective": "Go."}, user="ann")
    assert (await team.ended("more", "ann"))["error"]["code"] == "busy"
    await team.submit("a", "Quick.", user="bob")
    await team.completed(user="bob")
    gate.set()
    for n in range(5):
        await team.completed(f"m{n}", "ann")
    # A parent that waits for its children takes none of their turns.
    await team.submit("b", user="ann")
    await team.completed(user="ann")
    assert max(most) == 2


async def test_a_rate_holds_across_processes(team):
    team.configure({"a": ""}, extra=f"{STAFF}missions_per_minute = 5")
    await team.pair()
    for n in range(12):
        await team.publish("a", {"id": f"m{n}", "objective": "Go."}, user="ann")
    errors = [(await team.ended(f"m{n}", "ann"))["error"] for n in range(12)]
    message = "ann has started 5 missions in the last minute, and their missions_per_minute is 5"
    assert (errors.count(None), errors.count({"code": "busy", "message": message})) == (5, 7)


@pytest.mark.every_server
async def test_a_turn_outlives_the_worker_that_held_it(team):
    team.configure({"a": ""}, extra=f"{STAFF}concurrency = 1")
    team.scripts["a"] = never
    await team.here(worker=False)
    worker = await team.worker()
    for id in "mn":
        await team.submit("a", id=id, user="ann")
    await eventually(lambda: team.model.requests)
    await worker.kill()
    team.scripts["a"] = [say("Done.")]
    await team.worker()
    for id in "mn":
        await team.completed(id, "ann")
    assert len(team.model.requests) == 3
