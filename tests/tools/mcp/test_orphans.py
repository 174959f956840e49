"""A server's program does not outlive the process that started it."""

import asyncio
import contextlib
import os
import signal
import sys

STARTER = """
import asyncio, os, pathlib, sys
from remit.tools.mcp.target import McpProgram
from remit.tools.mcp.transports import over_stdio

async def main():
    script = f'trap "" TERM; exec 3>{sys.argv[1]}; sleep 60 & echo $$ >&3; wait'
    async with over_stdio(McpProgram(["/bin/sh", "-c", script], dict(os.environ), pathlib.Path()), print, bytearray()):
        print("started", flush=True)
        await asyncio.sleep(60)

asyncio.run(main())
"""


async def test_a_program_that_ignores_its_input_and_sigterm_ends_with_its_children(tmp_path):
    os.mkfifo(pipe := tmp_path / "alive")
    starter = await asyncio.create_subprocess_exec(sys.executable, "-c", STARTER, pipe, stdout=asyncio.subprocess.PIPE)
    assert starter.stdout and await starter.stdout.readline()
    with await asyncio.to_thread(pipe.open) as alive:
        group = int(alive.readline())
        starter.kill()
        await starter.wait()
        try:
            assert await asyncio.wait_for(asyncio.to_thread(alive.read), 10) == ""
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
