"""The real `remit` command in a folder of its own: piped, in the background, or on a pseudo-terminal."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
import time

import pytest

REMIT = (sys.executable, "-m", "remit.cli")
PATIENCE = 60


class Folder:
    def __init__(self, path, forks=None):
        self.path, self._forks = path, forks
        self.started = []

    def run(self, *arguments, status=0, env=None):
        where = self._where(env) | {"timeout": PATIENCE}
        if self._forks and self._forks.fits(where["env"]):
            done = self._forks.run(arguments, **where)
        else:
            command = [*REMIT, *arguments]
            done = subprocess.run(command, **where, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def fails(self, *arguments, status=1, env=None):
        """The one line that the command fails with."""
        done = self.run(*arguments, status=status, env=env)
        (line,) = done.stderr.splitlines()
        assert done.stdout == ""
        return line

    def start(self, *arguments, terminal=False, env=None, program=REMIT):
        ours, theirs = pty.openpty() if terminal else os.pipe()
        if terminal:
            fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 100, 0, 0))
        process = subprocess.Popen(
            [*program, *arguments],
            **self._where({"TERM": "xterm"} | (env or {})),
            stdin=theirs if terminal else subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if terminal else None,  # noqa: PLW1509
        )
        os.close(theirs)
        self.started.append(Running(process, ours))
        return self.started[-1]

    def write(self, name, text):
        (self.path / name).write_text(text, "utf-8")

    def _where(self, env):
        inherited = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES", "FORCE_COLOR", "NO_COLOR")}
        return {"cwd": self.path, "env": inherited | (env or {})}


class Running:
    def __init__(self, process, descriptor):
        self.process = process
        self.descriptor = descriptor
        self.raw = b""
        self._matched = 0

    @property
    def text(self):
        """All it has printed, without colours and cursor movements."""
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.raw.decode(errors="ignore"))

    def expect(self, wanted):
        """Waits for text that comes after whatever was expected before."""
        deadline = time.monotonic() + PATIENCE
        while (found := self.text.find(wanted, self._matched)) < 0:
            assert self._read(deadline), f"{wanted!r} never came:\n{self.text}"
        self._matched = found + len(wanted)
        return self

    def type(self, keys):
        os.write(self.descriptor, keys.encode())
        return self

    def finish(self):
        deadline = time.monotonic() + PATIENCE
        while self._read(deadline):
            pass
        return self.process.wait(10)

    def _read(self, deadline):
        if not select.select([self.descriptor], [], [], max(deadline - time.monotonic(), 0))[0]:
            return False
        try:
            data = os.read(self.descriptor, 2**16)
        except OSError:  # How Linux reports that a terminal's other side has closed.
            return False
        self.raw += data
        return bool(data)


@pytest.fixture
def folders(tmp_path_factory, _forks):
    made = []

    def make():
        made.append(Folder(tmp_path_factory.mktemp("folder"), _forks))
        return made[-1]

    yield make
    for running in (each for folder in made for each in folder.started):
        running.process.kill()
        running.process.wait()
        os.close(running.descriptor)


@pytest.fixture
def folder(folders):
    return folders()


TOOLS = """
import os, pathlib, time
from remit import File, ToolContext, tool

@tool
def note(text: str) -> str:
    "Take a note."
    with open("notes.txt", "a") as notes:
        print(text, file=notes)
    return "noted"

@tool(effect="read")
def copy(context: ToolContext) -> list[File]:
    "Copy the task's files."
    return [File(f"copy-{file.name}", file.content * context.inputs["times"]) for file in context.files.values()]

@tool(timeout_seconds=0.2)
def slow() -> str:
    "Outlast the time limit."
    hold()

@tool
def hold() -> str:
    "Run until the test lets go."
    pathlib.Path("holding").touch()
    while not os.path.exists("release"):
        time.sleep(0.02)
    return "released"
"""


@pytest.fixture
def scripted(folder):
    """Configures the folder with an agent for each script: a list of replies, each a text or a list of calls."""

    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
        return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)

    def reply(line):
        if isinstance(line, str):
            return {"text": line}
        return {"text": "Working on it.", "calls": [{"tool": tool, "arguments": given} for tool, given in line]}

    def configure(**scripts):
        tools = {"note": "propose", "copy": "auto", "slow": "auto", "hold": "auto"}
        models = {name: {"provider": "script", "replies": [*map(reply, script)]} for name, script in scripts.items()}
        agents = {
            name: {"model": name, "tools": tools, "delegates": {other: "auto" for other in scripts if other != name}}
            for name in scripts
        }
        document = {"tools": ["tools.py"], "models": models, "agents": agents, "worker": {"stop_seconds": 120}}
        folder.write("tools.py", TOOLS)
        folder.write("remit.toml", "".join(f"{key} = {toml(value)}\n" for key, value in document.items()))
        return folder

    return configure
