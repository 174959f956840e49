"""Bytes to text. An encoding is never guessed: detectors take a short Windows-1252 table for Hebrew or Chinese."""

import json

from .errors import RemitError

_ADVICE = "save it as UTF-8 (in Excel: CSV UTF-8)"


def decode_text(data: bytes, charset: str | None = None) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, or in the `charset` that was declared for it."""
    try:
        text = data.decode(charset or json.detect_encoding(data))
    except LookupError:
        raise RemitError("bad_file", f"its encoding {charset!r:.60} is unknown; {_ADVICE}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not {charset or error.encoding.upper()}: it may be Windows-1252 or another code page"
        raise RemitError("bad_file", f"{cause}; {_ADVICE}") from None
    if "\0" in text:
        raise RemitError("bad_file", "it holds zero bytes: it is not text, or is UTF-16 without a byte order mark")
    return text.removeprefix("\ufeff")
