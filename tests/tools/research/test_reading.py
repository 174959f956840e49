import asyncio
import contextlib
import gzip
import json
import time

import pytest
from aiohttp import web
from support.web import Site, article, pdf

from remit.events.sources import parse
from remit.events.values import estimate_tokens
from remit.tools.base import ToolFailedError, ToolInvocation
from remit.tools.context import ToolContext
from remit.tools.research.reading import extractors, fetching, outside
from remit.tools.research.reading import reader as reading
from remit.tools.research.reading.browser import find_browser
from remit.tools.research.reading.extractor_process import extract
from remit.tools.research.results import UnreadablePageError
from remit.tools.research.settings import ProviderSettings, ReadingSettings, ResearchSettings

RUN = ToolInvocation(ToolContext(), None)
TEXT = "The council met on Monday, and talked at length about the weir, its history and the cost of its upkeep."
NOTICE = "<noscript>" + "Please turn JavaScript on. " * 5 + "</noscript>"
SHELL = f"<html><body>{NOTICE}<div id=app>Loading...</div><script src=/app.js></script></body></html>"


@contextlib.asynccontextmanager
async def reader_of(**settings):
    reader = reading.Reader(ResearchSettings(**{"allow_private": ("127.0.0.1",)} | settings))
    try:
        yield reader
    finally:
        await reader.close()


def redirect(to):
    return lambda _: web.Response(status=302, headers={"Location": to})


def status(code, headers=None):
    return lambda _: web.Response(status=code, headers=headers)


@pytest.fixture
async def forbidden():
    """The address of a server of ours that is not allowed. The test fails if anything connects to it."""
    connections = []
    async with await asyncio.start_server(lambda _, to: (connections.append(to), to.close()), "127.0.0.2", 0) as server:
        yield f"127.0.0.2:{server.sockets[0].getsockname()[1]}"
    assert not connections


async def test_each_address_gives_its_text_or_its_own_cause(forbidden, monkeypatch):
    monkeypatch.setattr(fetching, "MOST_BYTES", 1_000_000)
    paid = {"isAccessibleForFree": "False", "articleBody": "Hidden. " * 99, "hasPart": {"cssSelector": ".rest"}}
    more = f'<script type="application/ld+json">{json.dumps(paid)}</script><p class=rest>Hidden {TEXT}</p></article>'
    bomb = gzip.compress(b" " * 5_000_000)
    readable = {
        "/page": article("Weir", TEXT).replace("<head>", '<head><meta name="date" content="2024-03-05">'),
        "/moved": redirect("/page"),
        "/latin": (article("Wehr", f"Größe. {TEXT}").encode("latin-1"), "text/html"),
        "/paper": (pdf(TEXT)[0], "application/octet-stream"),
        "/plain": (f"\ufeff{TEXT}\r\n".encode("utf-16-le"), "text/plain"),
        "/paid": article("Weir", TEXT).replace("</article>", more),
    }
    unreadable = {
        "/broken": ((b"%PDF-1.4 and no more", "application/pdf"), "broken"),
        "/image": ((b"GIF89a", "image/gif"), "neither a page"),
        "/gone": (None, "HTTP 404"),
        "/empty": ("", "no text"),
        "/loop": (redirect("/loop"), "more than 5 times"),
        "/inward": (redirect(f"http://{forbidden}/"), "allow_private"),
        "/file": (redirect("file:///nothing"), "not an http"),
        "/secret": (TEXT, "robots.txt"),
        "/to-secret": (redirect("/secret"), "robots.txt"),
        "/bomb": (lambda _: web.Response(body=bomb, headers={"Content-Encoding": "gzip"}), "larger than 1 MB"),
    }
    pages = readable | {path: page for path, (page, _) in unreadable.items()}
    pages["/robots.txt"] = "\ufeffUser-agent: remit\r\nDisallow: /secret\r\n"
    async with Site(pages) as site, reader_of() as reader, reader_of(allow_private=False) as strict:
        for url in (site.url, site.url.replace("127.0.0.1", "localhost")):
            with pytest.raises(UnreadablePageError, match="allow_private"):
                await strict.fetch(url)
        assert not site.requests
        for each in await reader.read_all(["", "weir", "http://", "http://[", "data:text/html,x", "x" * 5000], RUN):
            assert "address" in str(each) and isinstance(each, UnreadablePageError)

        got = dict(zip(pages, await reader.read_all([site.url + path for path in pages], RUN), strict=True))
        for path, (_, cause) in unreadable.items():
            assert isinstance(got[path], UnreadablePageError) and cause in str(got[path]), (path, got[path])
        for path in readable:
            assert TEXT in got[path].text and got[path].is_teaser == (path == "/paid"), path
        assert (got["/moved"].url, got["/moved"].title) == (f"{site.url}/page", "Weir")
        assert got["/page"].published.day == 5 and "Größe" in got["/latin"].text and "Hidden" not in got["/paid"].text
        assert not site.asked("/secret") and len(site.asked("/robots.txt")) == 2, "once for its rules, once as a page"
        assert all(request.headers["User-Agent"].startswith("Remit/") for request in site.requests)

        await reader.read(f" {site.url}/paper#part ", RUN)
        assert len(site.asked("/paper")) == 1
        await reader.read(f"{site.url}/paper", ToolInvocation(ToolContext(user="other"), None))
        assert len(site.asked("/paper")) == 2

        site.pages["/huge"] = article("Huge", *(f"{n}" for n in range(80_000)))
        with monkeypatch.context() as patch:
            patch.setattr(extractors, "EXTRACTION_SECONDS", 0.05)
            with pytest.raises(UnreadablePageError, match="not extracted within"):
                await reader.read(f"{site.url}/huge", RUN)
        assert TEXT in (await reader.read(f"{site.url}/page?again", RUN)).text


