"""Compares NATS subjects that may hold the wildcards `*` and `>`."""

import re
from itertools import zip_longest

_PART = r"(?:[^\s.*>]+|\*)"
_PATTERN = re.compile(rf"(?:{_PART}\.)*(?:{_PART}|>)")


def is_pattern(text: str) -> bool:
    return len(text) <= 1000 and text.isprintable() and _PATTERN.fullmatch(text) is not None


def overlap(one: str, other: str) -> bool:
    """Whether some subject matches both."""
    for a, b in zip_longest(one.split("."), other.split(".")):
        if a is None or b is None:
            return False
        if ">" in (a, b):
            return True
        if a != b and "*" not in (a, b):
            return False
    return True


def covers(wide: str, narrow: str) -> bool:
    """Whether every subject that matches `narrow` matches `wide`."""
    for a, b in zip_longest(wide.split("."), narrow.split(".")):
        if a == ">":
            return b is not None
        if b in (None, ">") or a not in ("*", b):
            return False
    return True
