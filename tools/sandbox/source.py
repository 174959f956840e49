"""The tool `run_python`, as a source of the registry."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path

import structlog

from ...base.errors import RemitError, suggestion
from ...base.text import quoted
from ..base import Tool, ToolFailedError, ToolInvocation
from ..builtin import BuiltinTool
from ..file import File, body_of
from ..output import ToolOutput
from ..stored_file import StoredBody
from .command import sandbox_command, unavailable
from .folder import check_room
from .run import START_SECONDS, CodeResult, run_code
from .settings import GROUP, SandboxSettings

log = structlog.get_logger()

_COPY_SECONDS = 300
_CHARS_BEFORE_ERROR = 4000
_TRIAL = """
import importlib.util, platform
found = [name for name in ("pandas", "matplotlib") if importlib.util.find_spec(name)]
print("Python", platform.python_version(), "runs in it, with", " and ".join(found) or "neither pandas nor matplotlib")
"""


class SandboxSource:
    """The `ToolSource` of `run_python`. Where there is no sandbox, the tool is still listed, and each call refused."""

    def __init__(self, settings: SandboxSettings, folder: Path) -> None:
        self.name = GROUP
        self.problem: str | None = None
        self.left_out: Sequence[str] = ()
        self._settings, self._folder = settings, folder.absolute()
        self._slots = asyncio.Semaphore(settings.concurrency)
        tool = BuiltinTool(self.run_python, GROUP)
        tool.wants_files, tool.timeout_seconds = True, START_SECONDS + settings.seconds + _COPY_SECONDS
        tool.fetches_files, tool.origin = True, "Remit's sandbox, which a rule for that name switches on"
        self.tools: Sequence[Tool] = [tool]

    async def open(self, changed: Callable[[], None]) -> None:
        """Nothing is started before the first call."""

    async def close(self) -> None:
        """Each call ends its own sandbox."""

    async def check(self) -> str:
        """Run a few lines, and describe what they found. Raises RemitError."""
        result = await self._run(_TRIAL, ())
        if result.problem:
            raise unavailable(f"in a trial, {result.problem}: {result.printed.strip()}")
        return result.printed.strip()

    async def run_python(self, run: ToolInvocation, code: str, files: list[str] | None = None) -> ToolOutput:
        """Run Python in a sandbox, and get what it prints and the value of its last expression.

        The task's files are in the current folder, under their names. Files that the code writes there, and matplotlib
        figures, are given to the user, and are there in later calls. Variables are not kept between calls. There is no
        network and no subprocess, and nothing can be installed.

        Args:
            code: The program.
            files: The names of the files that it needs. Leave this out for all of them.
        """
        given = run.context.files
        for name in files or ():
            if name not in given:
                raise ToolFailedError(f"there is no file {quoted(name)}; {suggestion(name, given)}")
        needed = [file for name, file in given.items() if not files or name in files]
        check_room(needed, self._settings.disk_mb)
        async with AsyncExitStack() as stack:
            async with run.delay() if self._slots.locked() else nullcontext():
                await stack.enter_async_context(self._slots)
            await _fetch(needed)
            try:
                result = await self._run(code, needed)
            except RemitError as error:
                log.warning("run_python was refused", cause=error.message)
                raise ToolFailedError(error.message) from None
        lines = [f"[{note}]" for note in result.notes]
        if result.problem:
            end = result.printed[-_CHARS_BEFORE_ERROR:]
            lines += ["[Earlier output is left out.]"] * (end != result.printed)
            raise ToolFailedError("\n".join([f"{result.problem}. No file was kept.", *lines, end]).rstrip())
        lines += [f"[Saved {file.name}, {file.size} bytes.]" for file in result.files]
        text = "\n".join([*lines, result.printed]).rstrip() or "[The code printed nothing.]"
        # A file is untrusted only if its task is.
        return ToolOutput(text, result.files, untrusted=bool(run.recorded and run.recorded.task.untrusted))

    async def _run(self, code: str, files: Sequence[File]) -> CodeResult:
        # Made anew for each run, since a private folder can only be covered once it exists.
        command = await asyncio.to_thread(sandbox_command, self._settings, self._folder)
        return await run_code(command, self._settings, code, files)


async def _fetch(files: Sequence[File]) -> None:
    for file in files:
        if isinstance(body := body_of(file), StoredBody):
            try:
                await body.fetch()
            except RemitError as error:
                raise ToolFailedError(f"it did not run, for want of {quoted(file.name)}: {error.message}") from None
