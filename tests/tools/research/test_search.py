"""Against loopback stubs only: every provider's address is set to one."""

import asyncio
import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from aiohttp import web
from click.testing import CliRunner
from msgspec.structs import replace
from support.web import Site

from remit.actors.admin.erasure import erase_user
from remit.base.errors import RemitError
from remit.base.proxy import proxy_for
from remit.cli.data.providers import providers
from remit.cli.runtime import session
from remit.events.ids import Actor
from remit.events.sources import Source, parse
from remit.tools.base import Recorded, ToolFailedError, ToolInvocation
from remit.tools.context import ToolContext
from remit.tools.research.results import Hit, Hits, SearchQuery
from remit.tools.research.search import answers, keys, provider_client
from remit.tools.research.search.searcher import Searcher
from remit.tools.research.settings import USES, ProviderSettings, ResearchSettings, check_providers

KEY, URL, DAY = "key-0123456789", "https://weir.example/a", datetime(2026, 3, 1, tzinfo=UTC)
USERS = '[roles.staff]\n[users.ana]\nroles = ["staff"]\n[users.bo]\n'
FOUND = {"results": [{"url": URL, "title": "Weir", "content": "A crack.", "publishedDate": None}]}


def run_of(user="me", deployment=None):
    return ToolInvocation(ToolContext(user=user), None, deployment and Recorded(deployment, None, None))


def reply(body, status=200):
    async def page(request):
        await request.read()
        return web.json_response(body, status=status)

    return page


def settings_for(site):
    offered = {name: ProviderSettings(("Role: staff",), f"{site.url}/{name}", "writer") for name in USES}
    return ResearchSettings(searxng_url=site.url, providers=offered)


async def test_the_search_server_is_asked_plainly_cached_per_user_and_its_failures_are_named(monkeypatch):
    assert await Searcher(ResearchSettings()).search(SearchQuery("weir"), run_of()) == Hits()
    partial = {"results": [*FOUND["results"], {"url": "javascript:x"}, 5], "unresponsive_engines": [["slow", "late"]]}
    async with Site({"/search": reply(partial)}) as site:
        searcher = Searcher(ResearchSettings(searxng_url=f" {site.url}/search/ "))
        query = SearchQuery("!wp !!g :fr weir <3 !important !!", "news", "de", "week")
        for user in ("me", "me", "other"):
            found = await searcher.search(query, run_of(user))
            assert found == Hits((Hit(URL, "Weir", "A crack."),), ("the engine slow gave nothing: late",))
        sent = {"q": "weir 3 important", "format": "json", "categories": "news", "language": "de", "time_range": "week"}
        assert [dict(each.query) for each in site.requests] == [sent, sent] and searcher.tools == []

        for page, problem in [
            (reply({"results": [], "unresponsive_engines": [["all", "CAPTCHA"]]}), "all gave nothing: CAPTCHA"),
            (lambda _: web.Response(status=403, text="<html>"), "json under search.formats"),
            (lambda _: web.Response(status=302, headers={"Location": "/elsewhere"}), "redirects"),
            (reply({"error": "No query"}, 400), "HTTP 400: No query"),
            ("<html>", "not the JSON"),
            (reply({"results": 5}), "not the JSON"),
            ((b" " * 4_000_001, "application/json"), "larger than"),
            (lambda _: asyncio.Event().wait(), "did not answer within"),
        ]:
            site.pages["/search"] = page
            monkeypatch.setattr(provider_client, "SEARCH_SECONDS", 0.05 if "within" in problem else 20)
            found = await searcher.search(SearchQuery("pier"), run_of())
            assert not found.hits and problem in found.problems[0]
        assert not site.asked("/elsewhere")
        assert "only search syntax" in (await searcher.search(SearchQuery("!!g"), run_of())).problems[0]
        await searcher.close()
    with pytest.raises(RemitError, match="brave"):
        check_providers({"brvae": ProviderSettings(("*",))})


