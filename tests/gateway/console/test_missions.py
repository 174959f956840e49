"""Missions and the inbox, as a person uses them."""

import asyncio
import json
import re

from playwright.async_api import expect
from support.browser import console
from support.model_server import Raw, call, delta, say, to

MARKUP = '<img src=x onerror="alert(1)"><a href="/x">link</a>\x1b[31m'
AS_TEXT = MARKUP.replace("\x1b", "\\u001b")
AGENTS = {"lead": 'delegates = { clerk = "auto" }', "clerk": 'modules = ["todo"]\ntools = { look = "auto" }'}
TOOLS = f'''
@tool(effect="read")
def look() -> str:
    """Looks."""
    return {MARKUP!r}
'''
EXTRA = """
[console]
trace_url = "http://127.0.0.1:3000/trace/{trace_id}"
[users.me]
agents = ["*"]
tools = ["*"]
scopes = ["*"]
[users.other]
agents = ["*"]
"""
SHOW_CITED = """async (cited) => {
  const { outcome } = await import("./console/pages/mission_result.js");
  const citations = cited.map(([url, verified]) => ({ url, verified, retrieved: verified, unverified: [] }));
  const text = cited.map(([url], index) => `[^${index}]: ${url}`).join("\\n");
  citations[1].snippet = true;
  const shown = outcome({ result: { text, citations, artifacts: [] }, left_out: [{ message: "No <b>room" }] });
  document.querySelector(".result").replaceWith(...shown.flat().filter(Boolean));
}"""


def held_back(gate):
    async def pieces():
        yield f"data: {json.dumps(delta(content='Half '))}\n\n".encode()
        while not gate.is_set():  # Text is not sent again, and the page may begin to listen late.
            await asyncio.sleep(0.1)
            yield f"data: {json.dumps(delta(content='way '))}\n\n".encode()
        yield f"data: {json.dumps(delta('stop', content=MARKUP))}\n\ndata: [DONE]\n\n".encode()

    return Raw(pieces(), headers={"Content-Type": "text/event-stream"})


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


async def test_a_mission_from_its_start_to_its_undoing(team):
    gate = asyncio.Event()
    team.configure(AGENTS, TOOLS, EXTRA, lease=10)
    team.scripts = {
        "lead": [call(to("clerk")), lambda _: held_back(gate), say("As I said.")],
        "clerk": [
            call(("look", {})),
            call(("todo_update", {"id": "milk", "title": "Oat milk"}), ("todo_create", {"title": "Tea"}), text=MARKUP),
            say("Ok."),
        ],
    }
    runtime = await team.here()
    await team.request("record_create", module="todo", id="milk", values={"title": "Milk"})
    expect.set_options(timeout=20_000)

    async def title():
        return (await team.request("record_get", record="todo/milk"))["values"]["title"]

    async with console(runtime, team.url) as sign_in:
        page = await sign_in()
        await page.clock.install()  # To skip the waits between refreshes.
        await page.get_by_label("Agent", exact=True).select_option("lead")
        await page.get_by_label("Objective").fill(MARKUP)
        await button(page, "Start").click()
        await expect(page.locator("h1")).to_have_text(AS_TEXT)
        address = page.url
        await expect(page.get_by_role("link", name="Trace")).to_have_attribute("href", re.compile(r"/trace/\w{32}$"))

        await page.locator(".task .task summary", has_text="look").click()
        await expect(page.locator(".call .returned").first).to_contain_text("<img src=x")
        await button(page.locator(".task .task"), "Step 2").click()
        await expect(page.get_by_role("dialog")).to_contain_text("result of look")
        await expect(page.locator("main img, dialog img, a[href='/x']")).to_have_count(0)

        other = await sign_in("other")
        await expect(other.locator("main")).to_contain_text("No missions yet")
        for place, said in [(f"{team.url}/#/inbox", "Nothing waits"), (address, "there is no mission")]:
            await other.goto(place)
            await expect(other.locator("main")).to_contain_text(said)
        await other.close()

        # What is being typed outlasts a refresh, which here brings a new value from before.
        await page.goto(f"{team.url}/#/inbox")
        card, unwanted = (page.get_by_role("article").filter(has_text=tool) for tool in ("todo_update", "todo_create"))
        await expect(page.locator("h1")).to_have_text("Inbox")
        await expect(card).to_contain_text("lead → clerk")
        await expect(card).to_contain_text(AS_TEXT)
        await unwanted.get_by_label("Feedback").fill("We have tea.")
        await button(unwanted, "Reject").click()
        await expect(unwanted).to_have_count(0)
        await button(card, "Edit").click()
        await card.get_by_label("title").fill("Soy milk")
        await team.request("record_update", record="todo/milk", values={"title": "Whole milk"})
        await page.clock.fast_forward(3000)
        await expect(card.locator("td")).to_have_text(["Whole milk", "Oat milk"])
        await expect(card).to_contain_text("vertaken")
        await team.request("record_update", record="todo/milk", values={"title": "Milk"})
        await page.clock.fast_forward(3000)
        await expect(card).not_to_contain_text("vertaken")
        await expect(card.get_by_label("title")).to_be_focused()
        await button(card, "Approve as edited").click()
        await expect(card).to_have_count(0)

        await page.goto(address)
        await expect(page.locator(".speech.live").last).to_contain_text("way way")
        assert await title() == "Soy milk"
        assert "We have tea." in team.results("clerk")[-1]

        await page.context.set_offline(True)
        await page.clock.fast_forward(3000)
        await expect(page.get_by_text("connection to the server is lost")).to_be_visible()
        gate.set()
        await team.completed(re.search(r"missions/(\w+)", address)[1])
        await page.context.set_offline(False)
        await page.clock.fast_forward(3000)
        await expect(page.locator(".result")).to_contain_text(AS_TEXT)
        await expect(page.get_by_text("connection to the server is lost")).to_be_hidden()

        await button(page, "Undo").click()
        await expect(page.locator("dialog td")).to_have_text(["Soy milk", "Milk"])
        assert await title() == "Soy milk"
        await button(page, "Undo what is planned").click()
        await expect(page.locator("dialog .badge")).to_have_text("undone")
        assert await title() == "Milk"
        await page.keyboard.press("Escape")

        await page.get_by_label("Follow up").fill("Again?")
        await button(page, "Send").click()
        await expect(page.locator(".result").last).to_contain_text("As I said.")

        cited = [("https://a.example/", True), ("https://b.example/", False), ("javascript:alert(1)", True)]
        await page.evaluate(SHOW_CITED, cited)
        await expect(page.locator(".sources .badge.bad")).to_have_count(1)
        await expect(page.locator(".result a")).to_have_text(["https://a.example/"])
        await expect(page.locator(".sources")).to_contain_text("Only a snippet of it was seen.")
        await expect(page.get_by_role("note")).to_have_text("No <b>room")

        await page.goto(f"{team.url}/#/audit")
        await expect(page.locator("main")).to_contain_text("todo_update")
        await expect(page.locator("main img, a[href='/x']")).to_have_count(0)
