"""One run of code in a sandbox, from its start to the files that it leaves."""

import asyncio
import json
import os
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from ..file import File
from .command import unavailable
from .folder import MAX_ENTRIES, SandboxFolder
from .settings import SandboxSettings

T = TypeVar("T")

START_SECONDS = 30
_WATCH_SECONDS = 0.05
_NEEDS = (
    "It needs bubblewrap 0.8 or later, libseccomp2, and the right to make namespaces, which a container, a systemd "
    "unit or AppArmor may withhold. docs/guides/sandbox.md has the settings for each."
)


class CodeResult(NamedTuple):
    """What some code printed and wrote."""

    printed: str
    problem: str = ""
    """Why it did not end well, if it did not."""
    files: tuple[File, ...] = ()
    notes: Sequence[str] = ()


async def run_code(command: Sequence[str], settings: SandboxSettings, code: str, files: Sequence[File]) -> CodeResult:
    """Run the code in a new sandbox, which is gone afterwards. Raises RemitError if none starts."""
    async with AsyncExitStack() as stack:
        ours, theirs = map(stack.enter_context, socket.socketpair())
        ours.setblocking(False)
        try:
            with theirs:
                process = await asyncio.create_subprocess_exec(
                    *command,
                    env={},
                    stdin=theirs.fileno(),
                    stdout=asyncio.subprocess.PIPE,
                    stderr=asyncio.subprocess.STDOUT,
                    start_new_session=True,
                )
        except OSError as error:
            raise unavailable(f"{command[0]} did not start: {error.strerror}") from None
        printed, most = bytearray(), settings.output_kb * 1000
        ended = asyncio.create_task(_read(process, printed, most))
        stack.push_async_callback(_end, process, ended)
        if (descriptor := await _receive_folder(ours)) is None:
            await _end(process, ended)
            last = printed.decode(errors="replace").strip().rpartition("\n")[2]
            raise unavailable(f"{last or 'bwrap did not answer'}. {_NEEDS}")
        stack.callback(os.close, descriptor)
        os.set_inheritable(descriptor, False)
        _die_first_without_memory(process.pid)
        folder = SandboxFolder(descriptor, settings.disk_mb)
        await _in_thread(lambda: folder.fill(files))
        await asyncio.get_running_loop().sock_sendall(ours, json.dumps(code).encode())
        ours.close()

        problem = await _watch(ended, folder, settings.seconds)
        await _end(process, ended)
        if len(printed) > most:
            problem = f"it printed more than the limit of {settings.output_kb} kB; print less, or write a file"
        text = printed[:most].decode(errors="replace")
        if problem := problem or _failure(process.returncode, text, settings):
            return CodeResult(text, problem, notes=folder.notes)
        return CodeResult(text, files=await _in_thread(folder.written), notes=folder.notes)


async def _receive_folder(channel: socket.socket) -> int | None:
    """The sandbox sends its folder once all limits are in force, and before it has seen any code."""
    loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel, is_readable.set)
    try:
        await asyncio.wait_for(is_readable.wait(), START_SECONDS)
        return next(iter(socket.recv_fds(channel, 1, 1)[1]), None)
    except (TimeoutError, OSError):
        return None
    finally:
        loop.remove_reader(channel)


def _die_first_without_memory(pid: int) -> None:
    """Have the kernel choose the sandbox's processes, not the worker, when the machine runs out."""
    with suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            _die_first_without_memory(int(child))
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")


async def _read(process: asyncio.subprocess.Process, printed: bytearray, most: int) -> None:
    """Keep what is printed, and return once the sandbox has ended. It is ended if it prints too much."""
    assert process.stdout is not None
    while chunk := await process.stdout.read(2**16):
        if len(printed) <= most:
            printed += chunk
        if len(printed) > most:
            _kill(process)
    await process.wait()


async def _watch(ended: asyncio.Task[None], folder: SandboxFolder, seconds: float) -> str:
    """Wait for the end. Returns earlier, with the cause, if the code passes a limit that the kernel does not keep."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    while not ended.done():
        if clock() > deadline:
            return f"it was stopped at the limit of {seconds:g} seconds"
        await asyncio.wait([ended], timeout=_WATCH_SECONDS)
        if folder.is_crowded:
            return f"it made more than the limit of {MAX_ENTRIES} files and folders"
    return ""


def _failure(status: int | None, printed: str, settings: SandboxSettings) -> str:
    if not status:
        return ""
    last = printed.rstrip().rpartition("\n")[2]
    if "MemoryError" in last or "failed to map segment" in last:
        return f"it needs more than the limit of {settings.memory_mb} MB of memory"
    if "No space left on device" in last:
        return f"its files need more than the limit of {settings.disk_mb} MB"
    if status - 128 in signal.valid_signals():
        return f"it crashed ({signal.strsignal(status - 128)}), perhaps at the limit of {settings.memory_mb} MB"
    return "the code ended with an error"


def _kill(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


async def _end(process: asyncio.subprocess.Process, ended: asyncio.Task[None]) -> None:
    _kill(process)
    await asyncio.wait([ended])


async def _in_thread(work: Callable[[], T]) -> T:
    """Waits for the work even when canceled, since it uses a descriptor that is closed next."""
    running = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(running)
    finally:
        await asyncio.wait([running])