async def test_a_site_gets_few_requests_at_once_its_delay_and_peace_after_429(monkeypatch):
    active, four, replies = [], asyncio.Event(), [web.Response(status=429, headers={"Retry-After": "0"}), TEXT]

    async def held(request):
        active.append(request)
        assert len(active) <= 4
        if len(active) == 4:
            asyncio.get_running_loop().call_later(0.05, four.set)
        await four.wait()
        active.pop()
        return TEXT

    pages = {"/held": held, "/busy": lambda _: replies.pop(0), "/ban": status(429, {"Retry-After": "600"})}
    async with (
        Site(pages) as site,
        Site({"/robots.txt": "User-agent: *\nCrawl-delay: 0.1", "/never": lambda _: asyncio.Event().wait()}) as slow,
        Site({"/robots.txt": status(503)}) as unwell,
        reader_of() as reader,
    ):
        assert {
            each.status for each in await asyncio.gather(*(reader.fetch(f"{site.url}/held") for _ in range(9)))
        } == {200}
        assert (await reader.fetch(f"{site.url}/busy", {"If-None-Match": "1"})).body == TEXT.encode()
        assert site.requests[-1].headers["If-None-Match"] == "1"
        assert (await reader.fetch(f"{site.url}/ban")).headers["retry-after"] == "600"
        with pytest.raises(UnreadablePageError, match="left alone"):
            await reader.fetch(f"{site.url}/held")
        with pytest.raises(UnreadablePageError, match="HTTP 503"):
            await reader.fetch(unwell.url)
        began = time.monotonic()
        await asyncio.gather(*(reader.fetch(slow.url) for _ in range(3)))
        assert time.monotonic() - began > 0.19
        monkeypatch.setattr(fetching, "REQUEST_SECONDS", 0.05)
        with pytest.raises(UnreadablePageError, match="did not answer"):
            await reader.fetch(f"{slow.url}/never")


async def test_a_crawl_keeps_to_its_depth_site_selector_pages_and_tokens():
    def page(name, *links):
        anchors = "".join(f'<a href="{link}">link</a>' for link in links)
        return f"<html><body>{anchors}<div class=doc><p>{name}</p><p>{TEXT * 30}</p></div></body></html>"

    async with Site() as site, Site() as other, reader_of(tokens=500) as reader:
        site.pages = {"/": page("root", "a", "/a#x", "/gone", other.url, "mailto:x"), "/a": page("a", "/", "/b")}
        site.pages |= {"/b": page("b", "/c"), "/c": page("c")}
        (tool,) = reader.tools

        async def crawl(**arguments):
            return (await tool.run(tool.validate({"url": site.url, "selector": ".doc"} | arguments), RUN)).text

        result = await crawl(depth=2)
        assert [source.texts[0].split("\n")[0] for source in parse(result)] == ["root", "a", "b"]
        assert estimate_tokens(result) <= 500 and "/gone could not be read" in result and "cut short" in result
        assert not other.requests and not site.asked("/c") and len(site.asked("/a")) == len(site.asked("/")) == 1
        assert len(parse(result := await crawl(depth=5, pages=2))) == 2 and "left 2 links unread" in result
        with pytest.raises(ToolFailedError, match="not CSS"):
            await crawl(selector="p >>")
        assert tool.untrusted and tool.cites


