"""The audit and spending: in the API, the commands and the console."""

import csv
import io
import json
from datetime import datetime
from pathlib import Path

import pytest
from playwright.async_api import expect
from support.browser import accessible, console
from support.model_server import call, say

from remit.cli.history.formats import csv_cell
from remit.config.loading import load_settings

TOOLS = """
@tool(effect="write")
def pay(to: str, amount: float) -> str:
    "Pays."
    return "paid"

@tool(effect="read")
def look(n: int) -> str:
    "Looks."
    return "seen"
"""
AGENTS = {"payer": 'tools = { pay = "propose" }\napprovers = ["jo"]', "reader": 'tools = { look = "auto" }'}
USERS = """
[users.me]
name = "Mia Ek"
agents = ["*"]
tools = ["*"]
[users.jo]
name = "Jörg Müller"
agents = ["*"]
tools = ["*"]
[users.aud]
audits = ["*"]
[console]
currency = "eur"
"""
PROPOSED, EDITED = {"to": "<img src=x>", "amount": 820.5}, {"to": "<img src=x>", "amount": 9000}
FORMULA = '=HYPERLINK("x");+1'


async def decide(team):
    """Jörg edits one payment, sends another back as it was, and rejects a third. Mia answers a question."""
    team.configure(AGENTS, TOOLS, USERS, model="input_price = 0.1\noutput_price = 0.2", lease=10)
    runtime = await team.here()
    team.scripts["payer"] = [call(*[("pay", PROPOSED)] * 3), call(("ask", {"question": "Receipt?"})), say("Done.")]
    await team.submit("payer", "Pay the plumber.")
    first, second, third = (each["id"] for each in (await team.waiting())["proposals"])
    await team.request("approve", "jo", id="m", owner="me", proposal=first, arguments=EDITED)
    await team.request("approve", "jo", id="m", owner="me", proposal=second, arguments=PROPOSED)
    await team.request("reject", "jo", id="m", owner="me", proposal=third, feedback=FORMULA)
    (question,) = (await team.until(lambda mission: mission["questions"]))["questions"]
    await team.request("answer", id="m", question=question["id"], text="Yes.")
    await team.completed()
    return runtime


async def audit(team, caller="aud", **filters):
    events, after = [], None
    while True:
        reply = await team.nats.request(
            f"remit.api.{caller}.audit", json.dumps(filters | {"after": after}).encode(), 30
        )
        page = json.loads(reply.data)
        assert "error" not in page, (filters, page)
        events += [event | {"cursor": ""} for event in page["events"]]
        if not (after := page["next"]):
            return events


async def test_the_audit_says_what_was_decided_in_either_order_and_takes_filters_as_people_type_them(team):
    await decide(team)
    everything = await audit(team)
    assert [event["time"] for event in everything] == sorted(event["time"] for event in everything)
    span = {"since": everything[3]["time"], "until": everything[-3]["time"]}
    for filters in ({}, {"tool": "PAY", "type": "call_finished"}, {"mission": "m", "user": "me"}, span):
        assert (await audit(team, order="newest", limit=2, **filters))[::-1] == await audit(team, **filters) != []
    after = (await team.request("audit", order="newest", limit=1))["next"]
    assert (await team.request("audit", after=after))["error"]["code"] == "bad_request"

    decisions = await audit(team, type="proposal_decided")
    assert [(each["content"]["proposed"]["arguments"], each["content"]["edited"]) for each in decisions] == [
        (PROPOSED, True),
        (PROPOSED, False),
        (PROPOSED, False),
    ]
    (answer,) = await audit(team, type="question_answered")
    assert answer["content"] == {"question": "Receipt?", "text": "Yes."}
    for actor in ("Jörg Müller", "JÖRG  MÜLLER", "JO", "user: jörg müller"):
        assert await audit(team, actor=actor, type="proposal_decided") == decisions
    today = f"{datetime.fromisoformat(everything[0]['time']).astimezone():%F}"
    assert {event["actor"]["id"] for event in await audit(team, actor="Mia Ek")} == {"me"}
    for filters in ({"user": "mia ek"}, {"agent": "Payer"}, {"through": "today"}):
        assert await audit(team, **filters) == everything
    assert (await audit(team, since=today, until=today))[0] == everything[0]
    assert await audit(team, until=today) == await audit(team, through=f"{today} 00:00") == []
    assert await audit(team, "jo", user="Mia Ek") == await audit(team, "jo", actor="Mia Ek") == []
    assert "not both" in (await team.request("audit", until="now", through="now"))["error"]["message"]
    assert (await team.request("usage", agent="PAYER", since=today, through=today))["usage"]

    _, printed, _ = await team.remit(
        "audit", "--newest", "--type", "proposal_decided", "--actor", "jörg müller", "--for", "Mia Ek"
    )
    assert "rejected" in printed.splitlines()[1] and "edited from" in printed.splitlines()[3]

    assert (await team.request("erase", id="m"))["done"]
    erased = await audit(team, type="proposal_decided")
    assert [each["content"] for each in erased] == [None] * 3 and "820.5" not in json.dumps(erased)


