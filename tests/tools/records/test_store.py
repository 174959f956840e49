import asyncio

import pytest

from remit.base.errors import RemitError
from remit.broker.stores.records import Author
from remit.events.ids import Actor, RecordId

ME, MILK = Author(Actor("user", "me", "Me")), RecordId("me", "todo", "milk")


@pytest.mark.every_server
async def test_racing_and_repeated_edits_each_count_once_until_the_record_is_erased(team):
    team.configure({})
    one, other = [(await team.here(worker=False, serve=False)).deployment.records for _ in range(2)]

    def add_one(record):
        return {"count": record.values.get("count", 0) + 1}

    await asyncio.gather(*(store.write(MILK, f"e{n}", ME, add_one) for n in range(3) for store in (one, other)))
    for n in range(3, 40):
        await one.write(MILK, f"e{n}", ME, add_one)
        await one.write(RecordId("me", "todo", "other"), "e", ME, add_one)
    record = await other.load(MILK)
    assert (record.values, len(record.entries), record.history[0].content.name) == ({"count": 40}, 40, "Me")

    await one.erase(MILK)
    assert (await other.load(MILK)).is_erased and (await other.load(RecordId("me", "todo", "other"))).exists
    with pytest.raises(RemitError, match="was erased"):
        await other.write(MILK, "late", ME, add_one)
