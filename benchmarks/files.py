"""A file of 10 and of 100 MB goes in, reaches a tool and comes out, by HTTP and by NATS: the time and the memory."""

import argparse
import asyncio
import filecmp
import os
import re
import sys
import time
from pathlib import Path

from stack import stack
from support.model_server import call, say

from remit import Client
from remit.client.over_nats import NatsClient

TOOLS = '''
@tool(effect="read")
def copy(context: ToolContext) -> File:
    """Returns a copy of the file."""
    return File.from_path(context.files["in.bin"].path, name="out.bin")
'''
MOST_GROWTH_MB = 50


def megabytes(process, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.process.pid}/status").read_text())[1]) * 1024 / 1e6


def forget_peak(process):
    Path(f"/proc/{process.process.pid}/clear_refs").write_text("5")


async def round_trip(team, client, size):
    """The seconds from the first byte in to the last byte out."""
    given, got, id = team.folder / "in.bin", team.folder / "out.bin", os.urandom(4).hex()
    given.write_bytes(os.urandom(size))
    began = time.perf_counter()
    await client.submit(agent="a", objective="Copy it.", id=id, inputs={"given": given})
    await team.completed(id, seconds=300)
    await client.download(id, got.name, got)
    seconds = time.perf_counter() - began
    if not filecmp.cmp(given, got, shallow=False):
        sys.exit(f"the file of {size} bytes came out changed")
    got.unlink()
    return seconds


async def measure(way):
    """Prints one row, and returns the larger growth. Each way gets new processes, which have no memory to reuse."""
    async with stack() as team:
        team.configure({"a": 'tools.copy = "auto"'}, TOOLS, lease=30)
        team.scripts["a"] = [call(("copy", {})), say("Done.")]
        serve, worker = await team.serve(), await team.worker()
        async with Client(serve.url, await team.token()) as http:
            client = http if way == "HTTP" else await nats_client(team)
            await round_trip(team, client, 1000)  # For what is imported on first use.
            before = {each: megabytes(each, "VmRSS") for each in (serve, worker)}
            for each in before:
                forget_peak(each)
            small, large = [await round_trip(team, client, size) for size in (10**7, 10**8)]
            growth = [megabytes(each, "VmHWM") - rss for each, rss in before.items()]
    print(f"| {way} | {small:.2f} s | {large:.1f} s | {large / small:.1f} | {growth[0]:.0f} MB | {growth[1]:.0f} MB |")
    return max(growth)


async def nats_client(team):
    return NatsClient((await team.here(worker=False, serve=False)).connection, "me", "remote")


async def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| By | 10 MB | 100 MB | Ratio | `serve` grows by | The worker grows by |\n|---|---|---|---|---|---|")
    if max([await measure(way) for way in ("HTTP", "NATS")]) >= MOST_GROWTH_MB:
        sys.exit(f"a process grew by {MOST_GROWTH_MB} MB or more")


if __name__ == "__main__":
    asyncio.run(main())
