"""The Pydantic AI agent under DBOS on PostgreSQL, in one process for each core.

Its tool is a DBOS step, since DBOS would otherwise not record it. Each process calls the workflow itself.
"""

import asyncio
import contextlib
import json
import multiprocessing
import os
import statistics
import time

import psutil
import uvloop
from dbos import DBOS
from mission import AT_ONCE, STEPS, TEXT, TOOL_STEPS, figures
from pydantic_agent import make_agent, step
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
from servers import postgres

PROCESSES = int(os.environ.get("BENCHMARK_PROCESSES", "0")) or os.cpu_count() or 1


async def scripted(messages, _):
    n = len(messages) // 2
    calls = [ToolCallPart("step", json.dumps({"n": n}), f"call_{n}")] if n < TOOL_STEPS else []
    return ModelResponse([TextPart(TEXT), *calls], usage=RequestUsage(input_tokens=100, output_tokens=100))


def model_at(url):
    if url is None:
        return FunctionModel(scripted)
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIChatModel("stand-in", provider=OpenAIProvider(base_url=url, api_key="none"))


def cpu_seconds(server):
    """Of this process, and of its share of PostgreSQL's."""
    total = 0
    for process in (server, *server.children()):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return {"worker": time.process_time(), "serve": 0, "brokers": total / PROCESSES}


async def work(database, model_url, turn, together):
    DBOS(config={"name": "reference", "system_database_url": database, "log_level": "ERROR"})
    agent = make_agent(model_at(model_url), DBOS.step()(step), [DBOSDurability()])

    @DBOS.workflow()
    async def mission(_):
        assert (await agent.run("Go.")).output == TEXT
        return DBOS.workflow_id

    with turn:
        DBOS.launch()
    recorded = [each["function_name"] for each in await DBOS.list_workflow_steps_async(await mission(""))]
    assert sum(name == "step" or name.endswith("model.request") for name in recorded) == STEPS, recorded
    server = next(each for each in psutil.Process().parent().children() if each.name() == "postgres")
    try:
        return await figures(mission, None, lambda: cpu_seconds(server), AT_ONCE // PROCESSES, together)
    finally:
        DBOS.destroy()


def in_process(results, number, database, model_url, turn, barrier):
    async def together():
        await asyncio.to_thread(barrier.wait, 120)
        return number == 0

    results.put(uvloop.run(work(database, model_url, turn, together)))


def main(model_url=None):
    forks = multiprocessing.get_context("fork")
    results, shared = forks.SimpleQueue(), (forks.Lock(), forks.Barrier(PROCESSES))
    with postgres() as database:
        processes = [
            forks.Process(target=in_process, args=(results, n, database, model_url, *shared)) for n in range(PROCESSES)
        ]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
    assert not any(process.exitcode for process in processes)
    parts = [results.get() for _ in processes]
    cpu = {kind: round(statistics.mean(part["cpu_ms"][kind] for part in parts), 2) for kind in parts[0]["cpu_ms"]}
    alone, rate = max(part["alone_ms"] for part in parts), sum(part["per_second"] for part in parts)
    print(json.dumps({"alone_ms": alone, "per_second": round(rate, 1), "cpu_ms": cpu}))


if __name__ == "__main__":
    main()
