"""What ten times the job costs, in CPU seconds of the broker, the worker and `serve` together, and in stored bytes.

Takes the names of the jobs to run, by default all, each perhaps with its smaller size, as `steps=20`.
The model's server and the client are not counted.
"""

import asyncio
import contextlib
import json
import sys
import time
from pathlib import Path

import uvloop
from records import fill
from stack import stack
from support.model_server import call, say

TOOLS = '''
@tool(effect="read")
def look(number: int) -> str:
    """Look an invoice up."""
    return f"Invoice {number} is due."

@tool
def pay(number: int) -> str:
    """Pay an invoice."""
    return f"Invoice {number} is paid."
'''
CLERK = 'tools = { look = "auto", pay = "propose" }'
CODE = '''
from pydantic_ai import Agent

async def look(number: int) -> str:
    """Look an invoice up."""
    return f"Invoice {number} is due."

pydantic_agent = Agent(tools=[look])

async def plain_agent(run):
    messages = [run.opening]
    while (reply := await run.model(messages, tools=run.tools)).calls:
        messages += [reply.message, (await run.call(reply.calls[0])).message]
    return reply.text
'''
LIMITS = "[limits]\nsteps = 1000\ntokens = 100000000"


def cpu_seconds(pid):
    """Of a process and of those that it has started and that still run."""
    with contextlib.suppress(OSError):
        children = [int(n) for each in Path(f"/proc/{pid}/task").glob("*/children") for n in each.read_text().split()]
        return time.clock_gettime(~pid << 3 | 2) + sum(map(cpu_seconds, children))  # Linux's clock of that process.
    return 0


async def ask(team, verb, **body):
    reply = json.loads((await team.nats.request(f"remit.api.me.{verb}", json.dumps(body).encode(), timeout=60)).data)
    assert not reply.get("error"), reply
    return reply


async def stopped(team, id, state):
    while (mission := await ask(team, "get", id=id, wait=20))["state"] in ("submitted", "working"):
        pass
    assert mission["state"] == state, mission
    return mission


async def run(team, id, replies):
    script = iter([*replies, say("Done.")])
    team.scripts["clerk"] = lambda _: next(script)
    await ask(team, "submit", agent="clerk", objective="Go.", id=id)


async def turns(team, id, count):
    team.scripts["clerk"] = lambda _: say("Nothing is due today.")
    for _ in range(count):
        mission = await ask(team, "submit", agent="clerk", objective="What is due?", conversation=id)
        await stopped(team, mission["id"], "completed")


async def steps(team, id, count):
    await run(team, id, [call(("look", {"number": n})) for n in range(count)])
    await stopped(team, id, "completed")


async def plain_steps(team, id, count):
    await steps(team, id, count)


async def pydantic_steps(team, id, count):
    await steps(team, id, count)


async def approvals(team, id, count):
    """All are proposed in one step."""
    await run(team, id, [call(*(("pay", {"number": n}) for n in range(count)))])
    for proposal in (await stopped(team, id, "input_required"))["proposals"]:
        await ask(team, "approve", id=id, proposal=proposal["id"])
    await stopped(team, id, "completed")


async def approved_steps(team, id, count):
    """Each is proposed once the one before it is approved."""
    await run(team, id, [call(("pay", {"number": n})) for n in range(count)])
    for _ in range(count):
        await ask(team, "approve", id=id, proposal=(await stopped(team, id, "input_required"))["proposals"][-1]["id"])
    await stopped(team, id, "completed")


async def takeout(team, id, count):
    code, output, errors = await team.remit("takeout", f"{id}.json", "--json")
    assert code == 0, errors
    assert json.loads(output)["records"] == count


JOBS = {turns: 10, steps: 50, approvals: 25, approved_steps: 25, takeout: 1000}
JOBS |= {plain_steps: 50, pydantic_steps: 10}
CODE_AGENTS = {plain_steps: "plain_agent", pydantic_steps: "pydantic_agent"}


async def measure(job, small):
    async with stack() as team:
        (team.folder / "clerk.py").write_text(CODE)
        clerk = f'code = "clerk.py:{CODE_AGENTS[job]}"\ntools.look = "auto"' if job in CODE_AGENTS else CLERK
        team.configure({"clerk": clerk}, TOOLS, LIMITS, lease=30)
        worker, serve = await asyncio.gather(team.worker(), team.serve())
        pids = {"broker": team.server.process.pid, "worker": worker.process.pid, "serve": serve.process.pid}

        async def spent():
            stored = (await team.nats.jetstream().account_info()).storage
            return {name: cpu_seconds(pid) for name, pid in pids.items()} | {"bytes": stored}

        if job is takeout:
            deployment = (await team.here(worker=False, serve=False)).deployment
        await job(team, "warm", 0 if job is takeout else 3)
        totals = []
        for count in (small, small * 10):
            if job is takeout:
                await fill(deployment, count, first=0 if count == small else small)
            before = await spent()
            runs = 10 if count == small and job is not takeout else 1  # One short run is mostly noise.
            for number in range(runs):
                await job(team, f"n{count}-{number}", count)
            used = {name: (value - before[name]) / runs for name, value in (await spent()).items()}
            stored = used.pop("bytes")
            totals.append((sum(used.values()), stored))
            parts = ", ".join(f"{name} {seconds:.2f}" for name, seconds in used.items())
            print(f"{job.__name__} {count:,}: {totals[-1][0]:.2f} s ({parts}), {stored:,.0f} bytes stored", flush=True)
        (cpu, stored), (more_cpu, more_stored) = totals
        storage = "" if job is takeout else f", {more_stored / stored:.1f} times the storage"
        print(f"{job.__name__}: {more_cpu / cpu:.1f} times the CPU{storage}", flush=True)


async def main(arguments):
    names = dict(each.partition("=")[::2] for each in arguments)
    if unknown := set(names) - {job.__name__ for job in JOBS}:
        sys.exit(f"there is no job {min(unknown)}; there are {', '.join(job.__name__ for job in JOBS)}")
    for job, small in JOBS.items():
        if job.__name__ in names or not names:
            await measure(job, int(names.get(job.__name__) or small))


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1:]))
