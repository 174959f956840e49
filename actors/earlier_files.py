"""The files that a follow-up has from the turns before it. They stay under those missions' keys, and go with them."""

from collections.abc import Iterable

from msgspec.structs import replace

from ..events.task import Task
from ..events.values import FileRef

MOST_FILES = 200


def left_by(task: Task) -> tuple[FileRef, ...]:
    """A turn's own inputs and artifacts, as later turns name them."""
    own = (file for file in task.files.values() if not file.from_mission)
    return tuple(replace(file, excerpt="", from_mission=task.id.mission) for file in own)


def latest_of(files: Iterable[FileRef]) -> tuple[FileRef, ...]:
    """Of files in the order of their turns, the last of each name."""
    by_name: dict[str, FileRef] = {}
    for file in files:
        by_name.pop(file.name, None)
        by_name[file.name] = file
    return tuple(by_name.values())[-MOST_FILES:]
