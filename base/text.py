"""Helpers for text that users and models wrote."""

import unicodedata
from functools import cache

_PIECE = 128
_MOST_MARKS = 30
"""In a row, in any real text. Unicode's stream-safe format has the same limit."""


def is_blank(text: str) -> bool:
    """Whether the text has only spaces and characters without a shape, such as a byte order mark."""
    return all(each.isspace() or unicodedata.category(each) == "Cf" for each in text)


def quoted(value: object) -> str:
    """A value for a message: short, on one line, and free of control characters."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def normalized(text: str) -> str:
    """The text in Unicode's form NFKC. It goes in pieces, since a run of combining marks costs its length squared."""
    if text.isascii():
        return text
    pieces, start = [], 0
    while start < len(text):
        end = start + _PIECE
        while end < min(len(text), start + _PIECE + _MOST_MARKS) and _joins(text[end]):
            end += 1
        pieces.append(unicodedata.normalize("NFKC", text[start:end]))
        start = end
    return "".join(pieces)


def unaccented(text: str) -> str:
    """The text as a search compares it: without letter case or accents, so that `muller` finds Müller."""
    return text.lower() if text.isascii() else normalized(text).casefold().translate(_plain_letters())


@cache
def _plain_letters() -> dict[int, str]:
    """Only the accents of Latin, Greek and Cyrillic go. In other scripts a mark makes another word."""
    accents = dict.fromkeys(range(0x300, 0x370), "")
    letters = (*range(0xC0, 0x530), *range(0x1E00, 0x2000))
    table = {code: unicodedata.normalize("NFD", chr(code)).translate(accents) for code in letters}
    return table | dict(zip(map(ord, "øłđħ\u0131æœ"), (*"oldhi", "ae", "oe"), strict=True))


def _joins(character: str) -> bool:
    """Whether it may combine with what precedes it: a mark, or the vowel or end of a Korean syllable."""
    first = unicodedata.normalize("NFKD", character)[0]
    return unicodedata.category(first).startswith("M") or "\u1160" <= first <= "\u11ff"
