"""A sandbox's folder as the worker reaches it: the task's files go in, and what the code wrote comes out."""

import errno
import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...base.text import quoted
from ..base import ToolFailedError
from ..file import File

MAX_ENTRIES = 10_000
_MAX_ARTIFACTS = 100
_GIVEN_AT = 946_684_800
"""The time of change of each given file. It is long past, so that any write shows."""


class SandboxFolder:
    """A folder in memory, which only the sandbox and this descriptor reach.

    It is filled before the code starts and read after it has ended, so nothing changes in it meanwhile.
    """

    def __init__(self, descriptor: int, disk_mb: int) -> None:
        self.notes: list[str] = []
        """What the model should know about the files."""
        self._descriptor, self._disk_mb = descriptor, disk_mb
        self._root = Path(f"/proc/self/fd/{descriptor}")
        self._given: dict[Path, tuple[int, int, int]] = {}

    @property
    def is_crowded(self) -> bool:
        """Empty files take memory too, and the limit on size does not count them."""
        usage = os.fstatvfs(self._descriptor)
        return usage.f_files - usage.f_ffree > MAX_ENTRIES

    def fill(self, files: Sequence[File]) -> None:
        """Copy the files in. Raises ToolFailedError."""
        names = {file.name for file in files}
        try:
            for number, file in enumerate(files, 1):
                if not _is_path(name := file.name, names):
                    name = f"file-{number}-{re.sub(r'[^A-Za-z0-9.]', '_', name)[-40:]}"
                    self.notes.append(f"The file {quoted(file.name)} is here under the name {name}.")
                self._put(file, Path(name))
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise _too_large(self._disk_mb) from None
            raise ToolFailedError(f"a file could not be copied in: {error.strerror}") from None

    def _put(self, file: File, name: Path) -> None:
        # Open to all, since the code of a worker that is root runs as another user.
        for parent in reversed(name.parents[:-1]):
            (self._root / parent).mkdir(exist_ok=True)
            (self._root / parent).chmod(0o777)
        with file.open() as source, (path := self._root / name).open("xb") as copy:
            shutil.copyfileobj(source, copy)
        path.chmod(0o666)
        os.utime(path, (_GIVEN_AT, _GIVEN_AT))
        self._given[path] = _stamp(path.stat())

    def written(self) -> tuple[File, ...]:
        """The regular files that are new or changed. Raises ToolFailedError."""
        try:
            found = {path: status for path, status in self._walk() if self._given.get(path) != _stamp(status)}
            if len(found) > _MAX_ARTIFACTS:
                raise ValueError(f"there are {len(found)}, past the limit of {_MAX_ARTIFACTS}; put them in one archive")
            # Holes and hard links take no room in the sandbox, but would outside.
            if sum(status.st_size for status in found.values()) > self._disk_mb * 2**20:
                raise ValueError(f"together they are larger than the limit of {self._disk_mb} MB")
            return tuple(File.from_path(path, str(path.relative_to(self._root))) for path in sorted(found))
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise ToolFailedError(f"the code ran, but none of its files was kept: {cause}") from None

    def _walk(self) -> Iterator[tuple[Path, os.stat_result]]:
        """Follows no link, since the worker would resolve it among its own files."""
        pending, others = [self._root], list[str]()
        while pending:
            for path in pending.pop().iterdir():
                if stat.S_ISDIR((status := path.lstat()).st_mode):
                    pending.append(path)
                elif stat.S_ISREG(status.st_mode):
                    yield path, status
                else:
                    others.append(path.name)
        if others:
            self.notes.append(f"Only regular files are kept, so not {', '.join(map(quoted, sorted(others)[:5]))}.")


def check_room(files: Sequence[File], disk_mb: int) -> None:
    """Refuse files that cannot fit, by their sizes alone."""
    if sum(file.size for file in files) > disk_mb * 2**20:
        raise _too_large(disk_mb)


def _too_large(disk_mb: int) -> ToolFailedError:
    return ToolFailedError(
        f"the files do not fit the sandbox's {disk_mb} MB; name those that the code needs in `files`"
    )


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_mtime_ns, status.st_size


def _is_path(name: str, names: set[str]) -> bool:
    """Whether a file can have this name within the folder, beside files with the other names."""
    parts = name.split("/")
    is_plain = all(part not in ("", ".", "..") and "\0" not in part and len(part.encode()) <= 255 for part in parts)
    return is_plain and len(parts) <= 10 and names.isdisjoint(map(str, Path(name).parents))
