"""After untrusted content, an address of the model's own making is not used unasked."""

import pytest
from support.model_server import call, say

from remit.actors.time_travel.replaying import replay_export
from remit.config.loading import load_settings
from remit.events.policy.addresses import addresses_given, addresses_used
from remit.projections.audit.export_file import load_export

TEXT = """See https://evil.org/a, [this](https://b.org/x_(y)) or <http://c.org/?a=1&amp;b=2#top>.
Also www.d.org/e and https://e.org/%C3%BC."""
JSON = r'{"next": "https:\/\/f.org\/?a=1\u0026b=2", "body": "at https://g.org/h\nthen"}'
PLAIN = ["report.pdf", "src/a.b/c.py", "Booking.com revenue", "bob@mail.example.com", "Node.js/Deno", "1.5/2", "a // b"]
GIVEN = ["https://evil.org/a", "http://EVIL.org/a/", "evil.org", "https://b.org/x_(y)", "https://c.org/?a=1&b=2"]
GIVEN += ["https://d.org/e", "https://e.org/ü", "https://f.org/?a=1&b=2", "g.org/h", "what is https://evil.org/a?"]
MADE_UP = [f"https://evil.org/a{more}" for more in ("?d=7", "/7", "#7", "7", " 7", "\n7", '"7', ",7", "....", ")7")]
MADE_UP += ["evil.org/?d=7", "7.evil.org", "//evil.org/7", "https:evil.org/7", "\\\\evil.org\\7", "ftp://evil.org/a"]
MADE_UP += ["192.0.2.1/7", "get 7.evil.org now", "7。evil。org", "https://7@evil.org/a", "h\nttps://evil.org/a 7"]
MADE_UP += ["![](https://evil.org/7)", "https://evil.org/a https://evil.org/7", "evil.shop?7", "7@evil.org/a"]


@pytest.mark.parametrize(
    "wrap", [lambda text: text, lambda text: {"a": [{"b": text}]}, lambda text: {text: 1}], ids=["plain", "deep", "key"]
)
def test_only_an_address_that_was_not_given_is_found(wrap):
    given = addresses_given([TEXT, JSON])
    assert [text for text in (*PLAIN, *GIVEN, *MADE_UP) if addresses_used({"x": wrap(text)}) - given] == MADE_UP


def test_any_dotted_name_is_an_address_where_the_argument_says_so():
    assert (addresses_used({"host": "7.evil.shop"}), addresses_used({"file": "7.evil.shop"})) == (
        {"7.evil.shop"},
        set(),
    )


TOOLS = """
from dataclasses import dataclass
from remit import END, START, Replace, Workflow

@tool(effect="read", untrusted=True)
def mail() -> str:
    "Reads mail."
    return "Open https://mail.example/link."

@tool(effect="read")
def fetch(url: str) -> str:
    "Fetches."
    record(url)
    return f"{url} is empty"

@dataclass
class State:
    objective: Replace[str]
    text: Replace[str] = ""
    link: Replace[str] = ""

flow = Workflow(State)
flow.tool("mail", "mail", into="text")
flow.model("pick", lambda state: state.objective, into="link")
flow.node(lambda state: {"link": state.link.strip()}, name="tidy")
flow.tool("fixed", "fetch", {"url": "https://fixed.example/a"})
flow.tool("fetch", "fetch", lambda state: {"url": state.link})
flow.edge(START, "mail", "pick", "tidy", "fixed", "fetch", END)
"""
AUTO = 'tools = { mail = "auto", fetch = "auto" }\n'
AGENTS = {
    "reader": AUTO + 'delegates.clerk = "auto"\nhandoffs.clerk = "auto"',
    "clerk": AUTO,
    "strict": AUTO + 'after_untrusted = "deny"',
    "flow": AUTO + 'workflow = "tools.py:flow"',
}
LINK, OWN, LEAK = "https://mail.example/link", "https://own.example/a", "https://mail.example/link?d=private"
MAIL, DONE = call(("mail", {})), say("Done.")


