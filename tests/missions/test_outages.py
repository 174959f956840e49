"""A model that is overloaded or out of reach is waited for, without a worker."""

import socket
import time

from support.model_server import fail, say


async def test_a_mission_survives_ten_minutes_of_529_across_a_restart(team):
    team.configure({"clerk": ""}, outage=18)  # An hour is 18 s, so ten minutes are 3 s.
    team.scripts["clerk"] = lambda _: fail(529, "Overloaded")
    await team.here(worker=False)
    async with team.worker_here():
        await team.submit("clerk")
        mission = await team.until(lambda mission: mission.get("outages"))
        began = time.monotonic()
        (outage,) = mission["outages"]
        assert (mission["state"], outage["code"]) == ("working", "model_unavailable")
        assert "Overloaded" in outage["message"] and outage["next_try"] > mission["created"]
    team.scripts["clerk"] = lambda _: fail(529, "Overloaded") if time.monotonic() < began + 3 else say("Done.")
    async with team.worker_here():
        mission = await team.completed()
    waits = [each for each in await team.events("model_failed") if each.get("retry_at")]
    assert "outages" not in mission and 2 <= len(waits) < 20
    assert len(await team.events("task_released")) >= len(waits)


async def test_the_wait_is_shown_and_is_bounded(team):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        table = '[models.{}]\nprovider = "openai"\nmodel = "m"\nretries = 0\nbase_url = "{}"\n'
        extra = table.format("wrong", f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        extra += table.format("usual", team.model.base_url)
        team.configure({"brief": "", "lost": 'model = "wrong"', "patient": 'model = "usual"'}, extra=extra, outage=0.3)
        team.scripts = {"brief": lambda _: fail(503), "patient": lambda _: fail(429, headers={"Retry-After": "600"})}
        await team.here()
        for agent in ("brief", "lost", "patient"):
            await team.submit(agent, id=agent)
        await team.submit("patient", id="hurried", limits={"seconds": 60})
        assert (await team.ended("lost"))["error"]["code"] == "model_unreachable"
    assert (await team.ended("hurried"))["error"]["code"] == "model_rate_limited"
    assert "'outage_seconds'" in (await team.ended("brief"))["error"]["message"]
    await team.until(lambda mission: mission.get("outages"), "patient")
    _, shown, _ = await team.remit("show", "patient")
    assert "waits for its model, and tries again at" in " ".join(shown.split()) and "Z:" not in shown
    await team.request("cancel", id="patient")
    assert "outages" not in await team.ended("patient")


async def test_a_mission_that_waited_replays_the_same_and_can_be_forked(team):
    team.configure({"clerk": ""}, outage=18)
    team.scripts["clerk"] = lambda _: fail(529) if len(team.model.requests) < 3 else say("Done.")
    await team.here()
    await team.submit("clerk", id="waited")
    await team.completed("waited")
    for command in (("replay", "waited"), ("show", "waited", "--step", "1")):
        status, *said = await team.remit(*command)
        assert status == 0, said
    await team.request("fork", id="waited", at=0, new_id="again")
    assert (await team.completed("again"))["result"]["text"] == "Done."
