"""The examples, and the research graph among them under a worker that is killed."""

import asyncio
import json
import shutil
from collections import Counter
from pathlib import Path

from support.model_server import say
from support.team import eventually

PATTERNS = Path(__file__).parents[3] / "examples" / "patterns"


async def test_each_example_gives_its_answer(team):
    for name in ("remit.toml", "flows.py"):
        shutil.copy(PATTERNS / name, team.folder)
    await team.here()
    expected = {
        "router": ("The second charge will be refunded.", ["router", "billing"]),
        "supervisor": ("Written and checked: We are closed on Friday.", ["supervisor", "writer", "checker"]),
        "quotes": ("south is cheapest, at 38.", ["quotes"]),
        "study": ("Moon and sun raise two bulges of water, and the earth turns under them.", ["study"] * 3),
    }
    for agent, wanted in expected.items():
        await team.submit(agent, id=agent)
        mission = await team.completed(agent)
        assert (mission["result"]["text"], [task["agent"] for task in mission["tasks"]]) == wanted
    assert list(mission["result"]["data"]["findings"]) == ["moon", "sun", "rotation"]


WATCHED = """
import dataclasses

def watched(node):
    async def run(state, *item):
        place = " ".join([node.name, *(item or [str(len(state.findings))])])
        record(state.objective, place)
        await asyncio.sleep(600 * (place == state.objective and not (HERE / "killed").exists()))
        return node.target(state, *item)
    return dataclasses.replace(node, target=run)

study._nodes |= {name: watched(study._nodes[name]) for name in ("research", "evaluate")}
"""
PLACES = ["plan", "research moon", "research sun", "evaluate 2", "research rotation", "evaluate 3", "summarize"]


async def test_killed_at_each_node_the_research_graph_ends_the_same_and_repeats_no_finished_node(team, flows):
    """A mission for each place stalls there. One kill then hits them all."""
    flows((PATTERNS / "flows.py").read_text().replace(', model="planner"', "") + WATCHED, {"study": ""})
    asked, ids = [], {place: place.replace(" ", "-") for place in [*PLACES, "nowhere"]}

    async def model(request):
        text = request["messages"][1]["content"]
        place = "plan" if text.startswith("List") else "summarize"
        asked.append([objective := text.splitlines()[0].rpartition(": ")[2], place])
        await asyncio.sleep(600 * (place == objective and not (team.folder / "killed").exists()))
        return say('{"topics": ["moon", "sun"]}' if place == "plan" else text.splitlines()[1])

    async def has_stalled(place):
        finished = [event for event in await team.events("call_finished", ids[place]) if event["task"] == "t1"]
        before = 2 if place == "research moon" else PLACES.index(place)  # The sun is looked up beside the moon.
        return [place, place] in asked + team.ledger and len(finished) == before

    team.scripts = {"study": model}
    await team.here(worker=False)
    worker = await team.worker()
    for place, id in ids.items():
        await team.submit("study", place, id)
    undisturbed = (await team.completed("nowhere"))["result"]["data"]
    for place in PLACES:
        await eventually(lambda place=place: has_stalled(place))
    await worker.kill()
    team.open_gate("killed")
    await team.worker()

    assert list(undisturbed["findings"]) == ["moon", "sun", "rotation"]
    for stop, id in ids.items():
        assert (await team.completed(id))["result"]["data"] == undisturbed | {"objective": stop}
        runs = Counter(place for objective, place in asked + team.ledger if objective == stop)
        assert runs == {place: 1 + (place == stop) for place in PLACES}, json.dumps(runs)
