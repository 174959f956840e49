"""The reference mission, and how every runtime is timed on it.

Six model steps and five tool steps, each durable before the next begins, each with a result of 300 bytes. Model and
tool answer at once, so that only the runtime is timed.
"""

import asyncio
import json
import os
import statistics
import time
import uuid

TEXT = "x" * 300
TOOL_STEPS = 5
STEPS = 2 * TOOL_STEPS + 1
AT_ONCE = 64
SECONDS = float(os.environ.get("BENCHMARK_SECONDS", "5"))
WARM_SECONDS = float(os.environ.get("BENCHMARK_WARM_SECONDS", "1"))


async def measure(run, settle=None, cpu_seconds=dict):
    """`run(id)` returns when that mission has ended. `settle()` waits for work that a runtime does afterwards.

    `cpu_seconds()` gives the CPU time so far of each kind of process.
    """
    print(json.dumps(await figures(run, settle, cpu_seconds)), flush=True)


async def figures(run, settle, cpu_seconds, at_once=AT_ONCE, together=None):
    """Where several processes share the load, `together()` waits for the others, and is true in one of them."""

    async def meet():
        return await together() if together else True

    async def client(until, times):
        while (began := time.perf_counter()) < until:
            await run(uuid.uuid4().hex)
            times.append(time.perf_counter() - began)

    async def load(clients, seconds):
        began, times = time.perf_counter(), []
        await asyncio.gather(*(client(began + seconds, times) for _ in range(clients)))
        if settle:
            await settle()
        return statistics.median(times) * 1000, len(times) / (time.perf_counter() - began), len(times)

    await meet()
    await load(at_once, WARM_SECONDS)
    alone = (await load(1, SECONDS / 3))[0] if await meet() else 0
    await meet()
    before = cpu_seconds()
    _, rate, missions = await load(at_once, SECONDS)
    cpu_ms = {kind: round((used - before[kind]) * 1000 / missions, 2) for kind, used in cpu_seconds().items()}
    return {"alone_ms": round(alone, 2), "per_second": round(rate, 1), "cpu_ms": cpu_ms}
