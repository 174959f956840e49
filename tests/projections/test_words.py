"""Finding missions by their words, and what the index keeps."""

import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace
from support.journals import PERSON, Script
from support.team import eventually

from remit.actors.admin.erasure import erase_mission, erase_user
from remit.base.errors import RemitError
from remit.events import types as e
from remit.projections import word_index, word_search
from remit.projections.queries import MissionFilter
from remit.projections.rebuild import rebuild
from remit.projections.views import Views
from remit.projections.word_terms import hashed

TEXTS = {
    "Crème BRÛLÉE for the Straße, in Łódź": ["creme", "brulee CRÈME", "strasse", "lodz", "cre\u0300me", "“crème”,"],
    "请查一下逾期发票的总额": ["发票", "逾期发票", "票", "总额 逾期"],
    "東京のホテルをAPIで予約する": ["ホテル", "ﾎﾃﾙ", "api", "予約　東京"],
    "ค้นหาใบแจ้งหนี้ที่ค้างชำระ": ["ใบแจ้งหนี้", "ชำระ"],
    "청구서를 찾아주세요": ["청구서"],
    "बकाया किताब खोजें": ["किताब"],
    "اِبْحَثْ عن الفاتورة": ["ابحث"],
    "ΟΔΌΣ İstanbul Ёлка INV-2041": ["οδος", "istanbul", "елка", "inv-2041", "2041"],
}


async def found(views, query, user="me", limit=50, **filters):
    ids, after = [], None
    while True:
        page, after, unsearched = await views.words.find(
            MissionFilter(user, **filters), query, limit=limit, after=after
        )
        assert len(page) <= limit and not unsearched
        ids += [mission["id"] for mission in page]
        if after is None:
            return ids


def stored(home):
    return b"".join(path.read_bytes() for path in home.path.glob("views.db*"))


def rows(home, query):
    with closing(sqlite3.connect(home.path / "views.db")) as file:
        return file.execute(query).fetchall()


async def test_words_are_found_whatever_their_case_accents_or_script(deployment, views):
    for number, text in enumerate(TEXTS):
        await Script(deployment, f"m{number}").start(text)
    await Script(deployment, "apart").start("逾期，期发，发票")
    for number, queries in enumerate(TEXTS.values()):
        for query in queries:
            expected = ["apart"] * (query in ("发票", "票")) + [f"m{number}"]
            assert await found(views, query, limit=1) == expected, query
    for query in ("crem", "creme 发票", "कताब", "' OR 1=1 --", " ".join(f"w{n}" for n in range(200))):
        assert await found(views, query) == []
    with pytest.raises(RemitError, match="no letters or digits"):
        await found(views, "*?")


async def test_title_objective_and_the_latest_answer_are_searched(deployment, views):
    mission = await Script(deployment, "m").start("Count the pears")
    assert (await found(views, "title pears"), await found(views, "seven")) == (["m"], [])
    await mission.end("failed", "model_error", text="Seven so far")
    assert await found(views, "seven pears") == ["m"]
    await mission.add(e.TaskRetried(1))
    await mission.end(text="Nine", data={"kinds": [{"name": "Bosc", "count": 41}]})
    assert (await found(views, "seven"), await found(views, "nine bosc 41")) == ([], ["m"])


async def test_filters_and_pages_apply_to_a_search_of_one_users_missions(deployment, views, monkeypatch):
    monkeypatch.setattr(word_index, "_SAMPLE", 2)  # So that both ways to walk the index are taken.
    for n in range(9):
        script = Script(deployment, f"m{n}", agent="rare" if n in (1, 7) else "usual")
        await script.add(replace(script.started(f"pears n{n % 2}"), conversation="m2" if n in (3, 6) else ""))
        if n % 3:
            await script.end(text="Done")
    await Script(deployment, "theirs", user="other").start("pears")
    assert await found(views, "pears", limit=2) == [f"m{n}" for n in reversed(range(9))]
    assert await found(views, "pears", limit=1, agent="rare") == ["m7", "m1"]
    assert await found(views, "pears n0", limit=1, state="completed") == ["m8", "m4", "m2"]
    assert await found(views, "pears n0", limit=1, conversation="m2") == ["m6", "m2"]
    assert [each["id"] for each in (await views.missions("me", conversation="m2"))[0]] == ["m6", "m3", "m2"]
    assert (await found(views, "pears", "other"), await found(views, "pears", "nobody")) == (["theirs"], [])
    assert await deployment.keys.users() == ["me", "other"]


