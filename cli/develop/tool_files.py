"""Keeping the files that a tool returns when it is tried by hand."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ...base.errors import RemitError
from ...base.json import Json
from ...tools.context import File
from ..terminal import output

_NAME_CHARS = 60


def save_files(files: Sequence[File]) -> list[Json]:
    """Save the files into a new folder that only this user can read.

    A tool chose the names, so they may not choose the place.
    """
    saved: list[Json] = []
    try:
        folder = Path(tempfile.mkdtemp(prefix="remit-")) if files else Path()
        for number, file in enumerate(files, 1):
            name = re.sub(r"[^\w.-]", "_", file.name.rpartition("/")[2])[-_NAME_CHARS:].strip(".") or "file"
            while (path := folder / name).exists():
                name = f"{number}-{name}"
            size = path.write_bytes(file.content)
            saved.append({"name": file.name, "media_type": file.media_type, "size": size, "path": str(path)})
            output.say(output.line(f"Saved {path} ({size:,} bytes)."), stderr=True)
    except OSError as error:
        problem = f"the tool ran, but its files cannot be saved: {error.strerror}; TMPDIR names another place"
        raise RemitError("cannot_write", problem) from None
    return saved
