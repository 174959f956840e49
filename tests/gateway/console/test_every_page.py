"""Every page, on a desktop and a phone, light and dark. REMIT_SCREENSHOTS names a folder for a picture of each."""

import os

import pytest
from playwright.async_api import expect
from support.browser import accessible, console
from support.model_server import call, say, to

TOOLS = '''
@tool(effect="read")
def overdue(days: int) -> list[str]:
    """Lists unpaid invoices."""
    return ["INV-17", "INV-23"]

@tool
def pay(invoice: str, amount: float, to: str) -> str:
    """Pays an invoice."""
    return "Paid."
'''
AGENTS = {
    "cashflow": """description = "Keeps invoices paid on time."
memory = true
tools.overdue = "auto"
delegates.payments = "auto"
""",
    "payments": 'description = "Pays suppliers."\ntools.pay = { policy = "auto", propose_if = "amount > 500" }',
}
ANSWER = """Two invoices are **overdue**.

| Invoice | Supplier | Amount |
|---|---|--:|
| INV-17 | Acme Paper | 820.50 |
| INV-23 | Nordlicht | 96.00 |
"""
PLACES = {
    "conversations": "Which invoices",
    "conversations/q4": "Approve",
    "missions": "Which invoices",
    "missions?query=overdue": "Which invoices",
    "missions/pay": "Approve",
    "missions/list": "Acme Paper",
    "missions/list?view=timeline": "overdue",
    "missions/list?view=events": "overdue",
    "missions/again?view=compare": "Nothing is late",
    "inbox": "Approve",
    "audit": "overdue",
    "spending": "Cost by model",
    "agents": "Pays suppliers",
    "agents/payments": "Workers",
    "schedules": "Next",
    "schedules/brief": "Next runs",
    "records/calendar": "Call Acme",
    "records/calendar/call": "History",
    "memory/cashflow": "Your notes",
    "grants": "no grants",
    "search": "API key",
}
FOCUSABLE = """() => [...document.querySelectorAll("main :is(a[href], button, input, select, textarea, summary)")]
  .filter((each) => each.checkVisibility() && !each.disabled && each.tabIndex < 0).map((each) => each.outerHTML)"""


async def prepare(team):
    team.configure(AGENTS, TOOLS, model="input_price = 3\noutput_price = 15", lease=10)
    look = call(("overdue", {"days": 30}), text="I will look at the ledger.", usage=(1200, 60))
    team.scripts["cashflow"] = [look, say(ANSWER, usage=(1400, 120))]
    runtime = await team.here()
    await team.submit("cashflow", "Which invoices are overdue?", id="list", conversation="q4")
    await team.completed("list")
    team.scripts["cashflow"] = lambda _: say("Nothing is late.")
    await team.request("fork", id="list", at=1, new_id="again")
    await team.completed("again")
    team.scripts["cashflow"] = lambda _: call(to("payments", objective="Pay INV-17 to Acme Paper."), usage=(1600, 80))
    payment = {"invoice": "INV-17", "amount": 820.5, "to": "Acme Paper"}
    team.scripts["payments"] = [call(("pay", payment), text="It is 41 days late.", usage=(900, 70))]
    await team.submit("cashflow", "Pay the oldest invoice.", id="pay", conversation="q4")
    await team.waiting("pay")
    values = {"title": "Call Acme", "start": "2040-03-04T08:30Z"}
    await team.request("record_create", module="calendar", id="call", values=values)
    await team.request("schedule_add", id="brief", agent="cashflow", objective="Sum up the week.", weekly="fri 16:00")
    return runtime


@pytest.mark.long
@pytest.mark.parametrize("width", [1280, 375])
async def test_each_page_is_accessible(team, width):
    async with console(await prepare(team), team.url) as sign_in:
        page = await sign_in(viewport={"width": width, "height": 800})
        for place, text in PLACES.items():
            await page.evaluate("place => location.hash = place", f"#/{place}")
            await expect(page.get_by_role("main")).to_contain_text(text, timeout=20_000)
            assert await page.evaluate(FOCUSABLE) == []
            for scheme in ("light", "dark"):
                await page.emulate_media(color_scheme=scheme)
                await accessible(page)
                if folder := os.environ.get("REMIT_SCREENSHOTS"):
                    await page.screenshot(path=f"{folder}/{scheme}-{width}-{place.replace('/', '-')}.png")