async def test_the_file_has_no_words_and_keeps_nothing_of_an_erased_mission(deployment, views, home):
    secret = [f"walrus{n}" for n in range(300)]
    for id, user, text in (("kept", "me", "pears"), ("gone", "me", " ".join(secret)), ("theirs", "other", "pears")):
        await (await Script(deployment, id, user).start(text)).end(text="Quince")
        assert await found(views, "quince " + text[:7], user) == [id]
    assert b"walrus" not in stored(home) and b"quince" not in stored(home).lower()
    assert (
        rows(
            home,
            "SELECT term FROM words JOIN indexed_missions USING (entry) GROUP BY term HAVING min(user) < max(user)",
        )
        == []
    )
    hashes = hashed(secret, await deployment.keys.for_user("me"))
    forms = [hash.to_bytes(8, order, signed=True)[1:7] for hash in hashes for order in ("big", "little")]
    before = stored(home)
    assert all(form in before for form in forms)

    await erase_mission(deployment, Script(deployment, "gone").id, PERSON, wait=False)
    assert (await found(views, "quince"), await found(views, "walrus1")) == (["kept"], [])
    after = stored(home)
    assert not any(form in after for form in forms)

    await erase_user(deployment, "me", PERSON, wait=False)
    assert await found(views, "quince") == []
    assert rows(home, "SELECT DISTINCT id FROM words LEFT JOIN indexed_missions USING (entry)") == [("theirs",)]
    assert await deployment.keys.users() == ["other"]


async def test_a_mission_that_is_erased_while_it_is_indexed_stays_out(deployment, views, home, monkeypatch):
    mission = await (await Script(deployment, "m").start("pears")).end(text="Done")
    opened = views.words._opened

    async def erasing(missions):
        result = await opened(missions)
        if missions:
            await erase_mission(deployment, mission.id, PERSON, wait=False)
            await views.catch_up()
        return result

    monkeypatch.setattr(views.words, "_opened", erasing)
    assert await found(views, "pears") == []
    assert rows(home, "SELECT * FROM words") == []


async def test_after_a_rebuild_the_newest_are_indexed_first_and_the_rest_is_counted(
    deployment, views, home, monkeypatch
):
    for n in range(6):
        await Script(deployment, f"m{n}").start("pears")
    assert len(await found(views, "pears")) == 6
    await rebuild(deployment, home, processes=2)
    with monkeypatch.context() as patch:
        patch.setattr(word_search, "WAIT_SECONDS", -1)
        patch.setattr(word_search, "_BATCH", 2)
        page, _, unsearched = await views.words.find(MissionFilter("me"), "pears", limit=9, after=None)
    assert ([each["id"] for each in page], unsearched) == (["m5", "m4"], 4)
    assert len(await found(views, "pears")) == 6


async def test_missions_are_indexed_without_a_search(deployment, home, monkeypatch):
    monkeypatch.setattr(word_search, "_PAUSE_SECONDS", 0.01)
    await Script(deployment, "m").start("pears")
    async with Views(deployment, home) as views:
        await views.catch_up()
        await eventually(lambda: rows(home, "SELECT * FROM words"))


async def test_no_unused_part_of_a_page_keeps_a_hash_of_an_erased_mission(deployment, home, monkeypatch):
    monkeypatch.setattr(word_search, "_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(word_search, "_REWRITE_SPACING", 0)
    words = {f"m{n}": [f"w{n}x{k}" for k in range(600)] for n in range(24)}
    async with Views(deployment, home) as views:
        for id in words:
            await (await Script(deployment, id).start(" ".join(words[id]))).end(text="Done")
        assert len(await found(views, "title")) == 24
        for id in (erased := list(words)[::6]):
            await erase_mission(deployment, Script(deployment, id).id, PERSON, wait=False)
        await views.catch_up()
        await eventually(lambda: not rows(home, "SELECT * FROM words_erased"))
        assert len(await found(views, "title")) == 20
        await eventually(lambda: not (home.path / "views.db-wal").stat().st_size)
        data, key = stored(home), await deployment.keys.for_user("me")
    hashes = hashed([word for id in erased for word in words[id]], key)
    assert not any(each.to_bytes(8, signed=True)[1:] in data for each in hashes)
