"""What a card says was decided is what was decided: with two approvers, after a lost reply, and as edited."""

import pytest
from playwright.async_api import expect
from support.browser import accessible, console
from support.devices import Fleet
from support.model_server import call, say

AGENTS = {"payer": 'tools.pay = { policy = "auto", propose_if = "amount > 500" }\napprovers = ["boss"]'}
TOOLS = '''
from typing import Annotated, Literal
from pydantic import BaseModel

class Payee(BaseModel):
    name: str
    account: int

@tool
def pay(
    amount: Annotated[float, "In the currency"],
    to: Payee,
    currency: Literal["EUR", "USD"] = "EUR",
    invoices: list[str] = [],
    urgent: bool = False,
    note: str | None = None,
) -> str:
    """Pays."""
    record(amount, to.account, currency, invoices, urgent, note)
    return "Paid."
'''
USERS = '[users.me]\nagents = ["*"]\ntools = ["*"]\n[users.boss]\nname = "Bo"'
ACCOUNT = 2**53 + 1
PAYMENT = {"amount": 820.5, "to": {"name": "Acme", "account": ACCOUNT}}
READINGS = {
    "700,50": "700.5",
    "700.50": "700.5",
    " 1.234,56 ": "1234.56",
    "1,234.56": "1234.56",
    "1 234,5": "1234.5",
    "1'234.50": "1234.5",
    "1.000.000": "1000000",
    "12,34,567": "1234567",
    "0,125": "0.125",
    ",5": "0.5",
    "\u22127": "-7",
    "100": "100",
    "100,00": "100",
    "1.2340": "1.234",
    str(ACCOUNT): str(ACCOUNT),
}
REFUSALS = {
    "1,500": "could mean 1500 or 1.5",
    "1.500": "could mean 1500 or 1.5",
    "7,00,5": "do not mark",
    "7 50": "do not mark",
    "1,5.0": "do not mark",
    "€5": "not a number",
    "0x10": "not a number",
    "0.12345678901234567": "rounded",
}


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


async def start(team):
    team.configure(AGENTS, TOOLS, USERS, lease=10)
    team.scripts["payer"] = [call(("pay", PAYMENT), text="The invoice is due."), say("Done.")]
    expect.set_options(timeout=20_000)
    return await team.here()


async def propose(team, id, *pages):
    """Each page gets the card, and then hears no more of the inbox, as in the moment before its next refresh."""
    await team.submit("payer", "Pay the March invoice", id=id)
    await team.waiting(id)
    for page in pages:
        await page.unroute("**/api/inbox")
        await page.goto(f"{team.url}/#/inbox")
        await page.reload()
        await expect(button(page, "Approve")).to_be_visible()
        await page.route("**/api/inbox", lambda route: None)
    return [page.get_by_role("article") for page in pages]


async def test_the_second_approver_is_told_who_decided_what(team):
    async with console(await start(team), team.url) as sign_in:
        me, boss = await sign_in(), await sign_in("boss", viewport={"width": 375, "height": 700}, color_scheme="dark")
        mine, theirs = await propose(team, "m", me, boss)
        for text in ("Pay the March invoice", "amount > 500", "payer says: The invoice is due."):
            await expect(mine).to_contain_text(text)
        await expect(mine.locator("time").first).to_be_visible()
        await expect(theirs).to_contain_text("payer for me")
        await expect(theirs).not_to_contain_text("March")  # Approving is no right to read the mission.

        await button(mine, "Edit").press("Enter")
        await mine.get_by_label("amount").fill("1")
        await button(mine, "Cancel edit").press("Enter")
        await button(mine, "Edit").press("Enter")
        await expect(mine.get_by_label("amount")).to_have_value("820.5")
        await mine.get_by_label("amount").fill("9.000")
        await button(mine, "Approve as edited").press("Enter")
        await expect(mine.get_by_role("alert")).to_contain_text("amount: “9.000” could mean 9000 or 9. Type")
        await mine.get_by_label("amount").fill("700,50")
        await mine.get_by_label("amount").press("Enter")
        await mine.get_by_label("currency").select_option("USD")
        await mine.get_by_label("note").fill("Less discount")
        await button(mine, "Set invoices").press("Enter")
        await button(mine, "Add to invoices").press("Enter")
        await me.keyboard.type("A-17")
        await expect(mine.locator(".edits")).to_contain_text("amount: 820.5 → 700.5")
        await accessible(me)
        await button(mine, "Approve as edited").press("Enter")
        await expect(me.locator(".toast")).to_have_text("You approved pay as edited.")

        await button(theirs, "Approve").press("Enter")
        await expect(theirs.get_by_role("status")).to_contain_text(
            "me approved pay as edited. What you sent changed nothing."
        )
        await expect(theirs.get_by_role("status")).to_contain_text("amount: 820.5 → 700.5")
        await accessible(boss)
        await team.completed()
        assert team.ledger == [[700.5, ACCOUNT, "USD", ["A-17"], False, "Less discount"]]

        read = """async (all) => {
            const { readNumber } = await import("./console/lib/numbers.js");
            return all.map((text) => { try { return `${readNumber(text)}`; } catch ({ message }) { return message; } });
        }"""
        assert await me.evaluate(read, list(READINGS)) == list(READINGS.values())
        for said, cause in zip(await me.evaluate(read, list(REFUSALS)), REFUSALS.values(), strict=True):
            assert cause in said


