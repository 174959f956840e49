"""Replaces what a finder finds in a text. JSON stays JSON, and all else in it stays as it was spelled."""

import json
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import NamedTuple

import msgspec

from ..guardrail import Verdict

_MARK = "[redacted "
_STRING_OR_NUMBER = re.compile(r'("(?:[^"\\]++|\\.)*+"|-?[0-9][0-9.eE+-]*+)')


class Finding(NamedTuple):
    """A span of text to redact, and the kind of thing that it holds."""

    start: int
    end: int
    kind: str


def redact(text: str, find: Callable[[str], Iterable[Finding]]) -> Verdict | None:
    """A verdict that redacts what `find` finds, or None if it finds nothing.

    The reason counts what was found and quotes none of it. Redacting the result again changes nothing.
    """
    redacted, found = (_redact_json if _is_json(text) else _redact_text)(text, find)
    if not found:
        return None
    counts = Counter(each.kind for each in found)
    return Verdict.redact(redacted, "found " + ", ".join(f"{kind} ({count})" for kind, count in counts.items()))


def _is_json(text: str) -> bool:
    if not text.lstrip("\ufeff \t\r\n").startswith(("{", "[", '"')):
        return False
    try:
        msgspec.json.decode(text.removeprefix("\ufeff"), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return False
    return True


def _redact_text(text: str, find: Callable[[str], Iterable[Finding]]) -> tuple[str, list[Finding]]:
    found = _merged(text, find(text))
    return _replaced(text, found), found


def _redact_json(text: str, find: Callable[[str], Iterable[Finding]]) -> tuple[str, list[Finding]]:
    """Redact within JSON's strings and numbers.

    The finder sees one text with its escapes resolved, so they hide nothing and a key is next to its value.
    """
    pieces = _STRING_OR_NUMBER.split(text)  # Those at odd places are the strings and numbers.
    plain = [f'"{json.loads(piece)}"' if "\\" in piece else piece for piece in pieces]
    starts, whole = [0, *accumulate(map(len, plain))], "".join(plain)
    by_piece: defaultdict[int, list[Finding]] = defaultdict(list)
    for each in _merged(whole, find(whole)):
        for index in range((bisect_right(starts, each.start) - 1) | 1, bisect_right(starts, each.end - 1), 2):
            quote = plain[index].startswith('"')
            first, last = starts[index] + quote, starts[index + 1] - quote
            start, end = max(each.start, first), min(each.end, last)
            if start < end:
                by_piece[index].append(Finding(start - first, end - first, each.kind))
    for index, found in by_piece.items():
        value = plain[index][1:-1] if plain[index].startswith('"') else plain[index]
        pieces[index] = msgspec.json.encode(_replaced(value, found)).decode()
    return "".join(pieces), [each for found in by_piece.values() for each in found]


def _merged(text: str, found: Iterable[Finding]) -> list[Finding]:
    merged: list[Finding] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if merged and each.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, each.end))
        elif not text.startswith(_MARK, each.start):
            merged.append(each)
    return merged


def _replaced(text: str, found: list[Finding]) -> str:
    parts, position = [], 0
    for start, end, kind in found:
        parts += text[position:start], f"{_MARK}{kind}]"
        position = end
    return "".join([*parts, text[position:]])
