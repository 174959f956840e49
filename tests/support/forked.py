"""Starts `remit` commands as forks of one process that has done the imports, which are most of a short command's time.

Each is a process of its own, with its arguments, folder, environment and output, and ends as any other does.
With REMIT_TEST_FORKS=0, every command starts a new interpreter instead.
"""

import asyncio
import contextlib
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import time

_READ_AT_START = ("PYTHON", "LANG", "LC_", "SSL_", "COVERAGE_", "LD_")
_PRELOADED = (
    "cli.main",
    "cli.admin.users",
    "cli.missions.run",
    "cli.runtime.startup",
    "actors.runtime",
    "actors.worker.worker",
    "gateway.serve",
)


class ForkServer:
    """For `with`. Its process starts at the first command."""

    def __init__(self, env):
        self._process = self._requests = None
        self._started_with = _read_at_start(env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process:
            self._requests.close()
            self._process.kill()
            self._process.wait()

    def fits(self, env):
        """False if `env` differs in what only a new interpreter would notice."""
        if os.environ.get("REMIT_TEST_FORKS") == "0" or sys.platform != "linux":
            return False
        return _read_at_start(env) == self._started_with

    async def start(self, arguments, folder, env, stdout, stderr):
        reader, writer = await asyncio.open_connection(sock=self._ask(arguments, folder, env, stdout, stderr))
        process = Forked(int(await reader.readline()))
        process.ending = asyncio.create_task(process.follow(reader, writer))
        return process

    def run(self, arguments, cwd, env, timeout):
        """Like `subprocess.run` with `capture_output`."""
        with (
            tempfile.TemporaryFile("a+b") as stdout,
            tempfile.TemporaryFile("a+b") as stderr,
            self._ask(arguments, cwd, env, stdout, stderr) as link,
            link.makefile() as lines,
        ):
            link.settimeout(timeout)
            pid = int(lines.readline())
            try:
                code = int(lines.readline())
            except BaseException:
                os.kill(pid, signal.SIGKILL)
                raise
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(arguments, code, stdout.read(), stderr.read())

    def _ask(self, arguments, folder, env, stdout, stderr):
        """Returns a socket that gives a line with the process's id, and later one with its exit code."""
        if not self._process:
            self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                self._process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env=self._started_with)
        ours, theirs = socket.socketpair()
        with theirs:
            request = json.dumps([arguments, folder, dict(env)], default=os.fsdecode)
            socket.send_fds(self._requests, [request.encode()], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        return ours


class Forked:
    """What tests use of an asyncio process."""

    def __init__(self, pid):
        self.pid, self.returncode, self.ending = pid, None, None

    async def follow(self, reader, writer):
        with contextlib.closing(writer):
            self.returncode = int(await reader.readline())

    async def wait(self):
        await asyncio.shield(self.ending)
        return self.returncode


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


def _serve():
    """Returns only in a fork, as the command."""
    gc.disable()
    importlib.import_module("remit.cli.main").import_without("structlog", "rich")
    for name in _PRELOADED:
        importlib.import_module(f"remit.{name}")
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=0)
    while True:
        request, files, _, _ = socket.recv_fds(requests, 2**20, 3)
        if not request:
            sys.exit()
        if not os.fork():
            requests.detach()
            _fork_and_report(files[0])
            return _become(*json.loads(request), *files[1:])
        for file in files:
            os.close(file)


def _fork_and_report(report):
    """Returns in the child. The parent writes the child's id and then its exit code."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(nothing := os.open(os.devnull, os.O_RDONLY), 0)
    os.close(nothing)
    if pid := os.fork():
        with contextlib.suppress(OSError):
            os.write(report, b"%d\n" % pid)
            os.write(report, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.close(report)


def _become(arguments, folder, env, stdout, stderr):
    for number, file in enumerate((stdout, stderr), 1):
        os.dup2(file, number)
        os.close(file)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.path.insert(0, os.getcwd())  # As `python -m` does.
    sys.argv[1:] = arguments


if __name__ == "__main__":
    _serve()
    runpy.run_module("remit.cli", run_name="__main__", alter_sys=True)
