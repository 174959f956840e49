"""Every page but missions and the inbox, in one browser."""

from functools import partial

from playwright.async_api import expect
from support.browser import console
from support.devices import Fleet, named_worker
from support.model_server import call, say

from remit.actors.grants.issue import GrantIssuer
from remit.broker.home import Home
from remit.config.loading import load_settings
from remit.gateway.serve import serving
from remit.tools.research.settings import USES

MARKUP = "<img src=x><b>milk</b>"
FLOW = """
from dataclasses import dataclass
from remit import END, START, Replace, Workflow

@dataclass
class State:
    objective: Replace[str]

flow = Workflow(State)
for name in ("draft", "facts", "tone", "review", "send"):
    flow.model(name, lambda state: state.objective, into="objective", visits=3)
flow.edge(START, "draft")
flow.edge("draft", ["facts", "tone"])
flow.edge(["facts", "tone"], "review")
flow.branch("review", lambda state: "send", to=["send", "draft", END])
flow.edge("send", END)
"""
AGENTS = {"aide": f'description = "Buys {MARKUP}"\nmemory = true\nmodules = ["todo"]\napprovers = ["me"]'}
EXTRA = """
[agents.letter]
workflow = "flows.py:flow"
[research.providers]
brave.who = ["*"]
exa.who = ["*"]
"""
EMPTY = {
    "audit": "Nothing has happened",
    "spending": "No model was called",
    "schedules": "No schedules yet",
    "records": "It is empty",
    "memory": "Nothing is remembered",
    "grants": "You need no grants",
}


class Visitor:
    def __init__(self, page):
        self.page = page
        page.set_default_timeout(15_000)

    async def open(self, place, text):
        await self.page.evaluate("place => location.hash = place", f"#/{place}")
        await self.sees(text)

    async def sees(self, text):
        await expect(self.page.get_by_role("main")).to_contain_text(text, timeout=15_000)
        assert await self.page.locator("main img").count() == 0

    async def press(self, name, within="main"):
        await self.page.locator(within).get_by_role("button", name=name, exact=True).press("Enter")

    async def confirm(self, name):
        await self.press(name)
        await self.press(name, "dialog")

    async def is_offered(self, *names):
        """These buttons and no others, and nothing to type into if there is none."""
        await expect(self.page.get_by_role("main").get_by_role("button")).to_have_text(list(names))
        assert names or await self.page.locator("main :is(input, textarea)").count() == 0

    async def fill(self, **values):
        for name, value in values.items():
            await self.page.locator(f"[name={name}]").fill(value)


async def test_each_page_shows_its_data_as_text_and_does_its_main_act(team):
    (team.folder / "flows.py").write_text(FLOW)
    team.configure(AGENTS, extra=EXTRA, model="input_price = 1000\noutput_price = 2000", lease=10)
    runtime = await team.here()
    expect.set_options(timeout=20_000)
    async with console(runtime, team.url) as sign_in:
        ann = Visitor(await sign_in("ann"))
        for place, text in EMPTY.items():
            await ann.open(place, text)
        team.scripts["aide"] = [call(("remember", {"text": MARKUP}), ("todo_create", {"title": MARKUP})), say("Done.")]
        await team.submit("aide", MARKUP, user="ann")
        (proposal,) = (await team.waiting(user="ann"))["proposals"]
        await team.request("approve", "ann", id="m", proposal=proposal["id"], feedback="Oat, please")
        await team.completed(user="ann")
        team.scripts["aide"] = [say("Done.")]
        for walk in (reports, agents, records, memory, search, schedules):
            await walk(ann, partial(team.request, user="ann"))
        await grants(team, runtime, sign_in)


async def reports(ann, request):
    await ann.open("audit", MARKUP)
    await ann.page.get_by_text("Filters").press("Enter")
    await ann.fill(type="proposal_decided")
    await ann.press("Filter")
    await expect(ann.page.locator(".audit li")).to_have_count(1)
    await ann.sees("ann approved todo_create")
    assert ann.page.url.endswith("#/audit?type=proposal_decided")
    assert await ann.page.locator(".audit .where a").get_attribute("href") == "#/missions/m"
    await ann.open("spending", "Cost by model")
    (usage,) = (await request("usage"))["usage"]
    await expect(ann.page.locator(".totals")).to_contain_text(f"Tokens{usage['tokens']:,}Calls2")


async def agents(ann, _):
    await ann.open("agents", "Workflow of 5 nodes")
    await ann.fill(q="buys")
    await ann.press("Search")
    await expect(ann.page.locator("main h2")).to_have_text(["aide"])
    await ann.open("agents/letter", "Dashed ways")
    drawn = [await ann.page.locator(f".workflow .{kind}").count() for kind in ("node", "join", "conditional", "loop")]
    assert drawn == [7, 2, 3, 1]


async def records(ann, request):
    await ann.open("records/todo?q=milk", MARKUP)
    await ann.page.get_by_role("link", name=MARKUP).press("Enter")
    await ann.sees("Approved by ann: Oat, please")
    await ann.press("Edit")
    await ann.fill(title="Bread", tags="shop\n today ", due="2027-03-04")
    await ann.page.get_by_label("Done").check()
    (record,) = (await request("record_list", module="todo"))["records"]
    await request("record_update", record=record["record"], values={"title": "Rolls"})
    await ann.press("Save", "dialog")
    await ann.page.get_by_text("Title is now “Rolls”").wait_for()
    await ann.press("Save", "dialog")
    await ann.sees("3 changes")
    (record,) = (await request("record_list", module="todo"))["records"]
    assert [record["values"][key] for key in ("title", "tags", "done")] == ["Bread", ["shop", "today"], True]
    await ann.confirm("Delete")
    await ann.sees("It is empty")
    await ann.press("New record")
    await ann.fill(title="Eggs")
    await ann.page.keyboard.press("Escape")
    await expect(ann.page.locator("dialog [name=title]")).to_have_value("Eggs")
    await ann.press("Save", "dialog")
    await ann.sees("Eggs")


