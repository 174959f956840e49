"""Collecting what a run left behind: the raw journal, and the digests of the views."""

import asyncio
import base64
import json
import sys
from unittest import mock

from chaos.processes import environment
from support.team import KEY

from remit.broker.deployment import open_deployment
from remit.broker.home import Home
from remit.projections.rebuild import digest


async def _journal_streams(cluster):
    return sorted((await cluster.api("STREAM.NAMES", {"subject": "remit.log.>"}))["streams"])


async def save_journal(cluster, path):
    """Every message, read from its stream's leader by sequence, as JSON lines."""

    async def read(stream):
        last, found = (await cluster.api(f"STREAM.INFO.{stream}"))["state"]["last_seq"], []
        for first in range(1, last + 1, 32):
            batch = range(first, min(first + 32, last + 1))
            found += await asyncio.gather(*(cluster.api(f"STREAM.MSG.GET.{stream}", {"seq": n}) for n in batch))
        return [answer["message"] for answer in found if "message" in answer]

    with path.open("w") as file:
        for messages in await asyncio.gather(*map(read, ["REMIT_KEYS", *await _journal_streams(cluster)])):
            for each in messages:
                data = base64.b64decode(each["data"]).decode(errors="replace")
                print(json.dumps({"subject": each["subject"], "seq": each["seq"], "data": data}), file=file)


async def compare_views(world):
    """Findings. Each `serve` has kept its views through all the faults, and a rebuild starts from nothing."""
    cluster, home = world.cluster, world.folder / "rebuilt"
    with mock.patch.dict("os.environ", REMIT_KEY=KEY):
        deployment = await open_deployment(cluster.client, Home(home))
    while True:
        before = await _lengths(cluster)
        command = [sys.executable, "-m", "remit.cli", "rebuild", "--json"]
        process = await asyncio.create_subprocess_exec(
            *command, cwd=world.folder, env=environment(cluster.url, home), stdout=asyncio.subprocess.PIPE
        )
        rebuilt = json.loads((await process.communicate())[0])
        if "digest" not in rebuilt:
            return [f"views: the rebuild failed: {rebuilt}"]
        for _ in range(10):  # Nobody asks the live views now, so they follow at their leisure.
            stale = [each for each in world.serves if await digest(deployment, Home(each.home)) != rebuilt["digest"]]
            if not stale:
                return []
            await asyncio.sleep(1)
        if before == await _lengths(cluster):
            return [f"views: those of {each.name} differ from rebuilt ones" for each in stale]


async def _lengths(cluster):
    streams = await _journal_streams(cluster)
    return [(await cluster.api(f"STREAM.INFO.{stream}"))["state"]["last_seq"] for stream in streams]
