"""Text from users, models and tools, made unable to act on a terminal."""

import json
import re
from typing import Any

# Control characters but tab and newline, marks that reorder or hide text, lone surrogates, and invisible tags.
_ACTIVE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u00ad\u061c\u180e\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f"
    "\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e007f]"
)


def inert(text: str) -> str:
    """Spell out as an escape whatever a terminal would obey. Lines stay lines."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    """Make text inert and join its lines, so that it cannot pass for a line of Remit's own."""
    line = " ".join(inert(text).split())
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def as_json(value: Any, indent: int | None = None) -> str:
    """Encode a value as inert JSON that parses back to the same value."""
    return _ACTIVE.sub(lambda found: json.dumps(found[0])[1:-1], json.dumps(value, indent=indent, ensure_ascii=False))
