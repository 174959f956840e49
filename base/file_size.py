"""How large a file of a mission may be."""

from .errors import RemitError
from .text import quoted

MAX_FILE_BYTES = 100 << 20


def file_too_large(name: str) -> RemitError:
    return RemitError("too_large", f"the file {quoted(name)} is past the limit of {MAX_FILE_BYTES >> 20} MiB")
