"""Entities from what research reads, with the real model."""

import json
import random

import pytest
from aiohttp import web
from playwright.async_api import expect
from support.browser import accessible, console
from support.local_models import require_model
from support.model_server import call, say
from support.web import Site, article

from remit.actors.admin.erasure import erase_mission
from remit.broker import subjects
from remit.events.ids import Actor, TaskId
from remit.tools.research.entities.spellings import full_names, key_of
from remit.tools.research.entities.store import KeptPassage, Mention, Reading
from remit.tools.research.entities.view import EntityView
from remit.tools.research.local_models.catalog import NAMES
from remit.tools.research.local_models.client import FoundName

BANK = "Anna Müller now leads the European Central Bank, and said on Monday that the ECB would lower its rate."
FIRM = "The economist Anna Mueller has joined the board of Siemens AG, as the company announced this week."
PLANT = "Siemens will open a new factory in Lisbon next year, which is to employ about two thousand people."
PAGES = {"/bank": article("Rates", BANK), "/firm": article("Board", FIRM), "/plant": article("<b>Factory", PLANT)}


async def test_entities_are_merged_linked_cited_shown_and_erased_with_their_source(team):
    async def run(id, *steps, answer="Done.", user="me"):
        team.scripts["a"] = [*(call(step) for step in steps), say(answer), say(answer)]
        await team.submit("a", f"See {site.url}/firm and {site.url}/plant", id=id, user=user)
        return await team.completed(id, user), team.results("a")

    async def names(**fields):
        return {each["name"]: each for each in (await team.request("entity_list", **fields))["entities"]}

    await require_model("names", NAMES)
    async with Site(PAGES) as site:
        site.pages["/search"] = lambda _: web.json_response(
            {"results": [{"url": f"{site.url}/bank", "title": "Rates"}]}
        )
        research = f'[research]\nsearxng_url = "{site.url}"\nallow_private = true\n[research.entities]\n'
        team.configure({"a": 'groups.research = "auto"'}, extra=research)
        runtime = await team.here()
        await run("first", ("research", {"query": "lower rate"}))
        await run("second", *(("read_url", {"url": site.url + path}) for path in ("/firm", "/plant", "/plant")))
    found = await names()
    assert {name: (each["kind"], each["passages"]) for name, each in found.items()} == {
        "Anna Müller": ("person", 2),
        "European Central Bank": ("organisation", 1),
        "Siemens AG": ("organisation", 2),
        "Lisbon": ("place", 1),
    }
    assert found["Anna Müller"]["spellings"] == ["Anna Mueller"] and [*await names(query=" ecb")] == [
        "European Central Bank"
    ]

    answer = f'Yes.[^1][^2]\n[^1]: {site.url}/firm "joined the board of Siemens"\n'
    answer += f'[^2]: {site.url}/plant "a new factory in Madrid"'
    asked = ("lookup_entity", {"name": "müller"}), ("find_connection", {"first": "ECB", "second": "lisbon"})
    mission, (known, chain) = await run("third", *asked, answer=answer)
    assert BANK in known and FIRM in known and PLANT not in known and "read in mission first" in known
    assert chain.index(BANK) < chain.index(FIRM) < chain.index(PLANT)
    assert [each["verified"] for each in mission["result"]["citations"]] == [True, False]
    assert (await run("other", asked[0], user="bob"))[1] == ["Research has not read of 'müller' yet."]
    assert await names(user="bob") == {}
    stored = [each.data async for each in runtime.deployment.streams.scan(subjects.RECORDS, subjects.ALL_RECORDS)]
    assert len(stored) == 6 and not any(b"Siemens" in each for each in stored)
    assert "Named with European Central Bank" in (await team.remit("entities", "show", "anna", "mueller"))[1].replace(
        "Siemens AG, ", ""
    )

    async with console(runtime, team.url) as sign_in:
        page = await sign_in()
        await page.get_by_role("link", name="Entities").click()
        await page.get_by_role("link", name="Siemens AG").click()
        await page.get_by_role("link", name="Lisbon (1)").click()
        await expect(page.get_by_role("heading", name="Lisbon")).to_be_visible()
        await expect(page.get_by_text(PLANT)).to_be_visible()
        await accessible(page)
        await page.get_by_role("button", name="Forget this page").click()
        await page.get_by_role("dialog").get_by_role("button", name="Forget this page").click()
        await expect(page.get_by_role("link", name="Anna Müller")).to_be_visible()
    assert "Lisbon" not in await names()

    await erase_mission(runtime.deployment, TaskId("me", "first"), Actor("user", "me"), wait=False)
    assert {*await names()} == {"Anna Mueller", "Siemens AG"}
    results = json.dumps(await team.events("call_finished", "third"))
    assert "Central Bank" not in results and results.count("has since been erased") == 2


