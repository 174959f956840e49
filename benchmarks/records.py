"""Lists and searches over one user's to-dos, by the NATS API. Takes their number, 100,000 by default."""

import asyncio
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import uvloop
from stack import NatsServer, Team
from support.snapshots import snapshot_of

from remit.broker.stores.records import Author, Record, Records
from remit.broker.stores.view_snapshots import BEHIND
from remit.events.ids import Actor, RecordId

QUERIES = {
    "first page": ("record_list", {}),
    "filtered and sorted": ("record_list", {"where": {"done": False, "priority": "high"}, "sort": "-due"}),
    "filter that nothing passes": ("record_list", {"since": {"due": "2030-01-01"}, "sort": "-due"}),
    "matches at the far end": ("record_list", {"where": {"priority": "normal"}, "sort": "priority"}),
    "search for a common word": ("record_search", {"query": "invoice"}),
    "search that finds nothing": ("record_search", {"query": "invoice zebra"}),
}


class Filler(Records):
    async def load(self, id):
        return Record(id)  # Each is new, so there is nothing to read first.


async def fill(deployment, count, first=0):
    store, chance = Filler(deployment.streams, deployment.keys, deployment.writer), random.Random(1)
    author, numbers = Author(Actor("user", "me")), iter(range(first, count))

    def values(record):
        return {
            "title": f"{chance.choice(['Pay invoice', 'Call customer', 'Order part'])} {record.id.record}",
            "done": chance.random() < 0.5,
            "priority": chance.choice(["low", "normal", "high"]),
            "due": f"2027-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}",
        }

    async def write():
        for number in numbers:
            await store.write(RecordId("me", "todo", f"r{number}"), "e", author, values)

    await asyncio.gather(*(write() for _ in range(64)))


async def timed(team, verb, query):
    began = time.perf_counter()
    while "error" in (reply := await team.request(verb, module="todo", **query)):
        assert reply["error"]["code"] == "busy", reply
    return (time.perf_counter() - began) * 1000


async def main(count):
    with (
        tempfile.TemporaryDirectory(prefix="remit-benchmark-") as folder,
        NatsServer(Path(folder) / "nats", os.environ.get("REMIT_NATS_SERVER_NEWEST")) as server,
    ):
        async with Team(server, folder, show_logs=False) as team:
            team.configure({})
            await fill(deployment := (await team.here(worker=False, serve=False)).deployment, count)
            serve = await team.serve()
            print(f"{count:,} records open in {await timed(team, 'record_list', {}) / 1000:.1f} s without a snapshot")
            await snapshot_of(deployment, "todo")
            await serve.stop()
            for name, edited in (("from a snapshot", 0), ("with the most later edits", BEHIND - 1)):
                for number in range(edited):
                    id = RecordId("me", "todo", f"r{number}")
                    await deployment.records.write(id, "later", Author(Actor("user", "me")), lambda _: {"title": "New"})
                serve = await team.serve()
                print(f"and in {await timed(team, 'record_list', {}) / 1000:.1f} s {name}", flush=True)
                await serve.stop()
            await team.serve()
            await timed(team, "record_list", {})
            for name, query in QUERIES.items():
                first, *rest = [await timed(team, *query) for _ in range(11)]
                print(f"{name}: first {first:.0f} ms, then median {statistics.median(rest):.0f} ms", flush=True)


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]) if sys.argv[1:] else 100_000))
