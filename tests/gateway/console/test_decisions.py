"""A person sees exactly what they decide, and decides nothing by accident."""

from playwright.async_api import expect
from support.browser import console
from support.model_server import call, say

ACCOUNT = 2**53 + 1
PLUM = "PLUM <img src=x>\u200b"
AS_TEXT = "PLUM <img src=x>\\u200b"
AGENTS = {
    "guarded": 'guardrails = ["pits", "plums"]\ntools.look = "auto"\napprovers = ["boss"]\nowner_approves = false',
    "payer": 'tools.pay = "propose"',
}
TOOLS = f'''
from remit import Check, Verdict, guardrail

@tool(effect="read")
def look() -> str:
    """Looks."""
    return "result " + {PLUM!r}

@tool
def pay(account: int, name: str) -> str:
    """Pays."""
    record(account, name)
    return "Paid."

@guardrail("before_model")
def pits(check: Check):
    return Verdict.redact(check.text.replace("PIT", "seed")) if "PIT" in check.text else None

@guardrail("before_model", "after_model", "after_tool")
def plums(check: Check):
    return Verdict.ask("a plum") if "PLUM" in check.text else None
'''
USERS = '[users.me]\nagents = ["*"]\ntools = ["*"]\n[users.boss]\n[users.auditor]\naudits = ["*"]'


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


async def test_held_texts_and_proposals(team):
    team.configure(AGENTS, TOOLS, USERS, lease=10)
    runtime = await team.here()
    expect.set_options(timeout=20_000)
    async with console(runtime, team.url) as sign_in:
        owner = await sign_in()
        await held_texts(team, owner, await sign_in("boss"))
        await proposals(team, owner)


async def held_texts(team, owner, boss):
    team.scripts["guarded"] = [call(("look", {}), text=f"reply {PLUM}"), say("Done.")]
    await team.submit("guarded", f"PIT {PLUM}")
    (question,) = (await team.waiting())["questions"]
    (audited,) = (await team.request("get", "auditor", id="m", owner="me"))["questions"]
    (listed,) = (await team.request("inbox"))["items"]
    assert ["held" in each for each in (question, audited, listed)] == [False] * 3
    await owner.goto(f"{team.url}/#/inbox")
    await expect(owner.get_by_role("article")).to_contain_text("It waits for boss.")
    await expect(owner.get_by_role("article")).not_to_contain_text("held")

    # The objective as redacted, the reply, and the result twice: as it leaves the tool, and as it enters a prompt.
    held = [("prompt", "seed"), ("reply", "reply"), ("result", "result"), ("result", "result")]
    for number, (what, start) in enumerate(held, 1):
        await team.until(lambda mission, n=number: [each["id"] for each in mission["questions"]] == [f"t1.q{n}"])
        place, title = ("inbox", "Inbox") if number % 2 else ("missions/m?owner=me", "m")
        await boss.goto(f"{team.url}/#/{place}")
        await expect(boss.locator("h1")).to_have_text(title)
        await expect(boss.locator(".held > *")).to_have_text([f"The held {what}", f"{start} {AS_TEXT}"])
        await expect(boss.locator("main img")).to_have_count(0)
        await button(boss, "allow").press("Enter")
    await team.completed()


async def proposals(team, page):
    payments = [("pay", {"account": ACCOUNT, "name": "Ann\u200b"}), ("pay", {"account": 7, "name": "Eve"})]
    team.scripts["payer"] = [call(*payments), say("Done.")]
    await team.submit("payer", id="p")
    await team.waiting("p")
    await page.goto(f"{team.url}/#/missions/p")
    first, second = (page.get_by_role("article").filter(has_text=name) for name in ("Ann", "Eve"))
    await expect(first.locator("td")).to_have_text([str(ACCOUNT), "Ann\\u200b"])
    await button(first, "Edit").click()
    await first.get_by_label("name", exact=True).fill("Anna")

    # Animations stand still, so the moment after the cards have moved lasts as long as the test needs.
    browser = await page.context.new_cdp_session(page)
    await browser.send("Animation.setPlaybackRate", {"playbackRate": 0})
    await button(first, "Approve as edited").press("Enter")
    await expect(first).to_have_count(0)
    await button(second, "Approve").click(force=True)
    await browser.send("Animation.setPlaybackRate", {"playbackRate": 1})
    await button(second, "Reject").click()
    assert [each["state"] for each in (await team.completed("p"))["proposals"]] == ["approved", "rejected"]
    assert team.ledger == [[ACCOUNT, "Anna"]]
