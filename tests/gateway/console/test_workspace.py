"""Records, schedules, the directory, memory and search services, in one browser."""

from datetime import UTC, datetime

import pytest
from playwright.async_api import expect
from support.browser import accessible, console

TOOLS = """
from remit import module, tool

@module
class Bills:
    "What is owed."
    amount: float

@tool(effect="write")
def pay(amount: float) -> str:
    "Pay."
    return "paid"
"""
AGENTS = {
    "aide": "memory = true",
    "clerk": 'responsible = "Zoë Finance"\ntools.pay = { policy = "auto", propose_if = ["amount > 100"] }',
}
PLACES = {
    "records/calendar?from.start=2027-01-01": "Dentist",
    "records/calendar/dentist": "History",
    "schedules": "Next",
    "schedules/brief": "Next runs",
    "agents": "Has memory",
    "agents/clerk": "Workers",
    "memory/aide": "Your notes",
    "search": "API key",
    "grants": "no grants",
}


async def prepare(team):
    team.configure(AGENTS, TOOLS)
    runtime = await team.here()
    for id, title, start in (
        ("late", "Lunch with Müller", "2027-05-01T12:00Z"),
        ("dentist", "Dentist", "2027-03-04T08:30Z"),
        ("middle", "Änderung", "2027-04-01T21:00Z"),
    ):
        await team.request("record_create", module="calendar", id=id, values={"title": title, "start": start})
    await team.request(
        "schedule_add", id="brief", agent="aide", objective="Go.", weekly="mon,thu 18:30", zone="Asia/Tokyo"
    )
    await team.request("provider_set", provider="brave", key="a-key-for-tests", uses=["fallback"])
    return runtime


async def visit(page, place, text):
    await page.evaluate("place => location.hash = place", f"#/{place}")
    await expect(page.get_by_role("main")).to_contain_text(text)


def press(page, name):
    return page.get_by_role("button", name=name, exact=True).last.press("Enter")


async def test_records_schedules_and_the_directory(team):
    async with console(await prepare(team), team.url) as sign_in:
        page = await sign_in(timezone_id="Europe/Berlin", locale="en-GB")
        for walk in (records, schedules, directory, decimal_commas):
            await walk(page, page.get_by_role("main"), team.request)


async def records(page, main, request):
    listed = expect(main.locator("td:first-child")).to_have_text
    await visit(page, "records/calendar", "4 Mar 2027, 09:30")
    await listed(["Dentist", "Änderung", "Lunch with Müller"])
    await main.get_by_role("link", name="Title").press("Enter")
    await listed(["Änderung", "Dentist", "Lunch with Müller"])
    await main.get_by_text("Filters").press("Enter")
    await page.get_by_label("Start to").fill("2027-04-01")
    await press(page, "Search")
    await listed(["Änderung", "Dentist"])
    await visit(page, "records/calendar?q=muller", "Müller")
    await listed(["Lunch with Müller"])
    await page.go_back()
    await listed(["Änderung", "Dentist"])

    await visit(page, "records/calendar/dentist", "History")
    await press(page, "Edit")
    start = page.locator("input[type=datetime-local][name=start]")
    await expect(start).to_have_value("2027-03-04T09:30")
    await start.fill("2027-07-04T10:00")
    await press(page, "Save")
    await expect(main).to_contain_text("2 changes")
    saved = await request("record_get", record="calendar/dentist")
    assert datetime.fromisoformat(saved["values"]["start"]) == datetime(2027, 7, 4, 8, tzinfo=UTC)
    await press(page, "Delete")
    await press(page, "Delete")
    await listed(["Änderung", "Lunch with Müller"])
    await main.get_by_text("Filters").press("Enter")
    await page.get_by_label("Deleted records").press("Space")
    await press(page, "Search")
    await listed(["Dentist"])
    await main.get_by_role("link", name="Dentist").press("Enter")
    await expect(main.locator(".card > .trail")).to_contain_text("Deleted")
    await expect(main).to_contain_text("4 Mar 2027, 09:30")
    await expect(main.get_by_role("button")).to_have_count(0)


async def schedules(page, main, request):
    await visit(page, "schedules/brief", "At 18:30 on Monday and Thursday (Asia/Tokyo)")
    await expect(main).to_contain_text("18:30 GMT+9")
    await press(page, "Edit")
    await expect(page.locator("[name=moment]")).to_have_value("mon,thu 18:30")
    await request("schedule_edit", id="brief", objective="From my phone.")
    await page.locator("[name=moment]").fill("fri 9am")
    await press(page, "Save")
    await expect(main.locator(".trail li")).to_contain_text(["Thursday → At 09:00 on Friday", "Go. → From my phone."])
    assert (await request("schedule_get", id="brief"))["objective"] == "From my phone."


async def directory(page, main, _):
    await visit(page, "agents", "Has memory")
    await expect(main).not_to_contain_text("0 tools")
    for words, name in (("pay", "clerk"), ("remember", "aide"), ("zoe", "clerk")):
        await visit(page, f"agents?q={words}", name)
        await expect(main.locator("h2")).to_have_text([name])
    await visit(page, "agents/clerk", "Needs approval if amount > 100")
    await visit(page, "memory/clerk", "clerk reads no notes.")
    await expect(main.locator("textarea")).to_have_count(0)
    await visit(page, "search", "Brave")
    await expect(main.locator("section", has_text="Brave").locator(".badge")).to_have_text("not allowed")


async def decimal_commas(page, main, request):
    await request("record_create", module="bills", id="rent", values={"amount": 1})
    await visit(page, "records/bills/rent", "History")
    await press(page, "Edit")
    await page.get_by_role("dialog").get_by_label("Amount").fill("700,50")
    await press(page, "Save")
    await expect(main).to_contain_text("2 changes")
    assert (await request("record_get", record="bills/rent"))["values"]["amount"] == 700.5

    await visit(page, "schedules/brief", "Next runs")
    await press(page, "Edit")
    await page.get_by_text("Inputs, limits and rules").press("Enter")
    await page.get_by_label("Cost of a run").fill("700,50")
    await press(page, "Save")
    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert (await request("schedule_get", id="brief"))["limits"]["cost"] == 700.5

    await visit(page, "missions", "No missions yet")
    await page.get_by_label("Agent", exact=True).select_option("clerk")
    await page.get_by_label("Objective").fill("Pay the rent.")
    await main.locator("form summary").first.press("Enter")
    await page.get_by_label("Cost", exact=True).fill("700,50")
    await press(page, "Start")
    await expect(main.locator(".budget")).to_contain_text("700.50")

    await page.set_viewport_size({"width": 200, "height": 800})  # The text beside the badge wraps.
    await visit(page, "missions", "Recent")
    badge = main.locator(".mission-list .badge")
    assert await badge.evaluate("one => one.offsetHeight < 1.5 * parseFloat(getComputedStyle(one).lineHeight)")


@pytest.mark.long
@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 375)])
async def test_each_page_and_form_is_accessible(team, scheme, width):
    async with console(await prepare(team), team.url) as sign_in:
        await team.request("schedule_edit", id="brief", objective="Sum up the day.", daily="7am")
        page = await sign_in(color_scheme=scheme, viewport={"width": width, "height": 800})
        for place, text in PLACES.items():
            await visit(page, place, text)
            await accessible(page)
            if place.endswith(("/dentist", "/brief")):
                await press(page, "Edit")
                await page.get_by_role("dialog").wait_for()
                await accessible(page)
