"""Keeps one mission inside its write, so that a fault can strike there however slow the machine is."""

import asyncio
from pathlib import Path

MISSION = "write-0"
_FILE = "bait"


async def linger(mission):
    """In a tool, whose working directory is the run's folder."""
    while mission == MISSION and Path(_FILE).exists():
        await asyncio.sleep(0.02)


class Bait:
    def __init__(self, folder):
        self._path = folder / _FILE

    @property
    def is_laid(self):
        return self._path.exists()

    def lay(self):
        self._path.touch()

    def lift(self):
        self._path.unlink(missing_ok=True)

    async def reclaimer(self, ledger, workers):
        while True:
            pids = [e["parent"] for e in ledger.entries() if (e["what"], e["mission"]) == ("wrote", MISSION)]
            if pids:
                return next(worker for worker in workers if worker.process.pid == pids[0])
            await asyncio.sleep(0.02)
