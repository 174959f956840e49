"""Secrets for tools. They come from the environment, and are taken out of all that comes back."""

import base64
import json
import os
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus

from ..base.errors import RemitError
from .file import File, body_of, file_with, parts_of
from .output import ToolOutput

_REFERENCE = re.compile(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
_SHORTEST = 8
"""Taking out shorter values, such as a port or `true`, would garble results and protect nothing."""
_PLACES = ("HOME", "LOGNAME", "PATH", "PWD", "TMPDIR", "USER")
"""Variables that are not secret. A model must be able to read the paths that hold their values."""


class Secrets:
    """The secrets of one tool source: reads them from the environment, and scrubs them from its output."""

    def __init__(self, owner: str) -> None:
        self._owner = owner
        self._spellings: list[str] = []

    def read(self, variable: str) -> str:
        if not (value := _from_environment(variable)):
            raise RemitError(
                "config", f"{self._owner} needs the environment variable {variable.strip()}, which is not set"
            )
        self.note(variable, value)
        return value

    def note(self, variable: str, value: str) -> None:
        """Hide a variable's value, unless it says where a folder or file is."""
        is_place = variable.strip() in _PLACES or variable.strip().upper().endswith(("_DIR", "_DIRECTORY", "_FOLDER"))
        if not (is_place or (os.sep in value and os.path.exists(os.path.expanduser(value)))):
            self.hide(value)

    def expand(self, text: str) -> str:
        """Fills in `${NAME}`, `${env:NAME}` and `${NAME:-default}`."""

        def value(found: re.Match[str]) -> str:
            return found[2] if found[2] is not None and not _from_environment(found[1]) else self.read(found[1])

        return _REFERENCE.sub(value, text)

    def hide(self, value: str) -> None:
        if len(value) >= _SHORTEST:
            self._spellings = sorted({*self._spellings, *_spellings(value)}, key=len, reverse=True)

    def forget(self, value: str) -> None:
        """Stop scrubbing a value that has long been replaced."""
        gone = set(_spellings(value))
        self._spellings = [spelling for spelling in self._spellings if spelling not in gone]

    def scrub(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, "[secret]")
        return text

    def scrub_values(self, value: Any) -> Any:
        """Scrub all texts of a JSON value, other than its keys."""
        if isinstance(value, dict):
            return {key: self.scrub_values(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.scrub_values(item) for item in value]
        return self.scrub(value) if isinstance(value, str) else value

    def scrub_output(self, output: ToolOutput) -> ToolOutput:
        return ToolOutput(self.scrub(output.text), tuple(map(self._scrub_file, output.files)))

    def _scrub_file(self, file: File) -> File:
        if not self._is_in(file):
            return file_with(body_of(file), self.scrub(file.name), self.scrub(file.media_type))
        content = file.content
        for spelling in self._spellings:
            content = content.replace(spelling.encode(), b"[secret]")
        return File(self.scrub(file.name), content, self.scrub(file.media_type))

    def _is_in(self, file: File) -> bool:
        """Told without holding the file, which may be large."""
        spellings, seen = [spelling.encode() for spelling in self._spellings], b""
        for part in parts_of(file) if spellings else ():
            seen = seen[-max(map(len, spellings)) :] + part
            if any(spelling in seen for spelling in spellings):
                return True
        return False


def _from_environment(variable: str) -> str:
    return os.environ.get(variable.strip(), "").removeprefix("\ufeff").strip()


def _spellings(value: str) -> Iterable[str]:
    """The encodings in which a server is likely to echo a value."""
    escaped = json.dumps(value)[1:-1]
    encoded = base64.b64encode(value.encode()).decode()
    return value, escaped, escaped.replace("/", "\\/"), quote(value), quote(value, safe=""), quote_plus(value), encoded
