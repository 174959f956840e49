"""Finding the nats-server program, or saying how to get it."""

import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...base.errors import RemitError
from ..connection.server_fitness import OLDEST, RELEASES, too_old

SYSTEM_FOLDER = "/usr/sbin"
"""Where Debian installs it. Only root has this folder on the PATH."""

_APT = "sudo apt install nats-server"
_COMMANDS = {
    "darwin": ("brew install nats-server", 0),
    "debian": (_APT, 13),
    "ubuntu": (_APT, 24),
    "alpine": ("sudo apk add nats-server", 0),
}
"""For each system, the command and the first of its releases whose package is new enough."""


@dataclass(frozen=True)
class Binary:
    """A nats-server program on this machine, and its version."""

    path: str
    version: tuple[int, ...]

    def __str__(self) -> str:
        return f"nats-server {'.'.join(map(str, self.version))}"


def find_binary() -> Binary:
    """REMIT_NATS_SERVER; else the first that is new enough, beside this Python, on the PATH, or in SYSTEM_FOLDER."""
    if chosen := os.environ.get("REMIT_NATS_SERVER", "").strip():
        paths = [shutil.which(os.path.expanduser(chosen))]
        if not paths[0]:
            raise RemitError("no_server", f"REMIT_NATS_SERVER is {chosen!r}, which is not a program")
    else:
        folders = (str(Path(sys.executable).parent), *os.get_exec_path(), SYSTEM_FOLDER)
        paths = [shutil.which("nats-server", path=folder) for folder in folders]
    old: list[Binary] = []
    for path in filter(None, paths):
        if (binary := Binary(os.path.abspath(path), read_version(path))).version >= OLDEST:
            return binary
        old.append(binary)
    if old:
        then = ", and change or unset REMIT_NATS_SERVER" if chosen else ""
        raise RemitError(
            "no_server",
            f"{too_old(old[0].path, old[0].version)}: download the newest from {RELEASES} into a folder on the PATH"
            f"{then}. What is stored opens on it",
        )
    otherwise = "set REMIT_NATS_SERVER to its path, or NATS_URL to a server you run"
    raise RemitError("no_server", f"nats-server is not installed: {_how_to_get()}; or {otherwise}")


def read_version(path: str) -> tuple[int, ...]:
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.check_output(
            [path, "--version"], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=20
        )
        if found := re.match(rb"nats-server: v(\d+)\.(\d+)\.(\d+)", said):
            return tuple(map(int, found.groups()))
    raise RemitError("no_server", f"{path} is not a nats-server that runs on this system: {_how_to_get()}")


def _how_to_get() -> str:
    release: dict[str, str] = {}
    with suppress(OSError):
        release = platform.freedesktop_os_release()
    command, since = _COMMANDS.get(sys.platform) or _COMMANDS.get(release.get("ID", "")) or ("", 0)
    number = release.get("VERSION_ID", "").partition(".")[0]  # A rolling release has none.
    download = f"download it from {RELEASES} into a folder on the PATH"
    return (
        f"run `{command}`, or {download}" if command and (not number.isdecimal() or int(number) >= since) else download
    )
