"""Rows and positions in the views' file, with no broker."""

from contextlib import AsyncExitStack

import pytest
from eventsourcing.persistence import IntegrityError

from remit.projections.store import ViewStore


@pytest.fixture
async def stores(tmp_path):
    async with AsyncExitStack() as stack:
        stores = [ViewStore(tmp_path / "views.db", "identity", shards=2) for _ in range(2)]
        for store in stores:
            stack.push_async_callback(store.close)
            store.prepare()
        yield stores


def contents(store):
    with store.transaction(write=False):
        return store.positions().positions, [number for (number,) in store.rows("SELECT number FROM commits")]


async def test_rows_and_positions_commit_together(stores):
    writer, reader = stores
    with writer.transaction(write=True):
        writer.track(1, 5)
        writer.put("commits", [(5, b"{}")])
        assert contents(reader) == ((0, 0), [])
    assert contents(writer) == contents(reader) == ((0, 5), [5])


async def test_a_position_that_does_not_advance_rolls_back_all_of_its_transaction(stores):
    first, second = stores
    with first.transaction(write=True):
        first.track(1, 5)

    def write_again():
        with second.transaction(write=True):
            second.track(0, 3)
            second.put("commits", [(3, b"{}")])
            second.track(1, 5)

    with pytest.raises(IntegrityError):
        write_again()
    assert contents(first) == contents(second) == ((0, 5), [])
