"""What ranking by meaning costs one call of `research` over eight long pages, made of the texts in REMIT_DATA."""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

import psutil
import uvloop
from aiohttp import web
from stack import stack
from support.model_server import call, say
from support.web import Site, article

PAGES, PAGE_CHARS = 8, 30_000
LOCAL = '[research.embeddings]\nprovider = "local"\n'
ENGLISH = "heat transfer in a laminar boundary layer at high speed"
GERMAN = "Wärmeübergang in einer laminaren Grenzschicht bei hoher Geschwindigkeit"
RUNS = {
    "by words": ("", ENGLISH),
    "local": (LOCAL, ENGLISH),
    "local, asked in German": (LOCAL, GERMAN),
    "local, with entities": (f"{LOCAL}[research.entities]\n", ENGLISH),
}


def pages_of(data):
    lines = (Path(data) / "cranfield/corpus.jsonl").read_text(encoding="utf-8").splitlines()
    pages = [[]]
    for line in lines:
        pages[-1].append(json.loads(line)["text"].replace(" .", "."))
        pages += [[]] * (sum(map(len, pages[-1])) > PAGE_CHARS)
    return {f"/{n}": article(each[0][:60], *each) for n, each in enumerate(pages[:-1])}


async def most_memory(worker, peak):
    while True:
        models = [each for each in worker.children() if "local_models" in " ".join(each.cmdline())]
        peak[0] = max(peak[0], sum(each.memory_info().rss for each in (worker, *models)))
        await asyncio.sleep(0.05)


async def measure(name, table, query, pages):
    urls, times, peak, found = [], [], [0], []

    def timed(reply):
        return lambda _: times.append(time.perf_counter()) or reply

    def search(_):
        return web.json_response({"results": [{"url": url, "title": url, "content": ""} for url in urls]})

    async with Site(pages | {"/search": search}) as site, stack() as team:
        research = f'[research]\nsearxng_url = "{site.url}"\nallow_private = ["127.0.0.1"]\n{table}'
        team.configure({"scout": 'tools.research = "auto"'}, extra=research, lease=1)
        _, worker = await asyncio.gather(team.serve(), team.worker())
        watching = asyncio.create_task(most_memory(psutil.Process(worker.process.pid), peak))
        for n in range(len(pages) // PAGES):
            urls[:] = [f"{site.url}/{n * PAGES + page}" for page in range(PAGES)]
            team.scripts["scout"] = [timed(call(("research", {"query": f"{query} {n}"}))), timed(say("Done."))]
            await team.submit("scout", id=f"m{n}")
            await team.completed(f"m{n}", seconds=90)
            (result,) = team.results("scout")
            assert "Problem" not in result and "cannot be used" not in worker.output, result + worker.output
            assert site.asked(f"/{n * PAGES}"), "the call was answered from a cache"
            found.append((times[-1] - times[-2], len(await team.events("task_claimed", f"m{n}")) - 1))
        watching.cancel()
    took, lost = ", ".join(f"{seconds:.1f}" for seconds, _ in found), sum(each for _, each in found)
    print(f"{name}: {took} s, the first cold; at most {peak[0] / 1e6:.0f} MB; {lost} leases lost")


async def main(data):
    for name, (table, query) in RUNS.items():
        await measure(name, table, query, pages_of(data))


if __name__ == "__main__":
    if not (data := os.environ.get("REMIT_DATA")):
        sys.exit("skipped: REMIT_DATA must name a folder that holds cranfield")
    uvloop.run(main(data))
