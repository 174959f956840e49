"""Finding missions: in the console, with `remit ls`, and as another user."""

import json
import re

from playwright.async_api import expect
from support.browser import accessible, console
from support.journals import Script

USERS = '[users.me]\nagents = ["*"]\n[users.other]\nagents = ["*"]\n[users.auditor]\naudits = ["me"]\n'


async def test_a_search_shows_only_what_the_caller_may_read(team):
    team.configure({"cashflow": ""}, extra=USERS)
    deployment = (await team.here(worker=False)).deployment
    await (await Script(deployment, "a").start("Café prices")).end(text="Three euros")
    await Script(deployment, "b").start("Tea prices")

    async def ids(user, **fields):
        return [each["id"] for each in (await team.request("list", user, **fields))["missions"]]

    assert await ids("me", query="CAFE euros") == await ids("auditor", owner="me", query="cafe") == ["a"]
    assert await ids("other", query="cafe") == await ids("other", owner="me", query="cafe") == []
    assert await ids("me", query=" ") == ["b", "a"]
    code, output, _ = await team.remit("ls", "--query", "prices", "--conversation", "b", "--json")
    assert (code, [each["id"] for each in json.loads(output)["missions"]]) == (0, ["b"])


async def test_the_search_the_filters_and_the_page_are_in_the_address(team):
    team.configure({"cashflow": ""}, extra=USERS)
    runtime = await team.here(worker=False)
    for n in range(28):
        await (await Script(runtime.deployment, f"m{n}").start(f"Café order {n}")).end(text="Done")
    await Script(runtime.deployment, "tea").start("Tea")
    async with console(runtime, team.url) as sign_in:
        page = await sign_in()
        rows, words = page.locator(".mission-list a"), page.get_by_label("Search missions")
        await words.fill("?!")
        await words.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text("no letters or digits")
        await words.fill("cafe")
        await words.press("Enter")
        await expect(rows.first).to_have_attribute("href", re.compile("m27"))
        await page.get_by_label("Filter by state").select_option("completed")
        await page.get_by_role("button", name="Older").press("Enter")
        await expect(rows).to_have_count(3)
        await expect(rows.first).to_be_focused()

        await page.keyboard.press("Enter")
        await expect(words).to_have_count(0)
        for step in (page.go_back, page.reload):
            await step()
            await expect(rows).to_have_count(3)
            await expect(words).to_have_value("cafe")
            await expect(page.get_by_label("Filter by state")).to_have_value("completed")
        await accessible(page)
        await page.set_viewport_size({"width": 375, "height": 800})
        await page.emulate_media(color_scheme="dark")
        await accessible(page)

        await page.get_by_role("button", name="Newer").click()
        await expect(rows).to_have_count(25)
        await page.go_back()
        await expect(rows).to_have_count(3)
        await page.get_by_role("button", name="Clear filters").click()
        await expect(rows.first).to_have_attribute("href", re.compile("tea"))
