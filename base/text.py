"""Helpers for text that users and models wrote."""

import unicodedata


def is_blank(text: str) -> bool:
    """Whether the text has only spaces and characters without a shape, such as a byte order mark."""
    return all(each.isspace() or unicodedata.category(each) == "Cf" for each in text)


def quoted(value: object) -> str:
    """A value for a message: short, on one line, and free of control characters."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
