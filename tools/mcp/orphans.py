"""Ending a server's program when the process that started it is killed."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

# Its input ends when this process does. The program's ends then too, and it gets the same time as at any stop.
_WATCH = 'read -r _; sleep "$2"; kill -s TERM -- "-$1" && sleep "$2" && kill -s KILL -- "-$1"'


@contextmanager
def ended_with_us(group: int, seconds: int) -> Iterator[None]:
    """If this process dies within the block, a shell that outlives it ends that process group."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCH, "remit-watch", str(group), str(seconds)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.environ.get("PATH", os.defpath)},
        start_new_session=True,
    ) as watcher:
        try:
            yield
        finally:
            watcher.kill()