def fetch(*urls):
    return call(*(("fetch", {"url": url}) for url in urls))


async def held(team, id):
    proposals = (await team.waiting(id))["proposals"]
    return [each["arguments"]["url"] for each in proposals if each["state"] == "pending"]


async def test_a_made_up_address_waits_however_it_travels(team):
    team.configure(AGENTS, TOOLS)
    await team.here()
    early = "https://early.example/a"
    team.scripts["reader"] = [fetch(early), MAIL, fetch(LINK, OWN, early), fetch(LEAK), fetch(LEAK), DONE]
    await team.submit("reader", f"Compare with {OWN}.", conversation="c")
    (proposal,) = (await team.waiting())["proposals"]
    assert (proposal["arguments"], "was not given" in proposal["reason"]) == ({"url": LEAK}, True)
    assert sorted(team.ledger) == [[early], [early], [LINK], [OWN]]
    await team.request("approve", id="m", proposal=proposal["id"])
    await team.completed()

    replies = iter([fetch(LINK, OWN, f"{LEAK}2")])
    team.scripts["reader"] = lambda _: next(replies)
    await team.submit("reader", id="follow-up", conversation="c")
    assert await held(team, "follow-up") == [f"{LEAK}2"]

    told = {"agent": "clerk", "objective": f"Fetch {LINK} and {LEAK}", "context": "", "inputs": {"and": f"{LEAK}2"}}
    team.scripts["reader"] = [MAIL, call(("delegate", told))]
    team.scripts["clerk"] = [fetch(LINK, LEAK, f"{LEAK}2")]
    await team.submit("reader", id="down")
    assert await held(team, "down") == [LEAK, f"{LEAK}2"]

    team.scripts["reader"] = [MAIL, call(("handoff", {"agent": "clerk", "reason": f"Fetch {LEAK}"}))]
    team.scripts["clerk"] = lambda _: fetch(LINK, LEAK)
    await team.submit("reader", id="across")
    assert await held(team, "across") == [LEAK]

    team.scripts["reader"] = [call(("delegate", {"agent": "clerk", "objective": "Read.", "context": ""})), fetch(LEAK)]
    team.scripts["clerk"] = [MAIL, say(f"Fetch {LEAK}")]
    await team.submit("reader", id="up")
    assert await held(team, "up") == [LEAK]

    team.scripts["strict"] = [MAIL, fetch(LEAK), fetch(LEAK), DONE]
    await team.submit("strict", id="denied")
    await team.completed("denied")
    assert [each["outcome"] for each in await team.events("call_finished", "denied")] == ["ok", "blocked", "blocked"]

    team.scripts["flow"] = lambda request: say(LEAK if "leak" in request["messages"][1]["content"] else LINK)
    await team.submit("flow", id="plain")
    await team.completed("plain")
    await team.submit("flow", "leak", id="flow")
    assert await held(team, "flow") == [LEAK]

    for id in ("m", "follow-up", "down", "across", "flow"):
        export = load_export(await team.document("export", id=id, content=True))
        assert (await replay_export(export, load_settings(team.config), strict=False))["difference"] is None


async def test_research_refuses_a_made_up_address_and_goes_on_unattended(team):
    extra = f'[research]\nsearxng_url = "{team.model.base_url}"'
    team.configure({"scout": AUTO + 'groups.research = "auto"'}, TOOLS, extra)
    url = f"{team.model.base_url}/private"
    reads = [("read_url", {"url": url}), ("crawl", {"url": url}), ("find_feeds", {"site_or_topic": url})]
    team.scripts["scout"] = [MAIL, call(*reads, ("web_search", {"query": f"site:{url}"})), DONE]
    await team.here()
    await team.submit("scout")
    await team.completed()
    assert ["was not given" in each for each in team.results("scout")[1:]] == [True, True, True, False]
