"""Turns whatever a tool returned into text for the model, and artifacts."""

from collections import deque
from collections.abc import Iterator, Mapping, MappingView
from typing import Any

import msgspec

from .context import File, valid_unicode


class ToolOutput(msgspec.Struct, frozen=True):
    """A call's result: the text for the model, and the files that become artifacts."""

    text: str
    files: tuple[File, ...] = ()
    untrusted: bool = False
    """Whether this one result is untrusted, even if its tool is not."""


def to_output(result: object) -> ToolOutput:
    if isinstance(result, str):
        # A plain str even of a subclass, which msgspec would refuse to store.
        return ToolOutput(valid_unicode(str.__str__(result)))
    files: list[File] = []

    def plain(value: Any) -> Any:
        if isinstance(value, File):
            files.append(value)
            return {"file": value.name, "media_type": value.media_type, "size": len(value.content)}
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, Iterator | MappingView | deque | range):
            return list(value)  # pyright: ignore[reportArgumentType]
        for method in ("model_dump", "tolist"):  # Pydantic and NumPy.
            if hasattr(value, method):
                return getattr(value, method)()
        return str.__str__(str(value))

    try:
        text = msgspec.json.encode(result, enc_hook=plain).decode()
    except (TypeError, UnicodeError, RecursionError):
        if isinstance(result, Iterator):
            raise  # It failed midway, so there is no result to show.
        # The tool has done its work. An error here would tell the model that it had not.
        text = valid_unicode(repr(result))
    return ToolOutput(text, tuple(files))
