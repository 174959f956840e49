"""A task that keeps killing its worker is parked, and its neighbours are not."""

import asyncio
import contextlib

from support.answers import answer_open
from support.model_server import call, say
from support.team import eventually

TOOLS = """
@tool(effect="read")
async def poison() -> str:
    "Kill the worker, once its neighbours are at work too."
    record("poison")
    if not (HERE / "mended").exists():
        await asyncio.sleep(0.2)
        os.kill(os.getppid(), 9)
        await asyncio.sleep(30)
    return "mended"

@tool(effect="read")
async def slow() -> str:
    "Outlast any worker that runs the poison beside this."
    await asyncio.sleep(0.8)
    return "done"
"""
ALL = 'default_policy = "auto"'


async def test_a_task_that_kills_its_worker_is_parked_alone_and_can_resume(team):
    team.configure({"bad": ALL, "good": ALL}, TOOLS, lease=0.5)
    team.scripts = {"bad": [call(("poison", {})), say("Done.")], "good": [call(("slow", {})), say("Done.")]}
    await team.here(worker=False)
    neighbours = ["a", "b", "c"]
    await team.submit("bad")
    for id in neighbours:
        await team.submit("good", id=id)

    async def restart_for_ever():
        while True:
            with contextlib.suppress(AssertionError):  # It can die before it is seen to be ready.
                await (await team.worker()).process.wait()

    supervisor = asyncio.create_task(restart_for_ever())
    try:
        mission = await team.until(lambda mission: mission["questions"], seconds=90)
        (question,) = mission["questions"]
        assert (mission["state"], question["kind"]) == ("input_required", "parked")
        assert "5 times in a row, last during poison (call 1.1)" in question["text"]
        assert len(team.ledger) == 5
        for id in neighbours:
            neighbour = await team.until(lambda mission: mission["state"] != "working", id)
            assert (neighbour["state"], neighbour["questions"]) == ("completed", [])
        assert max([len(await team.events("task_claimed", id)) for id in neighbours]) >= 3
        assert [item["kind"] for item in (await team.request("inbox"))["items"]] == ["parked"]
        assert "'resume' or 'give up'" in (await answer_open(team, "yes"))["error"]["message"]

        team.open_gate("mended")
        await answer_open(team, "Resume.")
        await team.completed()
        await eventually(lambda: team.results("bad") == ["mended"])
    finally:
        supervisor.cancel()
        await asyncio.wait([supervisor])