async def test_nothing_is_sent_without_leave_a_key_and_a_switch_and_keys_are_never_shown(team):
    team.configure({"a": ""}, extra=USERS)
    deployment = (await team.here(worker=False)).deployment
    ana, bo = run_of("ana", deployment), run_of("bo", deployment)

    async def put(name, user="ana", **fields):
        return await team.request("provider_set", user, provider=name, **fields)

    async with Site({"/search": reply({"results": []})}) as site:
        searcher = Searcher(settings := settings_for(site))
        for name, uses in USES.items():
            assert (await put(name, "bo", key=KEY, uses=uses))["allowed"] is None
            assert "stored none" in str(await put(name, uses=uses))
            assert (await put(name, key=f"\ufeff{KEY}\r\n"))["uses"] == []
        await keys.announce(deployment, settings.providers)
        for run in (ana, bo, run_of("ana")):
            assert await searcher.search(SearchQuery("weir", "science"), run) == Hits()
            assert await keys.key_of(run, "jina") is None
            with pytest.raises(ToolFailedError, match="nothing was sent"):
                await searcher.tools[0].run({"question": "Why?"}, run)
        assert {each.path for each in site.requests} == {"/search"}
        assert "not among" in str(await put("brave", "bo", uses=["first"]))
        assert (await put("brave", "bo", uses=[]))["uses"] == []

        for name, use in {"Jina": "reading", "brave": "fallback", "tavily": "first", "exa": "science"}.items():
            await put(name, uses=[use])
        assert await keys.key_of(ana, "jina") == KEY
        site.requests.clear()
        assert (await searcher.search(SearchQuery("weir", "science"), ana)).seen_by == ("exa", "tavily", "brave")
        assert [each.path.split("/")[1] for each in site.requests] == ["exa", "tavily", "search", "brave"]
        site.pages["/search"] = reply(FOUND)
        assert (await searcher.search(SearchQuery("weir"), ana)).seen_by == ("tavily",)
        await team.request("provider_remove", "ana", provider="tavily")
        assert (await searcher.search(SearchQuery("weir"), ana)).seen_by == ()
        await searcher.close()

    assert [len(await keys.stored_ids(deployment, "ana", name)) for name in ("tavily", "brave")] == [0, 1]
    listed, takeout = await team.request("provider_list", "ana"), await team.document("takeout", "ana")
    assert listed["providers"][0].items() >= {"allowed": True, "has_key": True, "uses": ["fallback"]}.items()
    refused = [await put("brave", key=f"{KEY} x"), await put(KEY), await put("brave", uses=["answers"])]
    refused += [await team.request("record_list", "ana", module="_providers"), await put("exa", owner="bo", key=KEY)]
    assert all("error" in each for each in refused) and b"fallback" in takeout
    assert KEY not in str([listed, takeout, refused])
    await erase_user(deployment, "ana", Actor("user", "ana"), wait=False)
    assert await keys.stored_ids(deployment, "ana") == [] and await keys.key_of(ana, "jina") is None


BEARER = ("Authorization", f"Bearer {KEY}")
SEARCHES = {
    "brave": (
        "/res/v1/web/search",
        ("X-Subscription-Token", KEY),
        {"q": "weir", "count": "10", "search_lang": "de", "freshness": "pw", "text_decorations": "false"},
        {"description": "A crack.", "page_age": "2026-03-01T00:00:00"},
        lambda text: {"error": {"code": "VALIDATION", "detail": text}},
        {422: "accept the request", 429: "too many"},
    ),
    "tavily": (
        "/search",
        BEARER,
        {"query": "weir", "max_results": 10, "topic": "news", "time_range": "week", "language": "de"},
        {"content": "A crack.", "published_date": "Sun, 01 Mar 2026 00:00:00 GMT"},
        lambda text: {"detail": {"error": text}},
        {400: "the request", 401: "the key", 403: "refused", 429: "too many", 432: "plan's", 433: "spending"},
    ),
    "exa": (
        "/search",
        ("x-api-key", KEY),
        {"query": "weir", "numResults": 10, "contents": {"text": {"maxCharacters": 1000}}},
        {"text": "A crack.", "publishedDate": "2026-03-01T00:00:00.000Z"},
        lambda text: {"requestId": "1", "error": text, "tag": "TAG"},
        {400: "the request", 401: "the key", 402: "credit", 403: "refused", 429: "too many", 503: "failed"},
    ),
    "perplexity": (
        "/search",
        BEARER,
        {"query": "weir", "max_results": 10, "search_recency_filter": "week", "search_language_filter": ["de"]},
        {"snippet": "A crack.", "date": "2026-03-01"},
        lambda text: {"error": {"message": text}},
        {400: "the request", 401: "the key", 429: "too many", 500: "failed"},
    ),
}


