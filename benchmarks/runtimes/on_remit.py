"""From the publish to the final state, with a separate worker and `serve`. The views must have caught up too."""

import asyncio
import contextlib
import json
import sys
from pathlib import Path

import uvloop
from mission import TEXT, TOOL_STEPS, measure

sys.path.insert(0, str(Path(__file__).parent.parent))

from stack import cpu_seconds, stack

TOOLS = f'@tool\nasync def step(n: int) -> str:\n    "A write."\n    return "{TEXT}"\n'
REPLIES = [f'{{ text = "{TEXT}", calls = [{{ tool = "step", arguments.n = {n} }}] }}' for n in range(TOOL_STEPS)]
SCRIPT = f'[models.script]\nprovider = "script"\nreplies = [{", ".join(REPLIES)}, {{ text = "{TEXT}" }}]\n'
BRIEF = f'[models.brief]\nprovider = "script"\nreplies = [{{ text = "{TEXT}" }}]\n'


@contextlib.asynccontextmanager
async def reference_team(table='model = "script"\ntools.step = "auto"', tools=TOOLS, nodes=1):
    """Gives the team, and a function that runs one mission."""
    async with stack(nodes) as team:
        agents = {"agent": table, "brief": 'model = "brief"'}
        team.configure(agents, tools, SCRIPT + BRIEF, lease=10)
        await asyncio.gather(team.serve(), team.worker())
        ends = {}

        async def changed(message):
            if (news := json.loads(message.data))["state"] not in ("submitted", "working"):
                ends.pop(news["id"]).set_result(news["state"])

        async def run(id, agent="agent"):
            ends[id] = end = asyncio.get_running_loop().create_future()
            await team.nats.publish(
                f"remit.agent.{agent}.mission.me", json.dumps({"id": id, "objective": "Go."}).encode()
            )
            assert await end == "completed"

        await team.nats.subscribe("remit.live.me.*.state", cb=changed)
        yield team, run


async def main(*agent, nodes=1):
    async with reference_team(*agent, nodes=nodes) as (team, run):

        async def settle():
            assert not (await team.request("list", state="working"))["missions"]

        await measure(run, settle, lambda: cpu_seconds(team))


if __name__ == "__main__":
    uvloop.run(main())
