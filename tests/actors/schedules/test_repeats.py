import asyncio

from msgspec.structs import replace
from support.model_server import call, say
from support.team import eventually

from remit.actors.schedules.repository import ScheduleRepository


async def test_a_request_with_a_key_has_its_effect_once(team):
    team.configure({"a": ""})
    repository = ScheduleRepository((await team.here()).deployment)
    await team.here(worker=False)
    team.scripts["a"] = [say("Done.")]

    def add(id, key, objective="Go.", **trigger):
        return team.request("schedule_add", id=id, agent="a", objective=objective, key=key, **trigger)

    hooks = await asyncio.gather(*(add("hook", "k1", webhook=True) for _ in range(6)))
    assert len({each["secret"] for each in hooks}) == 1
    clashes = await asyncio.gather(*(add("race", "k2", f"Do {n}.", webhook=True) for n in range(4)))
    assert sorted(each.get("error", {}).get("code", "") for each in clashes) == ["", *["conflict"] * 3]
    for other in (add("hook", "k1", "Stop.", webhook=True), add("other", "k1", webhook=True)):
        assert "'k1' was used for another request" in (await other)["error"]["message"]

    first = await add("soon", "k3", at="in 1 second")
    await eventually(lambda: team.requests("a"))
    assert (await add("soon", "k3", at="in 1 second"))["trigger"] == first["trigger"]
    await team.request("schedule_remove", id="soon")
    assert "was removed" in (await add("soon", "k3", at="in 1 second"))["error"]["message"]
    assert [each["schedule"] for each in (await team.request("schedule_list"))["schedules"]] == ["hook", "race"]

    runs = await asyncio.gather(*(team.request("schedule_run", id="hook", key="r") for _ in range(4)))
    (mission,) = {each["mission"] for each in runs}

    async def is_over():
        return [each["outcome"] for each in (await team.request("schedule_get", id="hook"))["history"]] == ["completed"]

    async def forget(schedule):
        return replace(schedule.state, history=())

    await eventually(is_over)
    await repository.change("me", "hook", forget)
    again = await team.request("schedule_run", id="hook", key="r")
    assert (again["mission"], again["history"]) == (mission, [])


async def test_a_blank_objective_is_refused_with_its_cause(team):
    team.configure({"a": 'delegates = { b = "auto" }', "b": ""})
    await team.here()
    for blank in ("  ", "\u00a0\n", "\u200b"):
        for trigger in ({"daily": "9am"}, {"subject": "mail"}):
            refused = await team.request("schedule_add", id="s", agent="a", objective=blank, **trigger)
            assert "objective" in refused["error"]["message"] and "blank" in refused["error"]["message"]
    refused = await team.request("schedule_add", id="s", agent="a", objective="Go.", title=" ", daily="9am")
    assert "title is blank" in refused["error"]["message"]
    asked = [("delegate", {"agent": "b", "objective": blank, "context": "x"}) for blank in (" \t", "\u200b")]
    team.scripts["a"] = [call(*asked), say("Done.")]
    await team.submit("a")
    assert len((await team.completed())["tasks"]) == 1
    assert ["the objective is blank" in each for each in team.results("a")] == [True, True]