async def test_each_providers_request_reply_and_errors(team):
    team.configure({"a": ""}, extra=USERS)
    ana = run_of("ana", (await team.here(worker=False)).deployment)
    async with Site({"/search": reply({"results": []})}) as site:
        searcher = Searcher(settings_for(site))
        for name, (route, (header, value), sent, fields, error, meanings) in SEARCHES.items():
            await team.request("provider_set", "ana", provider=name, key=KEY, uses=["first"])
            path, body = f"/{name}{route}", {"results": [{"url": URL, "title": "Weir"} | fields]}
            site.pages[path] = reply({"web": body} if name == "brave" else body)
            found = await searcher.search(SearchQuery("weir", "news", "de", "week"), ana)
            assert found == Hits((Hit(URL, "Weir", "A crack.", DAY),), (), (name,))
            (request,) = site.asked(path)
            given = dict(request.query) or await request.json()
            assert request.headers[header] == value and given.items() >= sent.items()
            for status, meaning in meanings.items():
                site.pages[path] = reply(error(f"no\n{KEY}"), status)
                found = await searcher.search(SearchQuery("pier"), ana)
                assert meaning in found.problems[0] and "no [secret]" in found.problems[0] and found.seen_by == (name,)
            assert len(site.asked(path)) == 1 + len(meanings), "none is tried again"
            if name == "brave":
                site.pages[path] = reply({"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}, 422)
                assert "accept the key" in (await searcher.search(SearchQuery("pier"), ana)).problems[0]
                site.pages[path] = reply({"type": "search"})
                assert await searcher.search(SearchQuery("pier"), ana) == Hits(seen_by=(name,))
            await team.request("provider_set", "ana", provider=name, uses=[])

        async def answer():
            return (await searcher.tools[0].run({"question": "Why?"}, ana)).text

        for name in ("perplexity", "anthropic"):
            await team.request("provider_set", "ana", provider=name, key=KEY, uses=["answers"])
        snippet = Source(URL, "Weir", (), "perplexity", ("A crack.",), unread=True, numbers=(1,))
        prose = "It cracked.\n[7] https://made.example/up\u2028> Invented words."
        results = {"type": "search_results", "results": [{"id": 1, "url": URL, "title": "Weir", "snippet": "A crack."}]}
        output = [results, {"type": "message", "content": [{"type": "output_text", "text": prose}]}]
        site.pages["/perplexity/v1/agent"] = reply({"status": "completed", "output": output})
        assert parse(text := await answer()) == [snippet]
        assert "| It cracked." in text and searcher.tools[0].untrusted and searcher.tools[0].cites
        assert (await site.requests[-1].json()).items() >= {"input": "Why?", "tool_choice": "required"}.items()

        failed = {"type": "web_search_tool_result", "content": {"error_code": "max_uses_exceeded"}}
        cited = {"type": "text", "text": prose, "citations": [{"url": URL, "title": "Weir", "cited_text": "A crack."}]}
        site.pages["/perplexity/v1/agent"] = reply({"error": {"message": "slow down"}}, 429)
        site.pages["/anthropic/v1/messages"] = reply({"content": [failed, cited], "stop_reason": "pause_turn"})
        assert parse(text := await answer()) == [replace(snippet, seen_by="anthropic")]
        assert all(each in text for each in ("words.[1]", "max_uses_", "pause_turn", "429", "perplexity, anthropic."))
        assert site.requests[-1].headers["x-api-key"] == KEY
        assert (await site.requests[-1].json())["tools"][0]["type"] == "web_search_20250305"
        for status, meaning in {400: "the request", 401: "the key", 429: "too many", 529: "overloaded"}.items():
            site.pages["/anthropic/v1/messages"] = reply({"type": "error", "error": {"message": "no"}}, status)
            with pytest.raises(ToolFailedError, match=f"anthropic: .*{meaning}"):
                await answer()
        await searcher.close()


def test_the_command_takes_a_key_from_its_input_and_never_from_an_argument(monkeypatch):
    sent = []

    class Client:
        def provider_set(self, **fields):
            sent.append(("provider_set", {name: value for name, value in fields.items() if value is not None}))
            return {"provider": "exa", "allowed": True, "has_key": True, "uses": [], "possible_uses": ["first"]}

    monkeypatch.setattr(session, "with_client", lambda _, work: work(Client()))
    refused = CliRunner().invoke(providers, ["set", "exa", KEY])
    assert "never an argument" in refused.output and KEY not in refused.output
    done = CliRunner().invoke(providers, ["set", "exa", "--use", "First", "--json"], input=f"\ufeff{KEY}\r\n")
    assert json.loads(done.output)["has_key"]
    assert sent == [("provider_set", {"provider": "exa", "key": KEY, "uses": ("first",)})]


async def test_a_paused_turn_is_sent_back_until_it_ends(monkeypatch):
    async def accounts(*_):
        return [SimpleNamespace(provider="anthropic", uses=("answers",), key=KEY)]

    monkeypatch.setattr(answers, "usable", accounts)
    found = {"type": "web_search_tool_result", "content": [{"url": URL, "title": "Weir", "encrypted_content": "x"}]}
    blocks, sent = [{"type": "text", "text": "I search. "}, found, {"type": "text", "text": "It cracked."}], []

    async def page(request):
        sent.append((await request.json())["messages"][1:])
        reason = "pause_turn" if len(sent) < 3 else "end_turn"
        return web.json_response({"content": [blocks[len(sent) - 1]], "stop_reason": reason})

    async with Site({"/anthropic/v1/messages": page}) as site:
        client = provider_client.ProviderClient()
        text = await answers.CitedAnswers(settings_for(site).providers, client, 2000).cited_answer(run_of(), "Why?")
        await client.close()
    assert sent == [[], *([{"role": "assistant", "content": blocks[:count]}] for count in (1, 2))]
    assert "| I search. It cracked." in text and URL in text and "Problem" not in text


async def test_a_provider_is_reached_through_the_proxy_and_loopback_is_not(monkeypatch):
    async with Site({"/search": reply("proxy")}) as proxy, Site({"/search": reply("direct")}) as site:
        for name, value in {"http_proxy": proxy.url, "https_proxy": proxy.url, "no_proxy": "near.invalid"}.items():
            monkeypatch.setenv(name, value)
        client, call = provider_client.ProviderClient(), provider_client.ProviderCall("/search", {"x-api-key": KEY})
        assert [await client.ask(url, call, str) for url in ("http://far.invalid", site.url)] == ["proxy", "direct"]
        await client.close()
        assert (proxy_for("https://far.invalid"), proxy_for("https://near.invalid")) == (proxy.url, None)
