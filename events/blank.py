"""Telling a text that shows nothing from one that says something."""

import unicodedata


def is_blank(text: str) -> bool:
    """Spaces of any kind do not count, nor do characters without a shape, such as a byte order mark."""
    return all(each.isspace() or unicodedata.category(each) == "Cf" for each in text)
