"""What syncing ten changes costs, by the number of records that the server and both devices hold."""

import asyncio
import contextlib
import statistics
import sys
import time

import uvloop
from msgspec import json
from msgspec.structs import replace
from stack import stack
from support.devices import ME, Fleet, edit, todo

from remit.actors.sync.device import SyncProgress
from remit.broker import subjects
from remit.broker.keys.wrapping import Wrapping
from remit.broker.sync.sync_state import PROGRESS, SyncStore
from remit.events import edits
from remit.events.crypto.sealing import Key

SIZES = [int(size) for size in sys.argv[1:]] or [1000, 100_000]
ROUNDS = 21


async def fill(fleet, numbers):
    """Leaves the three brokers as a sync of these records would, in a fraction of its time."""
    deployments = [fleet.server, *(team.deployment for team in fleet.devices)]
    writer, above = deployments[1].writer, await deployments[1].keys.for_user("me")
    for start in range(0, len(numbers), 250):
        messages = []
        for number in numbers[start : start + 250]:
            id, key = todo(f"r{number}"), Key.generate()
            sealed = key.seal(json.encode(edits.Edited({"title": f"Task {number}"})), edits.place_of(id, "e"))
            first = edits.Edit(1, "e", id, time.time_ns() // 1000, writer.device, writer.id, ME.actor, sealed)
            subject = subjects.record(id, f"key.{key.id}")
            messages.append((subject, json.encode(Wrapping(1, above.wrap(key, subject)))))
            messages.append((subjects.record(id, "edit"), edits.to_bytes(first, writer.sign)))
        await asyncio.gather(*(each.streams.connection.ask(*message) for each in deployments for message in messages))
    received = {subjects.RECORDS: await fleet.server.streams.last_sequence(subjects.RECORDS)}
    for each in deployments[1:]:
        sync_store, sent = (
            SyncStore(each.streams, "me"),
            {subjects.RECORDS: await each.streams.last_sequence(subjects.RECORDS)},
        )
        was = await sync_store.get(PROGRESS, SyncProgress)
        await sync_store.put(PROGRESS, replace(was, sent=was.sent | sent, received=was.received | received))


async def sync_ten(fleet, size, round):
    """The seconds, and the bytes to and from the server."""
    one, two = fleet.devices
    for n in range(10):
        await edit(one, f"r{(round * 10 + n) * size // (10 * ROUNDS)}", "later", done=True)
    traffic = fleet.client.connection.stats
    began, before = time.perf_counter(), traffic["in_bytes"] + traffic["out_bytes"]
    assert ((await one.device.sync()).sent, (await two.device.sync()).received) == (10, 10)
    return time.perf_counter() - began, traffic["in_bytes"] + traffic["out_bytes"] - before


async def main():
    """The sizes take turns, since a machine's speed drifts."""
    async with contextlib.AsyncExitStack() as running:
        fleets = {}
        for size in SIZES:
            team = await running.enter_async_context(stack())
            fleet = fleets[size] = await running.enter_async_context(Fleet(team))
            for each in (await fleet.add(), await fleet.add()):
                await each.device.sync()
            await fill(fleet, range(size))
        rounds = [{size: await sync_ten(fleets[size], size, round) for size in SIZES} for round in range(ROUNDS)]
        for size in SIZES:
            seconds, moved = map(statistics.median, zip(*(each[size] for each in rounds), strict=True))
            print(f"{size:,} records: {seconds * 1000:.0f} ms, {moved:,} bytes", flush=True)


uvloop.run(main())