@pytest.mark.skipif(not find_browser(), reason="no Chromium or Chrome is on the PATH")
async def test_a_page_made_by_script_is_read_and_the_browser_reaches_nothing_forbidden(forbidden):
    script = """
    const there = "http://FORBIDDEN/", socket = "ws://FORBIDDEN/";
    const ended = target => new Promise(done => { target.onerror = target.onmessage = target.onload = done });
    const inWorker = `fetch("${there}").catch(() => { new WebSocket("${socket}").onerror = () => postMessage(1) })`;
    const add = (tag, values) => document.body.appendChild(Object.assign(document.createElement(tag), values));
    add("link", {rel: "preconnect", href: there});
    add("iframe", {src: there});
    navigator.sendBeacon(there, "x");
    const pause = seconds => new Promise(done => setTimeout(done, seconds * 1000));
    const attempts = Promise.allSettled([
        fetch(there), fetch("/secret"), fetch("/write", {method: "POST"}), ended(new WebSocket(socket)),
        ended(add("img", {src: there})), ended(new Worker(URL.createObjectURL(new Blob([inWorker])))),
    ]);
    // An attempt that hangs has reached nothing either. The last pause outlasts the browser's idea of a quiet network.
    const moved = fetch("/moved").then(reply => reply.text());
    Promise.allSettled([moved, fetch("/inward"), Promise.race([attempts, pause(5)])])
        .then(([text]) => pause(1.5).then(() => { app.innerHTML = `<article><p>${text.value}</p></article>` }));
    """
    pages = {"/": SHELL, "/app.js": (script.replace("FORBIDDEN", forbidden).encode(), "text/javascript")}
    pages |= {"/moved": redirect("/text"), "/text": TEXT, "/inward": redirect(f"http://{forbidden}/")}
    async with Site(pages | {"/robots.txt": "User-agent: *\nDisallow: /secret"}) as site, reader_of() as reader:
        assert (await reader.read(site.url, RUN)).text == TEXT
    assert len(site.asked("/")) == 1 and site.asked("/inward") and not site.asked("/secret") + site.asked("/write")


async def test_jina_gets_only_a_public_page_without_text_and_only_with_the_users_key(monkeypatch):
    async def key_of(run, name):
        return {("me", "jina"): "mine"}.get((run.context.user, name))

    async def is_public(_):
        return True

    locked = SHELL.replace("Loading...", "").replace(
        "<body>", '<meta property="article:content_tier" content="locked">'
    )
    pages = {"/a": SHELL, "/paid": locked, "/denied": status(403), "/robots.txt": "User-agent: *\nDisallow: /secret"}
    async with (
        Site(pages) as site,
        Site() as service,
        reader_of(
            reading=ReadingSettings(browser=False), providers={"jina": ProviderSettings(("*",), service.url)}
        ) as reader,
    ):
        url = f"{site.url}/a"
        monkeypatch.setattr(reading, "key_of", key_of)
        with pytest.raises(UnreadablePageError, match="browser is turned off"):
            await reader.read(url, RUN)
        monkeypatch.setattr(outside, "is_public", is_public)
        refused = await reader.read_all([site.url + path for path in ("/paid", "/denied", "/secret")], RUN)
        refused += await reader.read_all([url], ToolInvocation(ToolContext(user="other"), None))
        with monkeypatch.context() as patch:
            patch.delitem(reader._settings.providers, "jina")
            patch.setitem(outside._ADDRESSES, "jina", service.url)
            refused += await reader.read_all([url], RUN)
        assert all(isinstance(each, UnreadablePageError) for each in refused) and "paywall" in str(refused[0])
        assert not service.requests

        warned = web.json_response({"data": {"content": "Not found", "warning": "Target URL returned error 404"}})
        failures = {"refused the key": status(401), "no balance": status(402), "rate limit": status(429)}
        for cause, reply in (failures | {"HTTP 500": status(500), "no usable": "<p>", "404": warned}).items():
            service.pages[f"/{url}"] = reply
            with pytest.raises(UnreadablePageError, match=f"jina was sent the address.*{cause}"):
                await reader.read(url, RUN)
        service.pages[f"/{url}"] = web.json_response({"data": {"title": "Weir", "content": TEXT}})
        page = await reader.read(url, RUN)
        assert (page.text, page.seen_by, service.requests[-1].headers["Authorization"]) == (TEXT, "jina", "Bearer mine")


