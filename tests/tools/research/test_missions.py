import asyncio
import json

from aiohttp import web
from support.model_server import call, say, to
from support.team import eventually
from support.web import Site, article, pdf, searx

FILLER = "The council met on Monday, and talked at length about the weir, its history and the cost of its upkeep."
NEWS = "The Orlen weir was surveyed by the firm Tessmer last spring, and the council has the report."
FINDING = "The survey found a crack of 14 millimetres in the north pier."
RESEARCH = '[research]\nsearxng_url = "{}"\nallow_private = true\n[research.embeddings]\nprovider = "none"\n'


def local_web():
    def engine(request):
        paths = ["/report.pdf", "/broken.pdf"] if "Tessmer" in request.query["q"] else ["/news", "/copy"]
        hits = [{"url": site.url + path, "title": f"Orlen weir {path}", "text": "On the weir."} for path in paths]
        return web.json_response({"hits": hits})

    site = Site(
        {
            "/local": engine,
            "/blocked": lambda _: web.Response(status=429),
            "/news": article("Orlen weir surveyed", NEWS, FILLER, FILLER.replace("Monday", "Friday too")),
            "/copy": article("Orlen weir surveyed", NEWS, FILLER),
            "/report.pdf": pdf("Tessmer survey of the Orlen weir", FINDING),
            "/broken.pdf": (b"%PDF-1.4 and no more", "application/pdf"),
        }
    )
    return site


async def test_deep_research_searches_twice_reads_a_pdf_survives_a_kill_and_marks_what_is_made_up(team):
    stalled = asyncio.Event()

    async def model(request):
        system, prompt = (message["content"] for message in request["messages"][:2])
        if "Plan the web searches" in system:
            return say(json.dumps({"queries": ["Orlen weir survey"]}))
        if "close what the findings leave open" in system:
            assert NEWS in prompt
            return say(json.dumps({"queries": [] if FINDING in prompt else ["Tessmer report Orlen weir"]}))
        if not stalled.is_set():
            stalled.set()
            await asyncio.Event().wait()
        return say(
            f"There is a crack.[^1] It was surveyed.[^2] It will fall.[^3]\n\n"
            f'[^1]: {site.url}/report.pdf "a crack of 14 millimetres in the north pier"\n'
            f'[^2]: {site.url}/news "surveyed by the firm Tessmer last autumn"\n[^3]: {site.url}/invented'
        )

    async with local_web() as site, searx(team.folder, site, ("local", "blocked")) as url:
        team.configure({"deep": 'workflow = "deep_research"\ntools.research = "auto"'}, extra=RESEARCH.format(url))
        team.scripts["deep"] = model
        _, worker = await asyncio.gather(team.here(worker=False), team.worker())
        await team.submit("deep", "What is wrong with the Orlen weir?")
        await eventually(stalled.is_set, 60)
        await worker.kill()
        async with team.worker_here():
            result = (await team.completed())["result"]

    assert [request.query["q"] for request in site.asked("/local")] == [
        "Orlen weir survey",
        "Tessmer report Orlen weir",
    ]
    assert len(site.asked("/report.pdf")) == 1
    findings, _, correction = (message["content"] for message in team.requests("deep")[-1]["messages"][1:])
    assert findings.count(NEWS) == 1 and "the same story as [1]" in findings
    assert "/broken.pdf could not be read" in findings and "Problem: " in findings and "blocked" in findings
    assert "/invented was not retrieved" in correction and "last autumn" in correction
    assert result["text"].endswith(f'last autumn" [unverified]\n[^3]: {site.url}/invented [unverified]')
    verified = {each["url"].removeprefix(site.url): each["verified"] for each in result["citations"]}
    assert verified == {"/report.pdf": True, "/news": False, "/invented": False}


async def test_an_agent_researches_first_corrects_a_citation_and_its_parent_may_cite_it(team):
    def answer(quote):
        return say(f'Yes.[^1]\n[^1]: {site.url}/news "{quote}"')

    async with local_web() as site:
        hit = {"url": f"{site.url}/news", "title": "Orlen weir", "content": "On the weir."}
        site.pages["/search"] = lambda _: web.json_response({"results": [hit], "unresponsive_engines": []})
        reader = 'groups.research = "auto"\nresearch_first = "weir|dam"'
        lead = 'delegates.reader = "auto"\ntools.post = "auto"'
        agents = {"lead": lead, "reader": reader, "deep": 'workflow = "deep_research"\ntools.research = "auto"'}
        team.configure(agents, '@tool\ndef post():\n    "Post."', RESEARCH.format(site.url))
        delegation = ("delegate", to("reader")[1] | {"objective": "Was the Weir surveyed?"})
        true = answer("surveyed by the firm Tessmer")
        team.scripts = {
            "lead": [call(delegation), call(("post", {})), true],
            "reader": [answer("made up of words"), true],
        }
        await team.here()
        await team.submit("lead")
        assert (await team.waiting())["proposals"][0]["reason"] == "it follows untrusted content"
        await team.request("approve", id="m", proposal="t1.p1")
        (citation,) = (await team.completed())["result"]["citations"]
        assert (citation["verified"], citation["quotations"]) == (True, ["surveyed by the firm Tessmer"])
        assert NEWS in team.requests("reader")[0]["messages"][1]["content"] and len(team.requests("lead")) == 3

        team.scripts["reader"] = [call(("web_search", {"query": "piers"}), ("read_url", {"url": hit["url"]})), true]
        await team.submit("reader", "Something else", "plain")
        assert (await team.completed("plain"))["result"]["citations"][0]["verified"]
        assert ["On the weir." in each for each in team.results("reader")] == [True, False]
        assert len(site.asked("/search")) == 2

        team.scripts["deep"] = lambda r: say('{"queries": ["weir"]}') if "Plan the" in str(r) else true
        await team.submit("deep", "The weir?", "poor", limits={"tokens": 12_000})
        assert len((await team.completed("poor"))["tasks"]) == 3, "too little is left to look for gaps"


async def test_a_page_that_was_not_read_is_not_verified(team):
    async with local_web() as site:
        site.pages["/gone"] = lambda _: web.Response(status=404)
        hit = {"url": f"{site.url}/gone", "title": "Orlen weir", "content": "The weir has a crack."}
        site.pages["/search"] = lambda _: web.json_response({"results": [hit], "unresponsive_engines": []})
        team.configure({"a": 'groups.research = "auto"'}, extra=RESEARCH.format(site.url))
        await team.here()
        for tool, mark, cause in [
            ("research", "[unverified]", "could not be read"),
            ("web_search", "[snippet only]", "only a snippet"),
        ]:
            answer = say(f'{hit["url"]} "The weir has a crack"')
            team.scripts["a"] = [call((tool, {"query": "weir"})), answer, answer]
            await team.submit("a", id=tool)
            result = (await team.completed(tool))["result"]
            assert [(each["retrieved"], each["verified"]) for each in result["citations"]] == [(False, False)]
            assert f"/gone {mark}" in result["text"] and "only a snippet" in team.results("a")[0]
            assert cause in (await team.remit("show", tool))[1]
