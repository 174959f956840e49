"""How Remit behaves as it grows: many missions stored, waiting or in flight, a takeover, and one long task."""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil
import uvloop
from stack import stack
from support.model_server import say
from support.team import eventually

from remit.tools.processes.pool import IDLE_SECONDS

sys.path.insert(0, str(Path(__file__).parent / "runtimes"))

from on_remit import reference_team


def megabytes(process):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.process.pid)])) / 1000


async def many(count, one, at_once=64):
    numbers = iter(range(count))

    async def client():
        for number in numbers:
            await one(number)

    await asyncio.gather(*(client() for _ in range(at_once)))


async def timed(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def journal(team):
    """Its commits and bytes."""
    infos = [info for info in await team.nats.jetstream().streams_info() if info.config.name.startswith("REMIT_LOG_")]
    return sum(info.state.messages for info in infos), sum(info.state.bytes for info in infos)


async def report_rebuild(team, what):
    await team.request("list")
    began = time.perf_counter()
    code, output, errors = await team.remit("rebuild", "--json")
    assert code == 0, errors
    commits, seconds = json.loads(output)["commits"], time.perf_counter() - began
    print(f"rebuild of {commits} commits ({what}): {seconds:.1f} s, {commits / seconds:.0f} a second", flush=True)


async def stored(count=100_000):
    """Two deployments side by side, measured in turns. Their old missions are one step long."""
    async with reference_team() as few, reference_team() as lots:
        for (team, run), size in ((few, 1000), (lots, count)):
            await many(size, lambda n, run=run: run(f"old{n}", "brief"))
            await team.request("list")
        times = {}
        for turn in range(300):
            for (team, run), size in ((few, 1000), (lots, count)):
                times.setdefault(("run", size), []).append(await timed(run(uuid.uuid4().hex)))
                await team.request("list", limit=1)
                old = f"old{turn * 7919 % size}"
                times.setdefault(("get", size), []).append(await timed(team.request("get", id=old)))
                times.setdefault(("list", size), []).append(await timed(team.request("list", limit=20)))
        for _ in range(3):
            for (team, _), size in ((few, 1000), (lots, count)):
                await next(p for p in reversed(team.processes) if p.log.name.startswith("serve")).stop()
                began = time.perf_counter()
                await team.serve(env={"REMIT_HOME": str(team.folder / "serve-0")})
                await team.request("list")
                times.setdefault(("start", size), []).append(time.perf_counter() - began)
        for what in ("run", "get", "list", "start"):
            small, large = (statistics.median(times[what, size]) * 1000 for size in (1000, count))
            print(f"{what}: {small:.1f} ms with 1000 stored, {large:.1f} ms with {count}: {large / small:.2f} times")
        print(f"nats-server: {megabytes(lots[0].server):.0f} MB")
        await report_rebuild(lots[0], "missions of one step")


async def rebuild(count=8000):
    async with reference_team() as (team, run):
        await many(count, lambda n: run(f"m{n}"))
        print(f"a reference mission stores {(await journal(team))[1] / count / 1000:.1f} kB")
        await report_rebuild(team, "reference missions")


async def waiting(count=10_000):
    async with stack() as team:
        script = '[models.script]\nprovider = "script"\nreplies = [{ calls = [{ tool = "write" }] }]'
        tools = '@tool\nasync def write():\n    "A write."'
        team.configure({"a": 'model = "script"\ntools.write = "propose"'}, tools, script, lease=10)
        _, worker = await team.serve(), await team.worker()

        async def propose(n):
            await team.publish("a", {"id": f"m{n}", "objective": "Go."})
            assert (await team.request("get", id=f"m{n}", wait=25))["state"] == "input_required"

        before = megabytes(worker)
        await many(count, propose)
        print(f"{count} missions wait for approval: the worker went from {before:.1f} to {megabytes(worker):.1f} MB")


async def idle(count=1):
    """`count` users have each had a call at the same moment."""
    async with stack() as team:
        script = (
            '[models.script]\nprovider = "script"\nreplies = [{ calls = [{ tool = "work" }] }, { text = "Done." }]\n'
        )
        users = "".join(f'[users.u{n}]\nagents = ["*"]\ntools = ["*"]\n' for n in range(count))
        tools = '@tool\nasync def work():\n    "A write."\n    await asyncio.sleep(1)'
        team.configure({"a": 'model = "script"\ntools.work = "auto"'}, tools, script + users, lease=10)
        _, worker = await team.serve(), await team.worker()

        def report(when):
            own = psutil.Process(worker.process.pid)
            sizes = [each.memory_info().rss / 1e6 for each in (own, *own.children(recursive=True))]
            print(f"{when}: {sum(sizes):.0f} MB, of which {sum(sizes[1:]):.0f} in {len(sizes) - 1} tool processes")

        report("before any call")
        await many(count, lambda n: team.submit("a", user=f"u{n}"))
        await many(count, lambda n: team.completed(user=f"u{n}"))
        report("just after the calls")
        if count > 1:
            await asyncio.sleep(IDLE_SECONDS + 2)
            report("a minute later")


async def in_flight(count=1000, lease=3):
    async with stack() as team:
        team.configure({"a": f"concurrency = {count}"}, lease=lease)
        answer = asyncio.Event()

        async def slowly(_):
            await answer.wait()
            return say("Done.")

        team.scripts = {"a": slowly}
        _, worker = await team.serve(), await team.worker()
        await many(count, lambda n: team.publish("a", {"id": f"m{n}", "objective": "Go. " * 500}))
        await eventually(lambda: len(team.model.requests) >= count, 120)
        await asyncio.sleep(5 * lease)
        size = megabytes(worker)
        answer.set()
        await many(count, lambda n: team.completed(f"m{n}"), 8)
        claims = sum([len(await team.events("task_claimed", f"m{n}")) for n in range(count)])
        print(f"{count} model calls in flight for five leases: {size:.0f} MB, {claims - count} leases lost")


async def takeover(count=5, lease=2):
    async with stack() as team:
        team.configure({"a": ""}, lease=lease)
        team.scripts = {"a": lambda _: asyncio.Event().wait()}
        _, holder, times = await team.serve(), await team.worker(), []
        for n in range(count):
            await team.submit("a", id=f"m{n}")
            await eventually(lambda n=n: len(team.model.requests) == 2 * n + 1)
            spare = await team.worker()
            await holder.kill()
            times.append(await timed(eventually(lambda n=n: len(team.model.requests) == 2 * n + 2)))
            await team.request("cancel", id=f"m{n}")
            holder = spare
        print(f"takeover, from the kill to the repeated model call: at most {max(times) / lease:.2f} leases of {count}")


async def long_task(count=1000):
    """The model is a script, which is given the whole prompt but sends it nowhere."""
    for steps in (count // 10, count):
        async with stack() as team:
            replies = '{ calls = [{ tool = "read" }] }, ' * steps
            script = f'[models.script]\nprovider = "script"\nreplies = [{replies}{{ text = "Done." }}]\n'
            script += f"[limits]\nsteps = {steps + 1}\ntokens = {10**12}"
            tools = '@tool(effect="read")\nasync def read():\n    "A read."\n    return os.urandom(2500).hex()'
            team.configure({"a": 'model = "script"\ntools.read = "auto"'}, tools, script, lease=10)
            await asyncio.gather(team.serve(), team.worker())
            states, began = await team.follow("state"), time.perf_counter()
            await team.publish("a", {"id": "m", "objective": "Go."})
            await eventually(lambda states=states: states and states[-1]["state"] == "completed", 300)
            each = (time.perf_counter() - began) / steps * 1000
            print(f"{steps} steps with 5 kB results: {(await journal(team))[1] / 1e6:.2f} MB, {each:.2f} ms a step")


PARTS = {part.__name__: part for part in (stored, rebuild, waiting, idle, in_flight, takeover, long_task)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("count", type=int, nargs="?")
    given = parser.parse_args()
    uvloop.run(PARTS[given.part](*filter(None, [given.count])))
