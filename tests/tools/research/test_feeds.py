import asyncio
import json
import os
import time
from datetime import UTC, datetime
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from aiohttp import web
from support.model_server import call, say
from support.team import eventually
from support.web import Site, article

from remit.base.errors import RemitError
from remit.broker.stores.feed_cache import CachedEntry
from remit.tools.base import ToolInvocation
from remit.tools.research.feeds import pool
from remit.tools.research.feeds.curated import curated
from remit.tools.research.feeds.parsing import MOST_MARKUP, parse_feed
from remit.tools.research.feeds.retention import DAY, kept
from remit.tools.research.reading.extractors import Extracted, Extractors
from remit.tools.research.results import Hit, Hits, SearchQuery, UnreadablePageError
from remit.tools.research.settings import ResearchSettings

URL = "https://news.example/a/feed?token=secret"
CRACK = "The survey found a crack of 14 millimetres in the north pier of the Orlen weir, the council said on Monday."


def rss(*items):
    return f'<rss version="2.0"><channel><title>Town</title>{"".join(items)}</channel></rss>'.encode()


def item(title, link, date=""):
    return f"<item><title>{title}</title><link>{link}</link><pubDate>{date}</pubDate></item>"


def test_real_feeds_yield_their_entries():
    folder = Path(os.environ.get("REMIT_DATA", "")) / "feeds"
    if not (folder / "index.json").exists():
        pytest.skip("REMIT_DATA does not name a folder with feeds/index.json")
    index = json.loads((folder / "index.json").read_text())
    assert len(index) == 43
    for known in index:
        entries = parse_feed((folder / known["file"]).read_bytes(), URL).entries
        assert len(entries) == (known["entries"] or 3), known["file"]  # The index has no count for the cut-off file.
        assert sum(not each.published for each in entries) <= known.get("undated", 0), known["file"]
        if (title := known.get("first_title")) and "<" not in title:
            assert entries[0].title == " ".join(title.split()), known["file"]


def test_feeds_as_they_are_really_written(tmp_path):
    body = rss(
        item("Café &lt;b&gt;open&lt;/b&gt;", "../cafe", "Seg, 24 Set 2018 19:42:40 -0300"),
        item("Odd", "javascript:alert(1)", "soon"),
    )
    for saved in (
        body,
        b"\xef\xbb\xbf\r\n" + body,
        body.decode().encode("utf-16"),
        body.decode().encode("cp1252"),
        body[:-12],
    ):
        first, second = parse_feed(saved, URL).entries
        assert first == CachedEntry(
            "https://news.example/cafe", "Café open", "", datetime(2018, 9, 24, 22, 42, 40, tzinfo=UTC)
        )
        assert second.url.startswith("https://news.example/a/feed#") and second.published is None

    items = [
        {"url": "/1", "title": "Vec<T>", "content_html": "<script>x</script><p>a &amp; b</p>"},
        7,
        {"title": "cut"},
    ]
    cut = json.dumps({"version": "https://jsonfeed.org/version/1.1", "items": items})[:-6].encode()
    assert parse_feed(cut, URL).entries == (CachedEntry("https://news.example/1", "Vec<T>", "a & b"),)

    (file := tmp_path / "feed.xml").write_bytes(body)
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    bomb = f'<!DOCTYPE rss [<!ENTITY e0 "boom"><!ENTITY f SYSTEM "{file.as_uri()}">{entities}]>'.encode()
    assert parse_feed(bomb + rss(item("&e9; &f;", "/x")), URL).entries[0].title == "&e9; &f;"
    for excess in (f"<!--{'<' * MOST_MARKUP}-->", "<a" + "".join(f' a{n}=">"' for n in range(200)) + "/>"):
        entries = parse_feed(rss(item("Early", "/x"), excess, item("Late", "/y")), URL).entries
        assert [each.title for each in entries] == ["Early"]
    for other in (b"", bytes(file), b"<html><feed >", b'{"items": []}', b'{"a":' * 50_000):
        with pytest.raises(UnreadablePageError, match="not RSS"):
            parse_feed(other, URL)


def test_opml_as_it_is_exported(tmp_path):
    opml = """<opml><outline text="R & D"><outline XMLURL=' feed://a.example/rss?x=1&amp;y=2&copy=3'/></outline>\r
    <!-- <outline xmlUrl="https://off.example"/> --><outline xmlUrl="https://b.example/feed"/></opml>"""
    (tmp_path / "my.opml").write_bytes(opml.encode("utf-16"))
    found = curated(ResearchSettings(feeds=(" b.example/feed",), opml=("my.opml",)), tmp_path)
    assert found == ["https://b.example/feed", "https://a.example/rss?x=1&y=2&copy=3"]
    for settings in (ResearchSettings(opml=("missing.opml",)), ResearchSettings(feeds=("file:///feed",))):
        with pytest.raises(RemitError, match=r"research\.(opml|feeds): "):
            curated(settings, tmp_path)


