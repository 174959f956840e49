"""Workers and `serve`, each started again whenever it ends, as a service manager would."""

import asyncio
import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import psutil
from support.team import KEY


def environment(url, home):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("NATS_", "OTEL_", "REMIT_"))}
    path = os.pathsep.join(filter(None, (str(Path(__file__).parent.parent), kept.get("PYTHONPATH"))))
    return kept | {"NATS_URL": url, "REMIT_KEY": KEY, "REMIT_HOME": str(home), "PYTHONPATH": path}


class Service:
    def __init__(self, name, folder, links, url, without=None):
        self.name, self.links, self.home, self.log = name, links, folder / name, folder / f"{name}.log"
        self.role = name.partition("-")[0]
        self.frozen, self.thawed_at = False, 0.0
        self.crashes = []
        """The exit codes of the times it ended unasked, after it had been ready."""
        self.process = None
        self._folder, self._url, self._asked_to_end, self._log_start = folder, url, False, 0
        self._program = ["chaos.sabotage", without] if without else ["remit.cli"]

    async def __aenter__(self):
        self._keeping = asyncio.create_task(self._keep_running())
        return self

    async def __aexit__(self, *_):
        self._keeping.cancel()
        await self.end(signal.SIGKILL)

    @property
    def is_ready(self):
        return bool(self.process) and f"{self.role} ready".encode() in self.log.read_bytes()[self._log_start :]

    async def ready(self):
        while not (self.is_ready and self.process.returncode is None):
            await asyncio.sleep(0.1)

    async def end(self, how):
        if process := self.process:
            self._asked_to_end = True
            self._signal(how)
            await process.wait()

    def tool_processes(self):
        try:
            return psutil.Process(self.process.pid).children()
        except psutil.NoSuchProcess:
            return []

    def freeze(self):
        self.frozen = True
        self._signal(signal.SIGSTOP)

    def thaw(self):
        self._signal(signal.SIGCONT)
        self.frozen, self.thawed_at = False, time.monotonic()

    def _signal(self, number):
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                self.process.send_signal(number)

    async def _keep_running(self):
        command = [sys.executable, "-m", *self._program, self.role]
        command += ["--http", "127.0.0.1:0"] if self.role == "serve" else []
        while True:
            with self.log.open("ab") as log:
                self._log_start, self._asked_to_end = log.tell(), False
                self.process = await asyncio.create_subprocess_exec(
                    *command, cwd=self._folder, env=environment(self._url, self.home), stdout=log, stderr=log
                )
            code = await self.process.wait()
            if self.is_ready and not self._asked_to_end:
                self.crashes.append(code)
            await asyncio.sleep(0.3)