@pytest.mark.parametrize(
    ("prices", "extra", "currency"),
    [("", "", "USD"), ("input_price = 1\noutput_price = 2", "", ""), ("", '[console]\ncurrency = "chf"', "CHF")],
)
def test_costs_are_called_dollars_only_without_prices_of_ones_own(tmp_path, prices, extra, currency):
    (path := tmp_path / "remit.toml").write_text(
        f'[models.default]\nprovider = "ollama"\nmodel = "m"\n{prices}\n{extra}'
    )
    assert load_settings(path).currency == currency


async def download(page, format):
    async with page.expect_download() as started:
        await page.get_by_role("button", name=f"Download {format}").press("Enter")
    text = Path(await (await started.value).path()).read_bytes().decode()
    if format == "JSON":
        return json.loads(text)
    assert text.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(text[1:], newline="")))


async def test_the_console_shows_and_downloads_decisions_and_spending(team):
    runtime = await decide(team)
    await team.submit("reader", user="jo")
    await team.completed(user="jo")
    async with console(runtime, team.url) as sign_in:
        page = await sign_in("aud", locale="en-US")
        await page.goto(f"{team.url}/#/audit")
        rows = page.locator(".audit li")
        await expect(rows.first).to_contain_text("reader for jo")
        await page.get_by_text("Filters").press("Enter")
        for name, value in {"Actor": "jörg müller", "For user": "Mia Ek", "From": "yesterday", "To": "today"}.items():
            await page.get_by_label(name, exact=True).fill(value)
        await page.keyboard.press("Enter")
        await expect(rows).to_contain_text(["Jörg Müller rejected pay", "amount820.5", "amount9000 was 820.5"])
        await expect(rows.filter(has_text="edited")).to_have_count(1)
        await expect(page.locator("main img")).to_have_count(0)
        await accessible(page)
        rejected, _, edited = (row for row in await download(page, "CSV") if row["type"] == "proposal_decided")
        assert rejected["feedback"] == csv_cell(FORMULA) != FORMULA
        assert (edited["edited"], json.loads(edited["arguments"])) == ("true", EDITED)
        texts = ["=1", " @A", "-2", "\uff1d1", "\t=1\r\n=2", 'a;=1;"+2', "t1-1 = é", "x" * 40_000]
        script = "async all => all.map((await import('./console/lib/report_files.js')).csvCell)"
        assert [*csv.reader(await page.evaluate(script, texts))] == [[csv_cell(text)] for text in texts]

        await page.goto(f"{team.url}/#/spending?by=user")
        await expect(page.locator(".totals")).to_contain_text("€0.000008")
        await page.get_by_role("table").get_by_role("link", name="jo").press("Enter")
        await expect(page.locator("tbody td:first-child")).to_have_text(["reader"])
        await expect(page.locator("rect.series-0")).to_have_count(1)
        await accessible(page)
        (row,) = await download(page, "CSV")
        assert (row["user"], float(row["cost"]), row["currency"]) == ("jo", 0.000002, "EUR")
        await page.go_back()
        await expect(page.locator("tbody td:first-child")).to_have_text(["me", "jo"])


@pytest.mark.long
async def test_a_download_holds_every_page_and_the_pages_fit_a_phone(team):
    runtime = await decide(team)
    team.scripts["reader"] = [call(*[("look", {"n": n}) for n in range(30)])] * 18 + [say("Done.")]
    await team.submit("reader", user="jo")
    await team.ended(user="jo", seconds=90)
    stored = await audit(team, order="newest", limit=1000)
    assert len(stored) > 1000
    async with console(runtime, team.url) as sign_in:
        page = await sign_in("aud")
        await page.goto(f"{team.url}/#/audit")
        await page.get_by_role("link", name="Earlier events").press("Enter")
        await page.get_by_role("link", name="First page").wait_for()
        assert [event | {"cursor": ""} for event in await download(page, "JSON")] == stored
        assert [row["time"] for row in await download(page, "CSV")] == [event["time"] for event in stored]
        for width, scheme in [(1280, "light"), (375, "dark"), (1280, "dark"), (375, "light")]:
            await page.set_viewport_size({"width": width, "height": 900})
            await page.emulate_media(color_scheme=scheme)
            for place, shown in [("audit?user=me", ".audit"), ("spending?days=7", ".legend")]:
                await page.goto(f"{team.url}/#/{place}")
                await page.locator(shown).first.wait_for()
                await accessible(page)
