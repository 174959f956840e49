"""Finds the footnote marks of an answer, and the addresses that it writes without a scheme."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_INLINE_CODE = re.compile(r"`[^`]*`")
_LABEL = r"\[\^?([\w-]{1,40})\]"
_DEFINITION = re.compile(rf"[\s*-]{{0,6}}(?:{_LABEL}|(\d{{1,3}})[.)])")
_LABEL_AT_END = re.compile(rf"{_LABEL}[\s:(<*-]{{0,4}}$")
_NUMBERS = r"[1-9]\d{0,2}(?:(?:, ?|[-\u2013])[1-9]\d{0,2}){0,9}"
_MARK = re.compile(
    rf"\[\^([\w-]{{1,40}})\]|(?<!\w)\[(?:[Ss]ource )?({_NUMBERS})\](?!\()|\[({_NUMBERS})\](?=[.,;!?]?\s*$|[.,;!?]\s|\[)"
)
"""Directly after a word, a number in brackets is a mark only where a clause ends. Elsewhere it is an index."""
_BARE = re.compile(
    r"(?<![\w@./\\-])(?:[^\W_][\w-]{0,62}\.){1,8}(?P<ending>[a-z]{2,24})(?![\w@-]|\.\w)"
    r"""(?P<path>(?::\d{1,5})?/(?:(?!\[\^?\w{1,40}\])[^\s<>"“”«»`\]])*)?"""
)
_FILE_ENDINGS = frozenset(
    "cfg cpp css csv doc docx exe go htm html ini java jpg js json jsx lock log md pdf php png py rb rs sh sql "  # noqa: SIM905
    "toml ts tsx txt xls xlsx xml yaml yml zip".split()
)
_SITE_ENDINGS = frozenset(
    "ai au br ca ch cn com de edu es eu fr gov info io jp net nl org ru uk".split()  # noqa: SIM905
)
"""Without a path, other endings are too often a file's, or a missing space after a full stop."""


class Mark(NamedTuple):
    """A footnote mark or a numbered reference, at its place in a line."""

    labels: list[str]
    end: int
    is_footnote: bool

    def written(self, label: str) -> str:
        return f"[^{label}]" if self.is_footnote else f"[{label}]"


def without_code(lines: Sequence[str]) -> list[str]:
    """The lines, with spaces in place of their code."""
    prose, is_fenced = list[str](), False
    for line in lines:
        is_fenced ^= line.lstrip().startswith(("```", "~~~")) and line.count("```") < 2
        prose.append(" " * len(line) if is_fenced else _INLINE_CODE.sub(lambda code: " " * len(code[0]), line))
    return prose


def marks_in(prose: str) -> Iterator[Mark]:
    """Find marks such as [^a], [7], [1, 2] and [1-3]. Of a range, the ends count."""
    for found in _MARK.finditer(prose):
        labels = [found[1]] if found[1] else re.findall(r"\d+", found[2] or found[3])
        yield Mark(labels, found.end() + prose.startswith(":", found.end()), bool(found[1]))


def label_of(line: str) -> str | None:
    """The mark that a line of a list of sources explains."""
    return (found[1] or found[2]) if (found := _DEFINITION.match(line)) else None


def label_before(line: str, at: int) -> str | None:
    """The mark directly before an address, as in "Sources: [1] ADDRESS, [2] ADDRESS"."""
    return found[1] if (found := _LABEL_AT_END.search(line[max(at - 50, 0) : at])) else None


def bare_addresses(prose: str) -> Iterator[re.Match[str]]:
    is_note = bool((note := _DEFINITION.match(prose)) and note[1])
    for found in _BARE.finditer(prose):
        if found["ending"] in _SITE_ENDINGS or ((found["path"] or is_note) and found["ending"] not in _FILE_ENDINGS):
            yield found
