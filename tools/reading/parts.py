"""The part of a long text that a model asked for: from a position, some pages, or the lines that a search finds."""

import re
import unicodedata
from bisect import bisect_right

from ...base.text import quoted
from ...events.reading import how_to_read_on
from ..base import ToolFailedError

_PAGES = re.compile(r"\s*(\d{1,6})\s*(?:[-\u2013]\s*(\d{1,6})\s*)?")
_HEADING = re.compile(r'^\[(Page \d+|Sheet ".*)\]$', re.MULTILINE)
_SHEET = re.compile(r'^\[Sheet ("(?:[^"\\\n]|\\.)*").*\]$', re.MULTILINE)
_AROUND = 300
"""How much of a long line is given on each side of what was found."""


def page_range(asked: str, pages: int) -> tuple[int, int]:
    """Return the first and the last page that are asked for and that exist."""
    if not pages:
        raise ToolFailedError("it has no pages; use 'start' or 'search'")
    if not (found := _PAGES.fullmatch(asked)):
        raise ToolFailedError(f"'pages' is one page or one range, such as 3 or 3-5 (given: {quoted(asked)})")
    first, last = int(found[1]), min(int(found[2] or found[1]), pages)
    if not 1 <= first <= last:
        raise ToolFailedError(f"its pages are 1 to {pages}")
    return first, last


def span_of_pages(text: str, first: int, last: int) -> tuple[int, int]:
    start = max(text.find(f"\n[Page {first}]\n") + 1, 0) if first > 1 else 0
    if first > 1 and not start:  # The last page, where it has no text.
        start = max(text.rfind(f"[Page {first}]"), 0)
    end = text.find(f"\n[Page {last + 1}]", start)
    return start, len(text) if end < 0 else end


def part_of(text: str, start: int, end: int, chars: int, reader: str, name: str) -> str:
    """Return up to `chars` characters of a span, in whole lines where it can, and how to get the rest."""
    if start and start >= len(text):
        raise ToolFailedError(f"it has only {len(text)} characters")
    if end - start > chars:
        end = text.rfind("\n", start + chars // 2, start + chars) + 1 or start + chars
    if (start, end) == (0, len(text)):
        return text
    lines = text.count("\n") + (not text.endswith("\n"))
    about = f"\n[This is only a part: characters {start} to {end} of {len(text)}. The whole has {lines} lines.]"
    return text[start:end].removesuffix("\n") + about + (how_to_read_on(reader, name, end) if end < len(text) else "")


def sheets_of(text: str, chars: int) -> str:
    """Return a line that tells where each sheet of a workbook starts, if it has several. `chars` limits the list."""
    sheets = [f"{found[1]} at {found.start()}" for found in _SHEET.finditer(text)]
    if len(sheets) < 2:
        return ""
    named = [each for each in sheets if (chars := chars - len(each) - 2) >= 0]
    rest = ['search for "[Sheet" to find all'] * (len(named) < len(sheets))
    return f"\n[It has {len(sheets)} sheets: {', '.join(named + rest)}.]"


def lines_with(text: str, words: str, start: int, end: int, chars: int) -> str:
    """Return the lines that hold these words, whatever their case, each with its position and its page or sheet."""
    # An accent is saved as part of its letter or, as by macOS and in many PDFs, after it.
    forms = dict.fromkeys([words, unicodedata.normalize("NFC", words), unicodedata.normalize("NFD", words)])
    pattern = re.compile("|".join(r"\s+".join(map(re.escape, form.split())) for form in forms), re.IGNORECASE)
    headings = [(found.start(), f", {found[1]}") for found in _HEADING.finditer(text)]
    shown, count, at, rest = list[str](), 0, min(start, len(text)), None
    while found := pattern.search(text, at, end):
        least, most = max(found.start() - _AROUND, 0), min(found.end() + _AROUND, len(text))
        first = text.rfind("\n", least, found.start()) + 1 or least
        at = most if (line_end := text.find("\n", found.end(), most)) < 0 else line_end
        count += 1
        if rest is None:
            above = bisect_right(headings, first, key=lambda heading: heading[0])
            before = "…" if first and text[first - 1] != "\n" else ""
            after = "…" if at < len(text) and text[at] != "\n" else ""
            line = f"[At {first}{headings[above - 1][1][:50] if above else ''}] {before}{text[first:at]}{after}"
            if (chars := chars - len(line) - 1) < 0 and shown:
                rest = found.start()
            else:
                shown.append(line)
    if not count:
        return "[No line holds these words.]"
    more = "" if rest is None else f" These are the first {len(shown)}; search with start={rest} for more."
    return "\n".join([*shown, f"[Lines found: {count}.{more}]"])