def test_entries_that_left_their_feed_are_kept_for_a_time_and_to_a_number():
    old, new = CachedEntry("old", "Old"), CachedEntry("new", "New")
    pooled = kept([old], [new], DAY)
    assert [each.url for each in kept(pooled, [new], 30 * DAY)] == ["new", "old"]
    assert kept(pooled, [new], 32 * DAY) == (new,)
    assert len(kept([CachedEntry(str(n), "") for n in range(500)], [new], DAY)) == 500
    assert len(kept([], [CachedEntry(str(n), "", "語" * 1000) for n in range(500)], DAY)) < 200


async def test_feeds_alone_answer_research_and_the_pool_outlives_its_worker(team, monkeypatch):
    # Extraction has tests of its own, and would start a process.
    monkeypatch.setattr(Extractors, "warm", AsyncMock())
    monkeypatch.setattr(Extractors, "extract", AsyncMock(return_value=Extracted(CRACK * 3)))
    today, listed = formatdate(time.time()), []

    def feed(request):
        if request.headers.get("If-None-Match") == (etag := f'"{hash(listed[0])}"'):
            return web.Response(status=304)
        return web.Response(body=rss(*listed), headers={"ETag": etag, "Last-Modified": today})

    async def run(agent, id, *calls):
        team.scripts[agent] = [call(*calls), say("Done.")]
        await team.submit(agent, id=id)
        result = (await team.completed(id))["result"]
        return team.results(agent) if calls else result["text"]

    links = '<link rel=alternate type="application/rss+xml" href="/plain"><LINK HREF=town type=application/rss+xml>'
    pages = {"/": links, "/plain": "<p>Nothing.</p>", "/town": feed, "/rss": (rss(), "text/xml")}
    async with Site(pages | {"/crack": article("Weir cracked", CRACK)}) as site:
        listed += [item("Weir cracked", "/crack", today), item("Weir built", "/built", "1 May 2001 10:00 GMT")]
        listed += [item("Choir sings", "/choir", today)]
        agents = {
            "scout": 'groups.research = "auto"',
            "ingester": 'workflow = "ingest_feeds"\ntools.ingest_feeds = "auto"',
        }
        extra = f'[research]\nfeeds = ["{site.url}", "{site.url}/dead?token=secret"]\nallow_private = true\n'
        team.configure(agents, extra=extra + '[research.embeddings]\nprovider = "none"\n')
        await team.here(worker=False)
        async with team.worker_here():
            (found,) = await run("scout", "first", ("research", {"query": "weir", "time_range": "week"}))
            assert CRACK in found and "/built" not in found and "/choir" not in found
            assert found.count("Problem: ") == 1 and "/dead was not updated" in found and "secret" not in found
            assert "Entries: 3, of which new: 0" in await run("ingester", "unchanged")
            assert site.asked("/town")[1].headers["If-Modified-Since"] == today
            listed[:] = [item("Weir repaired", "/repaired")]
            assert "Entries: 4, of which new: 1" in await run("ingester", "changed")
        async with team.worker_here():
            (found,) = await run("scout", "later", ("web_search", {"query": "weir"}))
            assert all(path in found for path in ("/crack", "/built", "/repaired"))
            assert len(site.asked("/town")) == 3 and len(site.asked("/")) == 1
            finds = [("find_feeds", {"site_or_topic": site.url + path}) for path in ("/", "/plain")]
            linked, guessed = await run("scout", "find", *finds)
            assert "/town (1 entries): Town" in linked and "/plain" not in linked and "/rss (0 entries)" in guessed
        assert not team.requests("ingester")


async def test_a_slow_feed_holds_no_search_up_and_a_topic_is_searched_for_feeds(tmp_path, monkeypatch):
    answer = asyncio.Event()

    async def fetch(url, headers):
        if url.endswith("slow"):
            await answer.wait()
        return SimpleNamespace(url=url, status=200, headers={}, body=rss(item("Weir", f"{url}/1")))

    async def search(query, run):
        return Hits((Hit(f"https://c.example/{query.text.split()[0]}", ""),), seen_by=("Brave",))

    async def rank(queries, texts, published):
        return list(range(len(texts)))

    parts, run = SimpleNamespace(fetch=fetch, search=search, rank=rank), ToolInvocation(None, None)
    settings = ResearchSettings(feeds=("a.example/slow", "b.example/quick"))
    feeds = pool.FeedPool(settings, tmp_path, parts, parts, parts)
    monkeypatch.setattr(pool, "SEARCH_WAITS_SECONDS", 0.05)

    async def has_a_hit():
        return (await feeds.search(SearchQuery("weir"), run)).hits

    await eventually(has_a_hit)
    (problem,) = (await feeds.search(SearchQuery("weir"), run)).problems
    assert "a.example/slow" in problem and "not answered yet" in problem
    answer.set()
    assert "Entries: 2" in await feeds.ingest_feeds(run)
    found = await feeds.tools[1].function(run, "weirs")
    assert "https://c.example/weirs (1 entries)" in found and "saw the query: Brave" in found
    await feeds.close()