@pytest.mark.long
async def test_late_decisions_and_lost_replies(team):
    async with console(await start(team), team.url) as sign_in:
        me = await sign_in(viewport={"width": 375, "height": 700})
        for id, mine in (("same", "Approve"), ("contrary", "Reject")):
            (card,) = await propose(team, id, me)
            await team.request("approve", "boss", id=id, owner="me", proposal="t1.p1")
            await card.get_by_label("Feedback").fill("Mind the fee")
            await button(card, mine).press("Enter")
            await expect(card).to_contain_text("Bo (boss) approved pay. What you sent changed nothing.")
            await expect(card).to_contain_text("You typed: Mind the fee")

        (card,) = await propose(team, "typing", me)
        await button(card, "Edit").press("Enter")
        await card.get_by_label("amount").fill("5")
        await accessible(me)
        await team.request("cancel", id="typing")
        await button(card, "Approve as edited").press("Enter")
        await expect(card).to_contain_text("ended before anyone decided. What you sent changed nothing.")

        async def lose_reply(route):
            await route.fetch()
            await route.abort()

        (card,) = await propose(team, "lost", me)
        await me.route("**/api/approve", lose_reply)
        await button(card, "Approve").press("Enter")
        await expect(card.get_by_role("status")).to_contain_text("You approved pay.", timeout=60_000)
        await expect(card).not_to_contain_text("not sent")
        await expect(card).not_to_contain_text("changed nothing")

        await team.submit("payer", id="watched")
        await team.waiting("watched")
        await me.goto(f"{team.url}/#/missions/watched")
        await card.get_by_label("Feedback").fill("Hm")
        await team.request("reject", "boss", id="watched", owner="me", proposal="t1.p1")
        await expect(card).to_contain_text("Bo (boss) rejected pay. What you typed was not sent.")
        await team.completed("lost")
        assert [each[0] for each in team.ledger] == [820.5] * 3


@pytest.mark.long
async def test_an_approver_is_told_when_the_server_lacks_the_key(team):
    runtime = await start(team)
    team.scripts["a"] = [call(("todo_create", {"title": "Tea"})), say("Done.")]
    async with Fleet(team, runtime) as fleet, console(runtime, team.url) as sign_in:
        one = await fleet.add(runs=True, agent='modules = ["todo"]\napprovers = ["boss"]')
        one.scripts["a"] = team.scripts["a"]
        await one.submit("a", "Tea?", id="open")
        await one.waiting("open")
        await one.device.sync()
        boss = await sign_in("boss")
        await boss.goto(f"{team.url}/#/inbox")
        await expect(boss.get_by_role("article")).to_contain_text("can neither show this nor take your decision")
        await expect(boss.get_by_role("article").get_by_role("button")).to_have_count(0)
        refusal = await team.request("approve", "boss", id="open", owner="me", proposal="t1.p1")
        assert "zero-knowledge" in refusal["error"]["message"]
