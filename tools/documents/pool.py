"""Processes that parse what strangers wrote, and can be ended when that takes too long or too much."""

import asyncio
import contextlib
import os
import resource
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable, Mapping
from typing import BinaryIO, Generic, TypeVar

import psutil
from msgspec import Struct, msgpack

T = TypeVar("T", bound=Struct)

MOST_MEMORY = 1_500_000_000
_MOST_IDLE_MEMORY = 400_000_000
_PROCESSES = 2
_PART_BYTES = 2**20
_PASSED_ON = ("PATH", "PYTHONPATH", "PYTHONHOME", "HOME", "LD_LIBRARY_PATH", "TMPDIR")


class ProcessEndedError(Exception):
    """A process ended before it answered."""


def without_secrets() -> dict[str, str]:
    """The environment for a process that handles what strangers wrote."""
    return {name: os.environ[name] for name in _PASSED_ON if name in os.environ}


class ProcessPool(Generic[T]):
    """A few processes of one module that calls `serve`. One that fails or runs out of time is ended."""

    def __init__(
        self,
        module: str,
        answer_type: type[T],
        *,
        size: int = _PROCESSES,
        environment: Mapping[str, str] | None = None,
        keeps: bool = False,
    ) -> None:
        """A pool that `keeps` its processes does not end one for the memory that it holds between requests."""
        self._module, self._answer_type, self._environment, self._keeps = module, answer_type, environment or {}, keeps
        self._slots, self._warming = asyncio.Semaphore(size), asyncio.Lock()
        self._idle: list[Process] = []
        self._all: set[Process] = set()

    async def warm(self) -> None:
        """Start the first process early, so that its libraries load before the first request."""
        async with self._warming:
            if not self._all:
                self._idle.append(await self._start())

    async def ask(self, request: Struct, seconds: float, body: BinaryIO | None = None) -> T:
        """One process's answer to a request and the bytes of `body`. Raises TimeoutError or ProcessEndedError."""
        async with self._slots:
            async with self._warming:
                self._all -= {each for each in self._idle if each.returncode is not None}
                self._idle = [each for each in self._idle if each in self._all]
                process = self._idle.pop() if self._idle else await self._start()
            try:
                async with asyncio.timeout(seconds):
                    answer = await self._exchange(process, request, body)
            except BaseException as error:
                await self._end(process)
                if isinstance(error, Exception) and not isinstance(error, TimeoutError):
                    raise ProcessEndedError from None
                raise
            if self._keeps or _is_worth_keeping(process):
                self._idle.append(process)
            else:
                await self._end(process)
            return answer

    async def close(self) -> None:
        self._idle.clear()
        await asyncio.gather(*map(self._end, [*self._all]))

    async def _start(self) -> Process:
        command = (sys.executable, "-P", "-m", self._module)
        # NumPy, which some parsers load if it is installed, would reserve memory for every core.
        environment = without_secrets() | {"OPENBLAS_NUM_THREADS": "1", **self._environment}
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

    async def _exchange(self, process: Process, request: Struct, body: BinaryIO | None) -> T:
        assert process.stdin and process.stdout
        process.stdin.write(_framed(msgpack.encode(request)))
        while body and (part := await asyncio.to_thread(body.read, _PART_BYTES)):
            process.stdin.write(_framed(part))
            await process.stdin.drain()
        process.stdin.write(_framed(b""))
        size = int.from_bytes(await process.stdout.readexactly(4))
        return msgpack.decode(await process.stdout.readexactly(size), type=self._answer_type)


def _is_worth_keeping(process: Process) -> bool:
    """Whether it still runs, and has given back the memory that a large document took."""
    try:
        return psutil.Process(process.pid).memory_info().rss < _MOST_IDLE_MEMORY
    except psutil.Error:
        return False


def serve(answer: Callable[[T, bytes], Struct], request_type: type[T], seconds: int) -> None:
    """Be a process of a pool: answer its requests, under the limit on memory, until it hangs up."""
    os.nice(5)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        with contextlib.suppress(ValueError):  # A lower limit is already set.
            resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr

    def next_frame() -> bytes:
        return requests.read(int.from_bytes(requests.read(4)))

    while frame := next_frame():
        signal.alarm(seconds + 5)  # In case the worker is killed meanwhile.
        request = msgpack.decode(frame, type=request_type)
        replies.write(_framed(msgpack.encode(answer(request, b"".join(iter(next_frame, b""))))))
        replies.flush()
        signal.alarm(0)


def _framed(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data
