"""The traceback of an error in a user's code, for its author."""

import traceback
from pathlib import Path

from .context import valid_unicode

_OWN = f"{Path(__file__).parent}/"
_MOST_CHARS = 50_000


def trace_of(error: BaseException) -> str:
    """The traceback as Python prints it, without the frames in which Remit started the code."""
    whole = traceback.TracebackException.from_exception(error)
    whole.stack[:] = [frame for frame in whole.stack if not frame.filename.startswith(_OWN)]
    return valid_unicode("".join(whole.format())[-_MOST_CHARS:]).rstrip()
