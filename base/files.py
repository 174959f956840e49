"""Reads a file that a person named, up to a limit, since the name may be that of a disk image or of /dev/zero."""

import errno
import io
from pathlib import Path

MAX_SETTINGS_BYTES = 8 * 2**20
"""Of a configuration, a schema, a key or the like."""


def read_bytes(path: Path, limit: int = MAX_SETTINGS_BYTES) -> bytes:
    """The whole file. Raises OSError, whose `strerror` names the limit if it is larger."""
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise OSError(errno.EFBIG, f"it is larger than the limit of {limit // 2**20} MiB", str(path))
    return data


def read_text(path: Path, encoding: str = "utf-8-sig", errors: str = "strict") -> str:
    """Like `read_bytes`, decoded as `Path.read_text` does it."""
    return io.TextIOWrapper(io.BytesIO(read_bytes(path)), encoding, errors).read()
