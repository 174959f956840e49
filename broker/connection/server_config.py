"""Reading the configuration of the nats-server at the other end of a connection, where it runs on this machine.

A server tells its clients neither whether it syncs nor how large its buffers are, so this is the only way to know.
"""

import argparse
import ipaddress
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

_TOKEN = re.compile(r"""(?:\#|(?<!:)//).*|"((?:[^"\\\n]|\\.)*)"|'([^']*)'|([^\s{}\[\],;:="']+)""")
_LONGEST_FILE = 16 << 20
_DEEPEST_INCLUDE = 8
_CLOCK_SECONDS = 2
"""The system knows the start of a process only to within about a second."""
_LOOKS = 3
"""The system's list of sockets can miss one while others open and close."""


@dataclass(frozen=True)
class Word:
    """A key or a value in a configuration file."""

    text: str
    is_newer: bool
    """Its file changed after the server started, so the server may not have it."""


@dataclass(frozen=True)
class ServerConfig:
    """A server's configuration as a flat list of words, which is enough to look up a few settings."""

    path: str | None
    """None for a server that was started without a file."""
    words: tuple[Word, ...] = ()

    def value(self, key: str, shape: str = ".*") -> Word | None:
        """The last word that follows the pattern `key` and has that shape, or is a variable."""
        found = [
            value
            for name, value in pairwise(self.words)
            if re.fullmatch(key, name.text, re.IGNORECASE) and re.fullmatch(rf"\$.+|{shape}", value.text, re.IGNORECASE)
        ]
        return found[-1] if found else None


def read_config(ours: tuple[str, int], theirs: tuple[str, int]) -> ServerConfig | None:
    """Reads the server's configuration, given the two ends of a connection to it.

    Returns None if the server is on another machine, or its process or files are closed to us.
    """
    if theirs[0] != ours[0] and not ipaddress.ip_address(theirs[0]).is_loopback:
        return None
    import psutil

    with suppress(psutil.Error, OSError, ValueError, argparse.ArgumentError):
        if (server := _process_at(ours[1], theirs[1])) is None or not (command := server.cmdline()):
            return None
        flags = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        flags.add_argument("--c", "--config", dest="config")
        # Go takes one dash for two.
        named = flags.parse_known_args([re.sub(r"^-(?=\w)", "--", word) for word in command[1:]])[0].config
        if not named:
            return ServerConfig(None)
        path = Path(named) if Path(named).is_absolute() else Path(server.cwd(), named)
        # A server in a container has files of its own.
        root = Path(f"/proc/{server.pid}/root" if psutil.LINUX else "/")
        return ServerConfig(str(path), tuple(words_of(path, server.create_time(), root)))
    return None


def words_of(path: Path, started: float, root: Path = Path("/"), depth: int = 0) -> Iterator[Word]:
    """Yields the words of a file and of all that it includes, without comments."""
    file = root / path.relative_to("/")
    if depth > _DEEPEST_INCLUDE or not file.is_file() or file.stat().st_size > _LONGEST_FILE:
        raise ValueError("not a configuration file")
    is_newer = file.stat().st_mtime > started + _CLOCK_SECONDS
    texts = (found[found.lastindex] for found in _TOKEN.finditer(file.read_text("utf-8", "replace")) if found.lastindex)
    for text in texts:
        if text.lower() == "include":
            yield from words_of(path.parent / next(texts, "").lstrip("/"), started, root, depth + 1)
        else:
            yield Word(text, is_newer)


def _process_at(our_port: int, their_port: int) -> "psutil.Process | None":
    import psutil

    servers = [process for process in psutil.process_iter(["name"]) if "nats" in (process.info["name"] or "")]
    for process in servers * _LOOKS:
        with suppress(psutil.Error):
            for link in process.net_connections("tcp"):
                if link.laddr and link.raddr and (link.laddr.port, link.raddr.port) == (their_port, our_port):
                    return process
    return None
