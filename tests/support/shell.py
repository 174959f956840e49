"""Runs the commands of a page of the manual in bash, as a reader would type them."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from .nats_server import default_binary

ROOT = Path(__file__).parents[2]
NATS_COMMAND = re.compile(r"(?:^|[|(=] *|^ *(?:[A-Z_]+=\S+ +)*)nats [a-z-]", re.MULTILINE)

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_START = """
set -e
ready() {
    until grep -qE "$2" "$1"; do
        kill -0 $! || { cat "$1"; return 1; }
        sleep 0.05
    done
}
"""


def blocks(page):
    """The page's commands in order: its shell blocks, and whole `nats` commands that stand within a sentence."""
    text, found = (ROOT / page).read_text(), []
    for match in _FENCED.finditer(text):
        if match[1] in ("sh", "console", ""):
            typed = re.findall(r"^\$ (.*\n)", match[2], re.MULTILINE) if match[1] == "console" else [match[2]]
            found.append("".join(typed))
    prose = _FENCED.sub("", text)
    found += re.findall(r"(?:^    .*\n)+", prose, re.MULTILINE)
    return found + [
        f"{line}{' &' * line.startswith('nats sub')}\n" for line in re.findall(r"`(nats \w+ [^`]+)`", prose)
    ]


def nats_blocks(page):
    return [block for block in blocks(page) if NATS_COMMAND.search(block)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as held:
        return str(held.getsockname()[1])


class Shell(contextlib.ExitStack):
    """What a command leaves running with `&` is waited for until it is ready, and ended with this object."""

    def __init__(self, folder):
        super().__init__()
        if not (cli := os.environ.get("REMIT_NATS_CLI")):
            pytest.skip("REMIT_NATS_CLI is not set; bin/test builds the NATS CLI where Go is installed")
        self.folder, self._own = folder, Path(self.enter_context(tempfile.TemporaryDirectory(dir=folder.parent)))
        (self._own / "nats").symlink_to(cli)
        (self._own / "nats-server").symlink_to(default_binary())
        path = os.pathsep.join([str(self._own), str(Path(sys.executable).parent), os.environ["PATH"]])
        self.env = os.environ | {"PATH": path, "XDG_DATA_HOME": f"{self._own}/data", "NO_PROXY": "127.0.0.1"}
        self._logs = []

    def run(self, *blocks, changes=()):
        """Returns the output. `changes` are texts to replace, such as ports."""
        script, output = _START + "".join(blocks), self._own / f"output-{len(list(self._own.iterdir()))}"
        for old, new in dict(changes).items():
            script = script.replace(old, new)
        script = re.sub(r"^(.*) &(?: +#.*)?$", self._in_background, script, flags=re.MULTILINE)
        with output.open("w") as file:
            options = {"cwd": self.folder, "env": self.env, "stdout": file, "stderr": file, "start_new_session": True}
            process = subprocess.Popen(["bash", "-c", script], stdin=subprocess.DEVNULL, **options)
        self.callback(_end, process)
        assert process.wait(90) == 0, output.read_text() + self.background
        return output.read_text()

    @property
    def background(self):
        """What the commands with `&` have printed."""
        return "".join(log.read_text() for log in self._logs if log.exists())

    def _in_background(self, line):
        self._logs.append(log := self._own / f"{len(self._logs)}.log")
        sign = "^  try " if "remit up" in line[1] else "Server is ready|serve ready|worker ready|Subscribing on"
        return f": >{log}\n{line[1]} >{log} 2>&1 &\nready {log} '{sign}'"


def _end(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
