"""How long `recall` takes among one agent's memories of one user, stored on a real broker.

Takes their number, and the provider of embeddings.
"""

import asyncio
import itertools
import random
import statistics
import sys
import time
from pathlib import Path

import uvloop
from msgspec import json
from stack import stack
from support.snapshots import snapshot_of

from remit.broker import subjects
from remit.broker.keys.wrapping import Wrapping
from remit.broker.stores.records import Author
from remit.events import edits
from remit.events.crypto.sealing import Key
from remit.events.ids import Actor
from remit.tools.memory.names import MEMORIES
from remit.tools.memory.store import Memory, keep
from remit.tools.memory.tools import MemoryTools
from remit.tools.research.ranking.ranker import Ranker
from remit.tools.research.settings import EmbeddingSettings

SIZE = int(sys.argv[1]) if sys.argv[1:] else 100_000
ME, CHANCE = Actor("user", "me"), random.Random(1)
WORDS = [f"w{n}" for n in range(30_000)]
ZIPF = list(itertools.accumulate(1 / n for n in range(1, len(WORDS) + 1)))


def words(count):
    return " ".join(CHANCE.choices(WORDS, cum_weights=ZIPF, k=count))


async def fill(deployment):
    """Stores what `remember` would, without waiting for each."""
    writer, above = deployment.writer, await deployment.keys.require_user("me")
    for start in range(0, SIZE, 250):
        messages = []
        for number in range(start, min(start + 250, SIZE)):
            id, key = edits.RecordId("me", MEMORIES, f"m{number}"), Key.generate()
            values = {"agent": "aide", "text": f"The user said that {words(20)}", "about": [f"p{number % 500}"]}
            sealed = key.seal(json.encode(edits.Edited(values)), edits.place_of(id, "e"))
            first = edits.Edit(1, "e", id, time.time_ns() // 1000, writer.device, writer.id, ME, sealed)
            subject = subjects.record(id, f"key.{key.id}")
            messages.append((subject, json.encode(Wrapping(1, above.wrap(key, subject)))))
            messages.append((subjects.record(id, "edit"), edits.to_bytes(first, writer.sign)))
        await asyncio.gather(*(deployment.streams.connection.ask(*message) for message in messages))


async def main():
    async with stack() as team:
        team.configure({"aide": "memory = true"})
        deployment = (await team.here(worker=False, serve=False)).deployment
        await fill(deployment)
        serve = await team.serve()
        await snapshot_of(deployment, MEMORIES)
        await serve.stop()
        tools, times = MemoryTools(Ranker(EmbeddingSettings(*sys.argv[2:]), Path())), []
        for round in range(101):
            await keep(deployment, "me", MEMORIES, Memory(f"new{round}", "aide", words(20)), Author(ME))
            query, about, began = f"What did the user say about {words(6)}?", "p7" * (round % 2), time.perf_counter()
            assert await tools.find(deployment, "me", "aide", query, about, 5)
            times.append((time.perf_counter() - began) * 1000)
        first, *rest = times
        print(f"{SIZE:,} memories: first {first / 1000:.1f} s, then", end=" ")
        print(f"median {statistics.median(rest):.0f} ms, slowest {max(rest):.0f} ms")


uvloop.run(main())
