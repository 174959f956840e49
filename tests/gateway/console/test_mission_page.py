"""One mission's page: retries, the timeline, forks, workflows, late writes, undo, and every type of event."""

import json
import re
from contextlib import suppress

import pytest
from formats.sampling import CLERK, CLERK_SCRIPT, FOLDER, NOTE
from playwright.async_api import expect
from support.browser import accessible, console
from support.model_server import call, say
from support.team import eventually

from remit.broker.backup.archive import ArchivedMessage, read_archive
from remit.events.crypto import commit as commits
from remit.events.crypto.signing import Roots
from remit.events.types import EVENT_TYPES
from remit.projections import replies

SAMPLES = sorted(FOLDER.glob("sample-*"))
EUROS = '\n[console]\ncurrency = "EUR"\n'
PRICES = "input_price = 1\noutput_price = 2"
TOOLS = '''
@tool(effect="read")
def look(shelf: str) -> str:
    """Looks."""
    return "2 boxes"

@tool
def pay(amount: int) -> str:
    """Pays."""
    record("paying")
    block_until("bank")
    return "paid"
'''
USERS = """
[users.me]
agents = ["*"]
tools = ["*"]
scopes = ["*"]
[users.boss]
name = "Bea"
audits = ["me"]
funds = ["me"]
"""
FLOW = """
from dataclasses import dataclass
from remit import END, START, Replace, Workflow

@dataclass
class State:
    objective: Replace[str]

flow = Workflow(State)
for name in ("draft", "polish"):
    flow.model(name, lambda state: state.objective, into="objective")
flow.tool("settle", "pay", lambda state: {"amount": 5})
flow.edge(START, "draft")
flow.edge("draft", "polish")
flow.edge("polish", "settle")
flow.edge("settle", END)
"""
CODE = """
async def agent(run):
    stock = await run.call("look", {"shelf": "top"})
    return (await run.model([run.opening, stock.text])).text
"""
RENDER = """async (missions) => {
  const pages = ["tree", "progress", "timeline"].map((name) => import(`./console/pages/mission_${name}.js`));
  const [{ Tree }, { Progress }, { timeline, eventRow }] = await Promise.all(pages);
  const { h } = await import("./console/lib/dom.js");
  const main = h("div");
  for (const { get, log } of missions)
    for (const events of [log, log.map((event) => ({ ...event, content: null }))]) {
      const [tree, progress] = [new Tree({ id: get.id, owner: get.user }, true), new Progress()];
      for (const event of events) tree.onEvent(event), progress.onEvent(event);
      tree.onMission(get);
      progress.nodeStates(get);
      main.append(h("div", tree.element, timeline(events, get), events.map(eventRow)));
    }
  return [[...main.querySelectorAll(".event")].map((row) => row.dataset.type), main.textContent];
}"""


def stored_missions(sample):
    """Those that the sample's user is shown, and one with the events of all its users, whose content is blank."""
    shown = list(json.loads((sample / "expected.json").read_text())["missions"].values())
    root, log = Roots(json.loads((sample / "secrets.json").read_text())["key"]).wrapping, []
    with (sample / "backup").open("rb") as file:
        for frame in read_archive(file, root):
            if isinstance(frame, ArchivedMessage) and frame.subject.startswith("remit.log."):
                with suppress(commits.UnreadableError):  # One is damaged on purpose.
                    envelope = commits.from_bytes(frame.data).envelope
                    opened = replies.Opened(envelope, *commits.join(envelope, None), readable=True)
                    log += [replies.event(opened, index) for index in range(len(opened.events))]
    return [*shown, {"get": shown[0]["get"], "log": log}]


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def link(place, name):
    return place.get_by_role("link", name=name, exact=True)


async def usable(page):
    """Checks the page on a wide light screen and on a narrow dark one."""
    for width, scheme in ((375, "dark"), (1280, "light")):
        await page.set_viewport_size({"width": width, "height": 800})
        await page.emulate_media(color_scheme=scheme)
        await accessible(page)


@pytest.fixture(autouse=True)
def patient():
    expect.set_options(timeout=20_000)