async def memory(ann, request):
    await ann.open("memory/aide", MARKUP)
    await ann.fill(text="Call me Jo.")
    await request("memory_notes", agent="aide", text="From my phone.")
    await ann.press("Save notes")
    await ann.sees("They are now “From my phone.”")
    await ann.press("Save notes")
    await ann.page.get_by_text("Your notes are saved.").wait_for()
    await ann.fill(text="Not saved yet.")
    await ann.confirm("Forget")
    await ann.sees("Nothing is remembered")
    await expect(ann.page.locator("[name=text]")).to_have_value("Not saved yet.")
    assert (await request("memory_notes", agent="aide"))["text"] == "Call me Jo."


async def search(ann, request):
    await ann.page.set_viewport_size({"width": 390, "height": 800})
    await ann.open("search", "Not open to you: Tavily")
    await expect(ann.page.get_by_role("link", name="Search services")).to_be_in_viewport()
    await ann.page.set_viewport_size({"width": 1280, "height": 720})
    brave, exa = (f"section:has(h2:text-is('{name}'))" for name in ("Brave", "Exa"))
    await ann.page.locator(exa).get_by_label("API key").fill("half-a-key")
    await ann.page.locator(brave).get_by_label("API key").fill("a-key-for-tests")
    await ann.page.locator(brave).get_by_label("finds nothing").check()
    await ann.press("Save", brave)
    await ann.sees("Remove key")
    await expect(ann.page.locator(exa).get_by_label("API key")).to_have_value("half-a-key")
    assert (await request("provider_list"))["providers"][0]["uses"] == ["fallback"]


async def schedules(ann, request):
    await ann.open("schedules", "No schedules yet")
    await ann.press("New schedule")
    await ann.fill(id="brief", objective=MARKUP, moment="teatime")
    await ann.press("Add", "dialog")
    await expect(ann.page.get_by_role("alert")).to_contain_text("write it like")
    await ann.fill(moment="9am")
    await ann.page.locator("dialog summary").press("Enter")
    await ann.fill(inputs=f'{{"account": {2**53 + 1}}}')
    await ann.press("Add", "dialog")
    await ann.sees("Next runs")
    await ann.sees(f'"account": {2**53 + 1}')
    await ann.press("Run now")
    await ann.sees("brief-")
    await ann.press("Pause")
    await ann.sees("Resume")
    await ann.open("schedules", "Next runLast run")
    await ann.open("schedules/brief", "Paused by")
    await ann.press("Resume")
    await ann.sees("Next runs")
    await ann.confirm("Delete")
    await ann.sees("No schedules yet")


async def grants(team, runtime, sign_in):
    async with Fleet(team, runtime) as fleet, named_worker(team, runtime) as worker:
        one = await fleet.add(runs=True, agent='modules = ["todo"]\nmemory = true')
        await one.device.sync()
        issuer = GrantIssuer(one.device, one.runtime)
        draft = await issuer.draft("night", worker.fingerprint, ["todo"])
        grant = await issuer.for_mission(draft, "g", {"agent": "a", "objective": "Go."})
        await one.device.sync()
        me = Visitor(await sign_in("me"))
        await me.open("grants", "Revoke it on one of your devices")
        await me.sees("allowed")
        assert "device" in (await team.request("grant_revoke", id=grant.id))["error"]["message"]
        assert (await one.request("grant_list"))["on_device"]
        await one.request("grant_revoke", id=grant.id)
        await one.device.sync()
        await me.open("grants?", "ended")
        await zero_knowledge(team, one, me, sign_in)


async def zero_knowledge(team, one, me, sign_in):
    """The server offers nothing that needs the user's key. Their device offers it all."""

    def reply(request):
        """Only the missions about tea wait, whatever else is still running."""
        return call(("todo_create", {"title": "Tea"})) if "Tea?" in str(request["messages"]) else say("Done.")

    one.scripts["a"] = team.scripts["aide"] = reply
    await one.submit("a", id="over", conversation="over")
    await one.completed("over")
    await one.submit("a", "Tea?", id="open")
    await one.waiting("open")
    await one.device.sync()
    pages = {
        "missions": ("tokens", ["Attach files", "Start", "Search"]),
        "missions/over": ("Step 1", ["Fork", "Step 1", "Attach files", "Send"]),
        "missions/open": ("Step 1", ["Cancel", "Approve", "Edit", "Reject", "Step 1"]),
        "inbox": ("Open the mission", ["Approve", "Edit", "Reject"]),
        "schedules": ("No schedules yet", ["New schedule"]),
        "records": ("It is empty", ["New record", "Search"]),
        "memory/a": ("Nothing is remembered", ["Save notes"]),
        "search": ("API key", ["Save"] * len(USES)),
    }
    home, settings = Home(one.folder / "console"), load_settings(one.config)
    async with serving(one.runtime, home, ("127.0.0.1", 0), settings) as served:
        device = Visitor(await sign_in("me", one.runtime, served.url))
        for place, (text, buttons) in pages.items():
            await me.open(place, text if place.startswith(("missions", "inbox")) else "one of your devices")
            await me.is_offered()
            await device.open(place, text)
            await device.is_offered(*buttons)
        await device.page.close()

    # Another user's mission is not under their key.
    await team.submit("aide", "Tea?", id="shared", user="ann")
    await team.waiting("shared", "ann")
    await me.open("inbox", "for ann")
    await me.is_offered("Approve", "Edit", "Reject")
