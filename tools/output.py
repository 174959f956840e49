"""Turns whatever a tool returned into text for the model, and artifacts."""

from collections.abc import Iterator

import msgspec

from .context import File, valid_unicode
from .plain_data import PlainData, marked_if_shortened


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
    data = PlainData()
    try:
        text = msgspec.json.encode(data.of(result), enc_hook=data.of).decode()
    except (TypeError, UnicodeError, RecursionError):
        if isinstance(result, Iterator):
            raise  # It failed midway, so there is no result to show.
        # The tool has done its work. An error here would tell the model that it had not.
        text = valid_unicode(marked_if_shortened(result, repr(result)))
    return ToolOutput(text, tuple(data.files))
