"""Recognizes a tombstone, the commit that marks a mission as removed."""

from ..ids import ROOT, TaskId
from ..types import MissionRemoved
from . import commit as commits
from .commit import Commit, UnreadableError

TOMBSTONE = f'"{MissionRemoved.__struct_config__.tag}"'.encode()
"""In the stored bytes of each one."""


def tombstone_in(id: TaskId, data: bytes) -> Commit | None:
    """The commit, if what is stored for this task is its mission's tombstone. Its signature is yet to be checked."""
    if id.task != ROOT or TOMBSTONE not in data:
        return None
    try:
        commit = commits.from_bytes(data)
    except UnreadableError:
        return None
    return commit if commit.envelope.id == id and is_tombstone(commit) else None


def is_tombstone(commit: Commit) -> bool:
    events = commit.envelope.events
    return len(events) == 1 and type(events[0]) is MissionRemoved
