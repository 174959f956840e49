"""Snapshots of the views of records: they give what the stream gives, and go with what is erased."""

import random
from datetime import UTC
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from msgspec import structs
from support.snapshots import snapshot_of

from remit.actors.admin.erasure import erase_user
from remit.base.errors import RemitError
from remit.broker import subjects
from remit.broker.stores import view_snapshots
from remit.broker.stores.records import Author, Records
from remit.broker.stores.view_snapshots import Snapshot
from remit.events.edits import DELETED, MEMORIES
from remit.events.ids import Actor, RecordId
from remit.gateway import snapshots as keeper
from remit.projections.records.cache import current_table, refresh_table_snapshot
from remit.projections.records.table import RecordQuery
from remit.tools.memory.store import Memory, keep
from remit.tools.memory.tools import MemoryTools
from remit.tools.research.ranking.ranker import Ranker
from remit.tools.research.settings import EmbeddingSettings

ME = Author(Actor("user", "me"))
SHAPE = ({"n": None, "at": None}, ("at",))


@pytest.fixture
async def deployment(team, monkeypatch):
    monkeypatch.setattr(view_snapshots, "BEHIND", 5)
    monkeypatch.setattr(view_snapshots, "_PART_BYTES", 200)
    team.configure({})
    return (await team.here(worker=False, serve=False)).deployment


def restarted(deployment):
    """The same deployment with no view open."""
    return deployment.as_writer(deployment.keys, deployment.writer)


async def heads(deployment):
    return [each async for each in deployment.streams.scan(subjects.SNAPSHOTS, subjects.snapshot("me", "*", "head"))]


@pytest.mark.every_server
async def test_a_table_from_a_snapshot_and_later_edits_is_the_table_from_the_stream(deployment, monkeypatch):
    async def rows(deployment, defaults, zone):
        query = RecordQuery({}, {}, {}, [], chance_of_sort, False, 100, None)
        tables = [
            await current_table(deployment, "me", "m", defaults, SHAPE[1], zone, deleted=each) for each in (False, True)
        ]
        return [
            [(row.id, row.values["n"], row.values["at"], row.updated) for row, _ in each.page(query)[0]]
            for each in tables
        ]

    chance, erased, restored = random.Random(1), set(), 0
    for step in range(120):
        if (id := RecordId("me", "m", f"r{chance.randrange(25)}")) in erased:
            continue
        values = chance.choice(
            [{"n": 10**30}, {"n": step}, {"at": f"2027-01-01T{step % 24:02}:00"}, {DELETED: step % 2 == 0}]
        )
        await deployment.records.write(id, f"e{step}", ME, lambda _, values=values: values)
        if chance.random() < 0.04:
            erased.add(id)
            await deployment.records.erase(id)
            assert await heads(deployment) == []
        if chance.random() < 0.2:
            await refresh_table_snapshot(chance.choice([deployment, restarted(deployment)]), "me", "m", *SHAPE)
        if step % 5 == 0:
            zone, chance_of_sort = chance.choice([UTC, ZoneInfo("Asia/Tokyo")]), chance.choice(["n", "at", "updated"])
            restored += bool(await heads(deployment))
            # With another field, no snapshot fits.
            assert await rows(restarted(deployment), SHAPE[0], zone) == await rows(
                restarted(deployment), SHAPE[0] | {"x": 0}, zone
            )
    assert restored > 5 and erased

    monkeypatch.setattr(view_snapshots, "BEHIND", 1)
    await refresh_table_snapshot(deployment, "me", "m", *SHAPE)
    monkeypatch.delattr(Records, "take")
    assert (await rows(restarted(deployment), SHAPE[0], UTC))[0] and len(await heads(deployment)) == 1


@pytest.mark.every_server
async def test_a_snapshot_that_an_erasure_overtakes_is_not_stored_and_a_damaged_one_is_not_used(deployment):
    snapshots = deployment.snapshots("me", "m", "shape")

    async def made():
        return Snapshot(7, random.Random(1).randbytes(1000) + b"SECRET")

    async def overtaken():
        await deployment.records.erase(RecordId("me", "m", "r"))
        return await made()

    assert not await snapshots.save(overtaken) and await heads(deployment) == []
    assert await snapshots.save(made) and await snapshots.load() == await made()
    assert not any([b"SECRET" in each.data async for each in deployment.streams.scan(subjects.SNAPSHOTS, ">")])
    assert await deployment.snapshots("me", "m", "another").load() is None
    (head,) = await heads(deployment)
    await deployment.streams.store(head.subject, head.data.replace(b'"position":7', b'"position":9'))
    assert await snapshots.load() is None


async def test_what_one_process_could_not_read_is_read_again_by_the_next(deployment, monkeypatch):
    async def too_new(*_):
        raise RemitError("newer_format", "a record was edited by a newer Remit")

    for n in range(3):
        await deployment.records.write(RecordId("me", "m", f"r{n}"), "e", ME, lambda _: {"n": 1})
    with monkeypatch.context() as patch:
        patch.setattr(Records, "_take_edit", too_new)
        await refresh_table_snapshot(deployment, "me", "m", *SHAPE)
    table = await current_table(restarted(deployment), "me", "m", *SHAPE)
    assert await heads(deployment) and not table.damaged and len([*filter(None, table.packed().rows)]) == 3


async def test_serve_keeps_a_snapshot_of_memories_which_recall_uses_and_erasure_destroys(team, deployment, monkeypatch):
    async def recalled(query):
        tools = MemoryTools(Ranker(EmbeddingSettings(), Path()))
        return [each.id for each in await tools.find(restarted(deployment), "me", "aide", query, "", 5)]

    monkeypatch.setattr(keeper, "LOOK_SECONDS", 0.05)
    monkeypatch.setattr(keeper, "BEHIND", 5)
    memory = Memory("", "aide", "")
    for n, text in enumerate(["Jo travels by train.", "Jo likes tea.", "The boat is red."]):
        await keep(deployment, "me", MEMORIES, structs.replace(memory, id=f"m{n}", text=text), ME)
    async with keeper.keeping_snapshots(deployment):
        await snapshot_of(deployment, MEMORIES, seconds=20)
    with monkeypatch.context() as patch:
        patch.delattr(Records, "take")
        assert await recalled("traveling on the trains") == ["m0"]
    await keep(deployment, "me", MEMORIES, structs.replace(memory, id="m3", text="Trains are late."), ME)
    await deployment.records.write(RecordId("me", MEMORIES, "m0"), "undone", ME, lambda _: {DELETED: True})
    assert await recalled("traveling on the trains") == ["m3"]
    await erase_user(deployment, "me", ME.actor, wait=False)
    assert (
        await heads(deployment) == []
        and await deployment.streams.last(subjects.SNAPSHOTS, subjects.snapshot("me", MEMORIES, "part")) is None
    )
