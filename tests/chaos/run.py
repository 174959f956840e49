"""One fault run: missions and faults side by side, then calm, then the checks."""

import asyncio
import random
import time
from collections import Counter
from dataclasses import dataclass, field

from chaos import checker, evidence, faults
from chaos.chains import public_root
from chaos.person import Person
from chaos.timetable import Timetable
from chaos.workload import KINDS
from chaos.world import started
from support.team import KEY

MISSIONS_AT_ONCE = 128
FAULTS_AT_ONCE = 2
_CHECK_SECONDS = 300


@dataclass
class Report:
    findings: list = field(default_factory=list)
    ended: int = 0
    stale: int = 0
    faults: Counter = field(default_factory=Counter)
    events: Counter = field(default_factory=Counter)
    batches_hit: Counter = field(default_factory=Counter)


async def run(
    folder,
    *,
    seed,
    missions,
    count,
    kinds=KINDS,
    binary=None,
    only=(),
    without=None,
    bait=False,
    seconds=3600,
    patience=90,
    say=print,
):
    """Gives up after `seconds`, or when no mission or fault has ended for `patience` seconds. Both are findings.

    With `bait`, the faults must be a worker's, and the first is sure to strike between a write and its record.
    """
    async with started(folder, binary, without, kinds) as world:
        if bait:
            world.bait.lay()
        storm = _Storm(world, seed, list(kinds), missions, count, list(only or faults.FAULTS), say)
        report = storm.report
        report.batches_hit = world.batches_hit
        await storm.blow(seconds, patience)
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                if report.findings:
                    for worker in world.workers:  # Or the ledger would grow past the saved journal.
                        worker.freeze()
                else:
                    await asyncio.gather(*(service.ready() for service in world.services))
                    report.findings += await evidence.compare_views(world)
                await evidence.save_journal(world.cluster, folder / "journal")
        except TimeoutError:
            report.findings.append(f"time: the journal and views could not be read in {_CHECK_SECONDS} s")
            return report
    report.stale = storm.person.stale
    found, report.events = checker.check(*checker.load(folder), public_root(KEY))
    report.findings += found + [f"api: {each}" for each in dict.fromkeys(storm.person.surprises)]
    for service in world.services:
        report.findings += [f"process: {service.name} ended by itself with code {code}" for code in service.crashes]
        if tracebacks := service.log.read_text().count("Traceback"):
            report.findings.append(f"process: {service.log.name} has {tracebacks} tracebacks")
    return report


class _Storm:
    """Each fault lets its share of the missions start, so that neither runs out before the other."""

    def __init__(self, world, seed, kinds, missions, count, names, say):
        self.report, self.person = Report(), Person(world.cluster.client, world.ledger, world.workers)
        self._world, self._seed, self._missions, self._say = world, seed, missions, say
        self._kinds = kinds
        self._plan = faults.plan(world, random.Random(seed), count, names)
        self._began = self._moved_at = time.monotonic()

    async def blow(self, seconds, patience):
        blowing = asyncio.create_task(self._blow())
        try:
            while not (await asyncio.wait([blowing], timeout=0.5))[0]:
                if (now := time.monotonic()) > min(self._began + seconds, self._moved_at + patience):
                    left = self._missions - self.report.ended
                    self.report.findings.append(f"time: gave up after {now - self._began:.0f} s, {left} missions short")
                    return
            blowing.result()
        finally:
            blowing.cancel()
            await asyncio.wait([blowing])

    async def _blow(self):
        timetable = Timetable(self.person, self._world.ledger, random.Random(self._seed))
        await timetable.add()
        async with asyncio.TaskGroup() as group:
            group.create_task(timetable.follow())
            await self._missions_and_faults()
            timetable.end()

    async def _missions_and_faults(self):
        room = asyncio.Semaphore(MISSIONS_AT_ONCE)
        calm = asyncio.Semaphore(1 if self._world.bait.is_laid else FAULTS_AT_ONCE)  # One fault takes the bait.
        shares = len(self._plan) or 1
        async with asyncio.TaskGroup() as group:
            for share in range(shares):
                await calm.acquire()
                numbers = range(self._missions * share // shares, self._missions * (share + 1) // shares)
                for number in numbers:
                    await room.acquire()
                    group.create_task(self._mission(number)).add_done_callback(lambda _: room.release())
                for fault in self._plan[share : share + 1]:
                    group.create_task(self._fault(*fault)).add_done_callback(lambda _: calm.release())

    async def _mission(self, number):
        kind = self._kinds[number % len(self._kinds)]
        await self.person.see_through(f"{kind}-{number}", kind, random.Random(f"{self._seed} {number}"))
        self.report.ended += 1
        self._moved_at = time.monotonic()

    async def _fault(self, name, target, seconds):
        if self._world.bait.is_laid:
            target = await self._world.bait.reclaimer(self._world.ledger, self._world.workers)
        async with faults.exclusively(self._world, target):
            await asyncio.sleep(seconds % 0.5)  # The missions just started get under way.
            whom = getattr(target, "name", "")
            self._say(f"{time.strftime('%X')} {name} {whom} ({seconds:.1f}); {self.report.ended} missions have ended")
            await faults.FAULTS[name][1](self._world, target, seconds)
        self.report.faults[name] += 1
        self._moved_at = time.monotonic()