async def test_a_failed_mission_is_retried_timed_forked_and_compared(team):
    team.configure({"keeper": 'tools = { look = "auto" }'}, TOOLS, USERS + EUROS, model=PRICES, lease=10)
    team.scripts["keeper"] = [call(("look", {"shelf": "top"}), usage=(300, 100)), say("Two are left.")]
    runtime = await team.here()
    await team.submit("keeper", "What is left?", limits={"steps": 1}, inputs={"room": "cellar"})
    assert (await team.ended())["state"] == "failed"
    assert "up to the agent's limits" in (await team.request("retry", id="m", steps=99_999))["error"]["message"]
    async with console(runtime, team.url) as sign_in:
        page = await sign_in()
        await page.goto(f"{team.url}/#/missions/m")
        await expect(page.locator(".inputs")).to_contain_text("cellar")
        await button(page, "Retry").click()
        await expect(page.get_by_role("dialog")).to_contain_text("Bea can add to its budget")
        await page.get_by_label("Steps").fill("2,5")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("dialog")).to_contain_text("“2,5” is not a whole number")
        await page.get_by_label("Steps").fill("3")
        await page.keyboard.press("Enter")
        await expect(page.locator(".result")).to_contain_text("Two are left.")
        await expect(page.locator(".tree")).to_contain_text("Retried from here")
        await page.locator(".call summary").press("Enter")
        await expect(page.locator(".call pre")).to_have_text([re.compile('"shelf": "top"'), "2 boxes"])

        await link(page, "Timeline").press("Enter")
        await expect(page.locator(".timeline tr > td:last-child")).to_have_text(["€0.0005", "", "€0.00002", "€0.00052"])
        await expect(page.locator(".budget")).to_contain_text("€0.00052")
        assert page.url.endswith("view=timeline")
        await accessible(page)

        team.scripts["keeper"] = lambda _: say("Plenty.")
        await button(page, "Fork").click()
        await expect(page.get_by_label("Go on from").locator("option")).to_have_text(["The beginning", "After step 1"])
        await page.get_by_label("Go on from").select_option("1")
        await page.get_by_label("Model").select_option("default")
        await button(page.get_by_role("dialog"), "Fork").click()
        await expect(page.locator(".result")).to_contain_text("Plenty.")
        await link(page, "Forked from m after step 1").click()
        await page.get_by_role("link", name="Compare with").click()
        await expect(page.locator(".comparison .differs").first.locator("td")).to_have_text(
            ["Two are left.", "Plenty."]
        )


async def test_every_type_of_event_is_shown(team):
    team.configure({"keeper": ""})
    async with console(await team.here(worker=False), team.url) as sign_in:
        page = await sign_in()
        await page.goto(f"{team.url}/#/nowhere")
        missions = [mission for sample in SAMPLES for mission in stored_missions(sample)]
        types, text = await page.evaluate(RENDER, missions)
        assert set(types) == {kind.__struct_config__.tag.partition("/")[0] for kind in EVENT_TYPES}
        assert re.findall(r".{0,40}(?:undefined|NaN|\[object|recorded: ).{0,20}", text) == []


