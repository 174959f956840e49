"""Processes that parse what strangers wrote, and can be ended when that takes too long or too much."""

import asyncio
import contextlib
import os
import resource
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Struct, msgpack

T = TypeVar("T", bound=Struct)

MOST_MEMORY = 1_500_000_000
_PROCESSES = 2
_PASSED_ON = ("PATH", "PYTHONPATH", "PYTHONHOME", "HOME", "LD_LIBRARY_PATH", "TMPDIR")


class ProcessEndedError(Exception):
    """A process ended before it answered."""


def without_secrets() -> dict[str, str]:
    """The environment for a process that handles what strangers wrote."""
    return {name: os.environ[name] for name in _PASSED_ON if name in os.environ}


class ProcessPool(Generic[T]):
    """A few processes of one module that calls `serve`. One that fails or runs out of time is ended."""

    def __init__(self, module: str, answer_type: type[T]) -> None:
        self._module, self._answer_type = module, answer_type
        self._slots, self._warming = asyncio.Semaphore(_PROCESSES), asyncio.Lock()
        self._idle: list[Process] = []
        self._all: set[Process] = set()

    async def warm(self) -> None:
        """Start the first process early, so that its libraries load before the first request."""
        async with self._warming:
            if not self._all:
                self._idle.append(await self._start())

    async def ask(self, request: Struct, seconds: float) -> T:
        """One process's answer. Raises TimeoutError or ProcessEndedError."""
        async with self._slots:
            async with self._warming:
                self._all -= {each for each in self._idle if each.returncode is not None}
                self._idle = [each for each in self._idle if each in self._all]
                process = self._idle.pop() if self._idle else await self._start()
            try:
                async with asyncio.timeout(seconds):
                    answer = await self._exchange(process, request)
            except BaseException as error:
                await self._end(process)
                if isinstance(error, Exception) and not isinstance(error, TimeoutError):
                    raise ProcessEndedError from None
                raise
            self._idle.append(process)
            return answer

    async def close(self) -> None:
        self._idle.clear()
        await asyncio.gather(*map(self._end, [*self._all]))

    async def _start(self) -> Process:
        command = (sys.executable, "-P", "-m", self._module)
        # NumPy, which some parsers load if it is installed, would reserve memory for every core.
        environment = without_secrets() | {"OPENBLAS_NUM_THREADS": "1"}
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment, start_new_session=True
        )
        self._all.add(process)
        return process

    async def _end(self, process: Process) -> None:
        self._all.discard(process)
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()

    async def _exchange(self, process: Process, request: Struct) -> T:
        assert process.stdin and process.stdout
        process.stdin.write(_framed(request))
        size = int.from_bytes(await process.stdout.readexactly(4))
        return msgpack.decode(await process.stdout.readexactly(size), type=self._answer_type)


def serve(answer: Callable[[T], Struct], request_type: type[T], seconds: int) -> None:
    """Be a process of a pool: answer its requests, under the limit on memory, until it hangs up."""
    os.nice(5)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        with contextlib.suppress(ValueError):  # A lower limit is already set.
            resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    while size := int.from_bytes(requests.read(4)):
        signal.alarm(seconds + 5)  # In case the worker is killed meanwhile.
        replies.write(_framed(answer(msgpack.decode(requests.read(size), type=request_type))))
        replies.flush()
        signal.alarm(0)


def _framed(message: Struct) -> bytes:
    data = msgpack.encode(message)
    return len(data).to_bytes(4) + data
