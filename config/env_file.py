"""Reads the `.env` beside remit.toml into the environment. No error quotes a value."""

import io
from pathlib import Path

from ..base.errors import RemitError
from ..base.files import read_text

_CURLY_QUOTES = ("\u2018", "\u2019", "\u201c", "\u201d", "\u201e")


def load_env_file(config: Path) -> None:
    """Set the file's variables, except those that the environment has already. Raises RemitError."""
    path = config.parent / ".env"
    try:
        if not (path.is_file() and config.is_file()):  # A virtual environment may have the name too.
            return
        if "\0" in (text := read_text(path)):
            raise UnicodeError
    except UnicodeError:
        raise RemitError("config", f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise RemitError("config", f"{path} cannot be read: {error.strerror}") from None
    from dotenv import load_dotenv
    from dotenv.parser import parse_stream

    for entry in parse_stream(io.StringIO(text)):
        written = entry.original.string
        line = entry.original.line + written.removesuffix(written.lstrip()).count("\n")
        if entry.error or "=" in (entry.key or ""):
            raise RemitError("config", f"{path}, line {line}: expected NAME=VALUE, with any quotes closed")
        if (entry.value or "").startswith(_CURLY_QUOTES):
            raise RemitError("config", f'{path}, line {line}: a value needs straight quotes ("), and has curly ones')
    load_dotenv(stream=io.StringIO(text), override=False)
