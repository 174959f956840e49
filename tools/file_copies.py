"""Private folders for the copies that `File.path` names, and the removal of those whose process has died.

A process holds a lock on each of its folders, which the system gives up however the process ends.
"""

import fcntl
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

_PREFIX = "remit-copies-"
_AS_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_PART_BYTES = 256 << 10


class CopyFolder:
    """A folder that only this user can read. It is deleted at `close`, or when nothing refers to it any more."""

    def __init__(self) -> None:
        while True:
            self._path = Path(tempfile.mkdtemp(prefix=_PREFIX))
            with suppress(FileNotFoundError):  # Until it is locked, another process may take it for abandoned.
                lock = os.open(self._path, _AS_FOLDER)
                with suppress(OSError):  # Where there are no locks, `remove_abandoned` gets none either.
                    fcntl.flock(lock, fcntl.LOCK_EX)
                if self._path.exists():
                    break
                os.close(lock)
        self.close = weakref.finalize(self, _remove, self._path, lock)

    def copy(self, descriptor: int, name: str) -> Path:
        """The path of a copy of the open file, which is made unless it is there."""
        if not (path := self._path / name).exists():
            try:
                with path.open("wb") as copy:
                    while part := os.pread(descriptor, _PART_BYTES, copy.tell()):
                        copy.write(part)
            except BaseException:
                path.unlink(missing_ok=True)
                raise
        return path


def remove_abandoned() -> None:
    """Delete this user's folders that no process holds."""
    with suppress(OSError):
        for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
            with suppress(OSError):
                lock = os.open(path, _AS_FOLDER)
                try:
                    if os.fstat(lock).st_uid == os.geteuid():
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        shutil.rmtree(path)
                finally:
                    os.close(lock)


def _remove(path: Path, lock: int) -> None:
    shutil.rmtree(path, ignore_errors=True)
    os.close(lock)