async def test_firecrawl_is_asked_after_jina_and_each_that_saw_the_address_is_named(monkeypatch):
    async def key_of(_run, name):
        return f"key of {name}"

    async def is_public(_):
        return True

    async def scrape(request):
        asked = await request.json()
        if request.headers["Authorization"] != "Bearer key of firecrawl":
            return web.json_response({"success": False, "error": "Unauthorized"}, status=401)
        assert (request.method, asked["formats"], asked["maxAge"], asked["storeInCache"]) == (
            "POST",
            ["markdown"],
            0,
            False,
        )
        about = {"title": "Weir", "sourceURL": asked["url"], "statusCode": 404 if "gone" in asked["url"] else 200}
        return web.json_response({"success": True, "data": {"markdown": TEXT, "metadata": about}})

    monkeypatch.setattr(reading, "key_of", key_of)
    monkeypatch.setattr(outside, "is_public", is_public)
    async with Site({"/a": SHELL, "/gone": SHELL}) as site, Site({"/v2/scrape": scrape}) as service:
        providers = dict.fromkeys(("jina", "firecrawl"), ProviderSettings(("*",), f"{service.url}/"))
        async with reader_of(reading=ReadingSettings(browser=False), providers=providers) as reader:
            page, gone = await reader.read_all([f"{site.url}/a", f"{site.url}/gone"], RUN)
    assert (page.title, page.text, page.seen_by) == ("Weir", TEXT, "jina, firecrawl")
    assert "jina was sent" in str(gone) and "firecrawl was sent the address, and the page answered it HTTP 404" in str(
        gone
    )


SUMMARY = "The council wants to repair the weir, and does not say what that will cost."
MENU = "".join(
    f'<li><a href="/{each}">{each}</a></li>' for each in ("Politics", "Business and markets", "Sport", "Log in") * 8
)


@pytest.mark.parametrize(
    "menu", [f"<nav><ul>{MENU}</ul></nav>", f"<div><ul>{MENU}</ul></div>", "<div>Politics | Sport | Log in</div>"]
)
@pytest.mark.parametrize(
    ("head", "described", "free", "expected"),
    [
        (f'<meta name="description" content="{SUMMARY}">', {}, "", SUMMARY),
        ("", {"description": SUMMARY}, f"<p>{TEXT}</p>", f"{SUMMARY}\n{TEXT}"),
        (
            "",
            {"publisher": {"description": "The best paper."}, "hasPart": {"cssSelector": [".x", ".rest"]}},
            "",
            "Weir",
        ),
        ("", {"hasPart": {"cssSelector": '[class="rest"]', "name": "p"}}, f"<p>{TEXT} [...]</p>", f"{TEXT} [...]"),
    ],
)
def test_a_paid_article_gives_its_summary_and_what_is_free_and_not_the_menu(menu, head, described, free, expected):
    paid = json.dumps({"isAccessibleForFree": False, "hasPart": {"cssSelector": ".rest"}} | described)
    page = f'<html><head><title>Weir</title>{head}<script type="application/ld+json">{paid}</script></head><body>{menu}'
    page += f'<article><h1>Weir</h1>{free}<div class="rest"><p>Hidden. {TEXT}</p></div></article>'
    page += "<footer><p>All rights are reserved by the publishers of this newspaper.</p></footer></body></html>"
    found = extract(extractors.RawDocument("https://news.example/a", "text/html", page.encode()))
    assert (found.title, found.text, found.is_teaser) == ("Weir", expected, True)
