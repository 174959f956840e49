"""Extraction in processes of its own, which can be ended when a document takes too long or too much."""

import asyncio
import contextlib
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from datetime import datetime

from msgspec import Struct, msgpack

EXTRACTION_SECONDS = 20
_PROCESSES = 2
_PASSED_ON = ("PATH", "PYTHONPATH", "PYTHONHOME", "HOME", "LD_LIBRARY_PATH", "TMPDIR")


class RawDocument(Struct, frozen=True):
    """A fetched page or PDF as it is sent to an extractor process, with any CSS selector to apply."""

    url: str
    content_type: str
    body: bytes
    selector: str = ""


class Extracted(Struct, frozen=True):
    """What an extractor process found in a document, or in `problem` why it found nothing."""

    text: str = ""
    title: str = ""
    published: datetime | None = None
    is_teaser: bool = False
    is_html: bool = False
    has_scripts: bool = False
    links: tuple[str, ...] = ()
    problem: str = ""


def framed(message: Struct) -> bytes:
    data = msgpack.encode(message)
    return len(data).to_bytes(4) + data


def without_secrets() -> dict[str, str]:
    """The environment for a process that handles what strangers wrote."""
    return {name: os.environ[name] for name in _PASSED_ON if name in os.environ}


class Extractors:
    """A small pool of processes that extract text. One that fails or runs out of time is ended."""

    def __init__(self) -> None:
        self._slots, self._warming = asyncio.Semaphore(_PROCESSES), asyncio.Lock()
        self._idle: list[Process] = []
        self._all: set[Process] = set()

    async def warm(self) -> None:
        """Start the first process early, so that its libraries load while the first page is fetched."""
        async with self._warming:
            if not self._all:
                self._idle.append(await self._start())

    async def extract(self, document: RawDocument) -> Extracted:
        async with self._slots:
            async with self._warming:
                process = self._idle.pop() if self._idle else await self._start()
            try:
                async with asyncio.timeout(EXTRACTION_SECONDS):
                    extracted = await _ask(process, document)
            except BaseException as error:
                await self._end(process)
                if isinstance(error, TimeoutError):
                    return Extracted(problem=f"its text was not extracted within {EXTRACTION_SECONDS} seconds")
                if isinstance(error, Exception):
                    return Extracted(problem="the process that extracted its text ended")
                raise
            self._idle.append(process)
            return extracted

    async def close(self) -> None:
        self._idle.clear()
        await asyncio.gather(*map(self._end, [*self._all]))

    async def _start(self) -> Process:
        command = (sys.executable, "-P", "-m", f"{__package__}.extractor_process")
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=without_secrets(), start_new_session=True
        )
        self._all.add(process)
        return process

    async def _end(self, process: Process) -> None:
        self._all.discard(process)
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def _ask(process: Process, document: RawDocument) -> Extracted:
    assert process.stdin and process.stdout
    process.stdin.write(framed(document))
    size = int.from_bytes(await process.stdout.readexactly(4))
    return msgpack.decode(await process.stdout.readexactly(size), type=Extracted)
