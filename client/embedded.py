"""`remit.start`: running Remit for as long as a block of an application lasts.

Remit runs in a child process. So it needs none of the application's signals, logging or event loop, and an application
that blocks its loop costs no task its lease.
"""

import asyncio
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import cast

from msgspec import Struct, json

from ..base.errors import ErrorCode, RemitError
from .over_http import Client

STARTED_VARIABLE = "REMIT_STARTED_BY_APPLICATION"
"""Set in the child and in its tool processes, all of which import the tool files."""

_PROGRAM = "import sys; sys.path[:] = sys.argv[2:]; from remit.cli.process.application import main; main()"
_SPARE_SECONDS = 30
_LONGEST_RESTART_WAIT_SECONDS = 30


class Launch(Struct):
    """What the child is told. It goes over a socket, since tools could read arguments and the environment."""

    config: str
    user: str | None
    http: str | None
    socket: str
    token: str
    parent: int


class Launched(Struct):
    """What the child answers: that it is ready, or why it is not."""

    stop_seconds: float = 0
    code: str | None = None
    message: str = ""


@asynccontextmanager
async def start(
    config: str | os.PathLike[str] = "remit.toml", *, user: str | None = None, http: str | None = None
) -> AsyncGenerator[Client]:
    """Run a broker, the API and a worker within an `async with` block, which gets a `Client`.

    Raises RemitError if Remit cannot start, as with a mistake in the configuration.

    Args:
        config: The configuration file. The data is in `.remit` beside it, unless REMIT_HOME is set.
        user: Whom the client acts as. The default is REMIT_USER, or `me`.
        http: Where to open the HTTP port with the console, such as "127.0.0.1:7420". By default none is opened.
    """
    if os.environ.get(STARTED_VARIABLE):
        raise RemitError(
            "config",
            "Remit imports this file for its tools, and importing it starts Remit again; "
            'put that under `if __name__ == "__main__":`',
        )
    for name, given in (("user", user), ("http", http)):
        if not isinstance(given, str | None):
            example = '"127.0.0.1:7420"' if name == "http" else '"shop"'
            raise RemitError("config", f"{name} is text, such as {example}, not {type(given).__name__}")
    if not (file := Path(config).expanduser().absolute()).exists():  # noqa: ASYNC240
        raise RemitError("config", f"{file} does not exist; `remit init` writes one, or give `remit.start` its path")
    path, token = str(Path(tempfile.mkdtemp(prefix="remit-")) / "api"), secrets.token_hex(32)
    child = _Child(Launch(str(file), user, http, path, token, os.getpid()))
    keeping: asyncio.Task[None] | None = None
    try:
        await child.start()
        keeping = asyncio.create_task(child.keep_running())
        async with Client("http://remit", token, socket=path) as client:
            yield client
    finally:
        if keeping:
            keeping.cancel()
        await child.stop()


class _Child:
    """The process that runs Remit. Not one of asyncio's, which would give the loop's policy a child watcher."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._stop_seconds = launch, 0.0
        self._process: subprocess.Popen[bytes] | None = None
        self._folder, self._environment = os.getcwd(), dict(os.environ)

    async def start(self) -> None:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                self._process = subprocess.Popen(  # noqa: ASYNC220
                    [sys.executable, "-c", _PROGRAM, str(theirs.fileno()), *map(str, sys.path)],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    cwd=self._folder,
                    env=self._environment,
                    start_new_session=True,  # Ctrl-C is for the application, which may have requests to finish.
                )
            ours.setblocking(False)
            loop, line = asyncio.get_running_loop(), b""
            with suppress(ConnectionError):
                await loop.sock_sendall(ours, json.encode(self._launch) + b"\n")
                while not line.endswith(b"\n") and (more := await loop.sock_recv(ours, 2**16)):
                    line += more
        if not line.endswith(b"\n"):
            raise RemitError("internal", "Remit's process ended as it started; standard error says why")
        if (launched := json.decode(line, type=Launched)).code:
            raise RemitError(cast(ErrorCode, launched.code), launched.message)
        self._stop_seconds = launched.stop_seconds

    async def keep_running(self) -> None:
        """Start the process again whenever it has ended. Its missions go on from the journal."""
        wait = 0.5
        while True:
            await asyncio.sleep(wait)
            if self._process and self._process.poll() is not None:
                try:
                    await self.start()
                    wait = 0.5
                except (RemitError, OSError) as error:
                    print(f"remit: its process ended, and did not start again: {error}", file=sys.stderr)
                    wait = min(wait * 2, _LONGEST_RESTART_WAIT_SECONDS)

    async def stop(self) -> None:
        """Stop it as SIGTERM stops a worker. That goes on to its end even if this call is canceled."""
        if self._process:
            self._process.terminate()
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, self._finish))

    def _finish(self) -> None:
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(self._stop_seconds + _SPARE_SECONDS)
            self._process.kill()
            self._process.wait()
        shutil.rmtree(Path(self._launch.socket).parent, ignore_errors=True)
