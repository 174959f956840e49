"""Protections that only Linux offers."""

import ctypes
import signal
import sys
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE = 1, 4


def die_with_parent() -> None:
    """Have the kernel kill this process when its parent ends, whatever this process is doing then."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def die_first_without_memory() -> None:
    """Have the kernel choose this process, not the worker or the broker, when a machine or container runs out."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def hide_memory() -> None:
    """Close this process's memory and environment to other processes of its user, unless that is root."""
    _prctl(_PR_SET_DUMPABLE, 0)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