async def test_nothing_is_kept_unless_configured_and_a_missing_model_fails_no_call(team):
    async with Site(PAGES) as site:
        team.scripts["a"] = [call(("read_url", {"url": f"{site.url}/bank"})), say("Done.")]
        team.configure({"a": ""})
        await team.serve()
        for id, table in (("off", ""), ("broken", '[research.entities]\nfolder = "none"')):
            team.configure({"a": 'groups.research = "auto"'}, extra=f"[research]\nallow_private = true\n{table}")
            worker = await team.worker()
            await team.submit("a", f"See {site.url}/bank", id=id)
            await team.completed(id)
            (result,), tools = team.results("a"), json.dumps(team.requests("a")[-1]["tools"])
            assert BANK in result and ("has no config.json" in result) == ("lookup_entity" in tools) == bool(table)
            await worker.stop()
    assert await team.request("entity_list") == {"entities": [], "next": None}


@pytest.mark.parametrize(
    "same",
    [
        ("U.S.", "US", "the U.S"),
        ("Apple Inc.", "APPLE", "Apple's"),
        ("São Paulo", "Sao  Paulo"),
        ("O\u2019Neill", "O'Neill"),
        ("AT&T", "AT & T"),
    ],
)
def test_spellings_of_one_name_have_one_key(same):
    assert len(set(map(key_of, same))) == 1


def test_a_short_form_that_could_mean_two_is_not_merged():
    people = [
        FoundName(each, "person")
        for each in ("Barack Obama", "Michelle Obama", "Obama", "Joe R. Biden", "Joe Biden", "Biden")
    ]
    assert [each.text for each in full_names(people).values()] == [
        "Barack Obama",
        "Michelle Obama",
        "Obama",
        *["Joe R. Biden"] * 3,
    ]
    view = EntityView("me", "m", None)
    for id, name in enumerate(("ECB", "European Central Bank", "England Cricket Board")):
        passage = KeptPassage(f"The {name} (ECB).", (Mention("ECB", name, "organisation"),))
        view.items[str(id)] = reading = Reading(1, f"https://{id}.example", "", "a", (passage,), id=str(id))
        view._added(reading)
        assert len(view.keys()) == (1, 1, 3)[id]
    assert view.matching("E.C.B.") == ["ecb", "england cricket board", "european central bank"]


@pytest.mark.parametrize(
    "apart",
    [
        [("US", "place"), ("University of Sydney", "organisation")],
        [("NZ", "place"), ("Neue Zeitung", "organisation")],
        [("George H. W. Bush", "person"), ("George W. Bush", "person"), ("George Bush", "person"), ("Bush", "person")],
        [("Mrs Clinton", "person"), ("Bill Clinton", "person")],
    ],
)
def test_names_that_only_look_related_stay_apart(apart):
    assert all(name == full for name, full in full_names(FoundName(*each) for each in apart).items())


def test_every_listed_entity_opens_whatever_pages_come_and_go():
    long = "Technischer Überwachungs-Verein"
    forms = [
        ("TÜV", "TÜV"),
        ("TUEV", "TUEV"),
        ("TÜV", long),
        ("TÜV", "Technischer Ueberwachungs-Verein"),
        (long, long),
        ("TÜV", "Tiere über Vögel"),
    ]
    chance, view = random.Random(1), EntityView("me", "m", None)
    for id in map(str, range(400)):
        if len(view.items) > chance.randrange(6):
            view._drop(chance.choice([*view.items]))
        else:
            spelling, name = chance.choice(forms)
            passage = KeptPassage(
                chance.choice([f"{name} ({spelling})", "Text."]), (Mention(spelling, name, "organisation"),)
            )
            view.items[id] = Reading(1, id, "", "a", (passage,), id=id)
            view._added(view.items[id])
        assert sum(len(view.entity(key).evidence) for key in view.keys()) == len(view.items)  # noqa: SIM118
        assert all(view.entity(key).name for key in view.matching("TUEV"))