@pytest.mark.long
async def test_nodes_late_writes_undo_and_funders(team):
    agents = {
        "letter": 'workflow = "flows.py:flow"\ntools = { pay = "propose" }',
        "payer": 'tools = { pay = "auto" }',
        "aide": 'modules = ["todo"]\ntools = { todo_create = "auto", look = "auto" }',
    }
    (team.folder / "flows.py").write_text(FLOW)
    team.configure(agents, TOOLS, USERS, model=PRICES, lease=10)
    team.scripts = {
        "payer": [call(("pay", {"amount": 5}))],
        "aide": [
            call(("look", {"shelf": "top"}), ("todo_create", {"title": "Buy tea"}), text="I will note it."),
            say("Noted."),
        ],
    }
    runtime = await team.here()
    async with console(runtime, team.url) as sign_in:
        page = await sign_in()

        async def start(agent, id, **more):
            await team.submit(agent, id=id, **more)
            await page.goto(f"{team.url}/#/missions/{id}")

        await start("letter", "flow")
        await expect(page.locator(".node.waiting")).to_contain_text("settle")
        await expect(page.locator(".task .task b")).to_have_text(["draft", "polish"])
        await expect(page.locator("main")).not_to_contain_text("remembers")
        await team.request("cancel", id="flow")
        await expect(page.locator(".node.canceled")).to_contain_text("settle")
        await usable(page)
        assert [each["steps"] for each in json.loads(await team.document("forks", id="flow"))["points"]] == [[0, 1, 2]]
        await team.request("fork", id="flow", at=2, new_id="again")
        await page.goto(f"{team.url}/#/missions/again")
        await expect(page.locator(".node.done")).to_have_count(2)
        await expect(page.locator(".node.waiting")).to_contain_text("settle")
        await link(page, "Compare").click()
        await expect(page.locator(".comparison")).to_contain_text("canceled")
        await usable(page)

        await team.request("schedule_add", id="s", agent="letter", objective="Go.", subject="mail")
        await team.waiting((await team.request("schedule_run", id="s"))["mission"])
        assert [run["outcome"] for run in (await team.request("schedule_get", id="s"))["history"]] == ["input_required"]
        await page.goto(f"{team.url}/#/schedules/s")
        await expect(page.locator("td .badge")).to_have_text(re.compile("wait|needs|input", re.IGNORECASE))

        await start("payer", "late")
        await eventually(lambda: team.ledger)
        await team.request("cancel", id="late")
        await expect(page.locator("main")).to_contain_text("pay had started and may have taken effect")
        team.open_gate("bank")
        await expect(page.locator("main")).to_contain_text("pay had started and then took effect")
        await expect(page.locator(".call .badge")).to_have_text("ok, reported late")
        await expect(page.locator("main")).not_to_contain_text("may have")

        await start(
            "aide", "tea", limits={"steps": 1}, inputs={"files": [{"file": {"name": "list.txt", "text": "tea"}}]}
        )
        async with page.expect_download() as saved:
            await page.get_by_role("button", name="list.txt").click()
        assert (await (await saved.value).path()).read_text() == "tea"
        boss = await sign_in("boss")
        await boss.goto(f"{team.url}/#/missions/tea?owner=me")
        await button(boss, "Retry").click()
        await boss.get_by_label("Steps").fill("3")
        await boss.keyboard.press("Enter")
        await expect(page.locator(".result")).to_contain_text("Noted.")
        await button(page, "Undo").click()
        await expect(page.get_by_role("dialog")).to_contain_text("Buy tea")
        await button(page, "Undo what is planned").click()
        await expect(page.locator(".mission-head")).to_contain_text("undone")
        await page.reload()
        await expect(page.locator(".call", has_text="todo_create")).to_contain_text("undone")
        for view, shown in (("Steps", ".call"), ("Timeline", ".timeline")):
            await link(page, view).click()
            await page.locator(shown).first.click()
            await usable(page)


@pytest.mark.long
async def test_the_steps_of_a_code_agent(team):
    (team.folder / "coded.py").write_text(CODE)
    team.configure({"coded": 'code = "coded.py:agent"\ntools = { look = "auto" }'}, TOOLS, lease=10)
    async with console(await team.here(), team.url) as sign_in:
        page = await sign_in()
        await team.submit("coded", id="code")
        await page.goto(f"{team.url}/#/missions/code")
        await expect(page.locator(".result")).to_contain_text("Done.")
        await expect(page.locator(".step")).to_contain_text(["made by the agent's code", "Done."])
        await expect(page.locator(".call summary")).to_contain_text('"shelf"')
        await button(page, "Step 2").click()
        await expect(page.get_by_role("dialog")).to_contain_text("2 boxes")
        assert json.loads(await team.document("forks", id="code"))["points"] == []
        await page.keyboard.press("Escape")
        await link(page, "Events").click()
        await page.locator(".event").first.click()
        await usable(page)


@pytest.mark.long
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
async def test_the_page_opens_every_mission_of_a_restored_sample(team, sample, monkeypatch):
    key = json.loads((sample / "secrets.json").read_text())["key"]
    monkeypatch.setenv("REMIT_KEY", key)
    team.configure(CLERK, NOTE)
    team.scripts["clerk"] = CLERK_SCRIPT
    status, _, errors = await team.remit(
        "restore", sample / "backup", "--moved", env=team.environment() | {"REMIT_KEY": key}
    )
    assert status == 0, errors
    runtime = await team.here()
    async with console(runtime, team.url) as sign_in:
        page = await sign_in()
        for mission in (await team.request("list"))["missions"]:
            await page.goto(f"{team.url}/#/missions/{mission['id']}?view=events")
            await expect(page.locator(".mission-head code")).to_have_text(mission["id"])
            await expect(page.locator(".event")).to_have_count(len(await team.events(id=mission["id"])))
