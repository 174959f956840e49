"""How well text is extracted from $REMIT_DATA/pages, and how long a worker takes to read twenty slow pages."""

import asyncio
import json
import os
import random
import time
from pathlib import Path

import uvloop
from aiohttp import web
from stack import stack
from support.model_server import call, say
from support.web import Site, article

from remit.tools.base import ToolInvocation
from remit.tools.context import ToolContext
from remit.tools.research.reading.reader import Reader
from remit.tools.research.results import Page
from remit.tools.research.settings import ReadingSettings, ResearchSettings

PAGES = 20
HOSTS_OF_ROUNDS = (5, 5, 5, 5, 1)
served = []


async def extraction():
    if not (folder := Path(os.environ.get("REMIT_DATA", "")) / "pages").is_dir():
        print("extraction: skipped, since REMIT_DATA names no folder with pages/ in it")
        return
    expected = json.loads((folder / "expected.json").read_text())
    files = {f"/{n}": ((folder / each["file"]).read_bytes(), "text/html") for n, each in enumerate(expected)}
    # The pages link to outside resources, which a browser would fetch.
    settings = ResearchSettings(allow_private=("127.0.0.1",), reading=ReadingSettings(browser=False))
    async with Site(files) as site:
        reader = Reader(settings)
        pages = await reader.read_all([site.url + path for path in files], ToolInvocation(ToolContext(), None))
        await reader.close()
    found = missed = wrong = 0
    for each, page in zip(expected, pages, strict=True):
        text = " ".join(page.text.split()) if isinstance(page, Page) else ""
        wanted, unwanted = (
            [" ".join(s.split()) in text for s in each[k]] for k in ("must_contain", "must_not_contain")
        )
        found, missed, wrong = found + sum(wanted), missed + wanted.count(False), wrong + sum(unwanted)
    read = [page for page in pages if isinstance(page, Page)]
    print(
        f"extraction: F1 {2 * found / (2 * found + missed + wrong):.3f}, precision {found / (found + wrong):.3f}, "
        f"recall {found / (found + missed):.3f}; {len(read)} of {len(pages)} pages read, "
        f"{sum(page.is_teaser for page in read)} marked as teasers"
    )


async def slow_page(request):
    await asyncio.sleep(1)
    served.append(request.path)
    chance = random.Random(request.path)
    paragraphs = (" ".join(f"w{chance.randrange(9999)}" for _ in range(60)) for _ in range(15))
    page = article(f"Weir {request.path}", *(f"The weir and the {each}." for each in paragraphs))
    return web.Response(text=page, content_type="text/html")


async def twenty_pages():
    application, urls, times = web.Application(), [], []
    application.router.add_get("/page/{name}", slow_page)
    await (runner := web.AppRunner(application)).setup()
    for host in range(max(HOSTS_OF_ROUNDS)):
        await web.TCPSite(runner, f"127.0.0.{host + 1}", 0).start()
    hosts = [f"http://{host}:{port}" for host, port in runner.addresses]

    def search(_):
        return web.json_response({"results": [{"url": url, "title": f"Weir {url}", "content": ""} for url in urls]})

    def timed(reply):
        return lambda _: times.append(time.perf_counter()) or reply

    async with Site({"/search": search}) as engine, stack() as team:
        research = f'[research]\nsearxng_url = "{engine.url}"\npages = {PAGES}\ntokens = 5000\n'
        research += 'allow_private = ["127.0.0.0/29"]\n[research.embeddings]\nprovider = "none"\n'
        team.configure({"scout": 'tools.research = "auto"'}, extra=research, lease=1)
        await asyncio.gather(team.serve(), team.worker())
        for n, count in enumerate(HOSTS_OF_ROUNDS):
            urls[:] = [f"{hosts[page % count]}/page/{n}-{page}" for page in range(PAGES)]
            team.scripts["scout"] = [
                timed(call(("research", {"query": f"weir {n}", "language": "en"}))),
                timed(say("Done.")),
            ]
            served.clear()
            await team.submit("scout", id=f"m{n}")
            await team.completed(f"m{n}")
            (result,) = team.results("scout")
            assert len(served) == PAGES and "Problem" not in result, result
            took = times[-1] - times[-2]
            lost = len(await team.events("task_claimed", f"m{n}")) - 1
            print(f"{PAGES} pages on {count} hosts{', cold' * (n == 0)}: {took:.2f} s, {lost} leases lost")
    await runner.cleanup()


async def main():
    await extraction()
    await twenty_pages()


if __name__ == "__main__":
    uvloop.run(main())
