"""The parts that all terminal output is made of. Outside text enters only as inert `Text`, never as markup."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from .sanitize import inert, one_line

if TYPE_CHECKING:
    from ...api.common import ActorReply

MORE_HINT = "There are more; raise --limit to see them."

_STATES = {
    "submitted": ("○", "dim"),
    "working": ("●", "cyan"),
    "input_required": ("◆", "yellow"),
    "auth_required": ("◆", "yellow"),
    "completed": ("✓", "green"),
    "failed": ("✗", "red"),
    "canceled": ("✗", "dim"),
    "rejected": ("✗", "red"),
}


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(*parts: str | Text | tuple[str, str], stderr: bool = False) -> None:
    """Print one line, left for the terminal to wrap, so that an id or a command can be copied whole."""
    console(stderr=stderr).print(Text.assemble(*parts), soft_wrap=True)


def line(text: object, style: str = "", width: int | None = None) -> Text:
    """Turn outside text into one sanitized line, cut to `width`."""
    return Text(one_line(str(text), width), style)


def quoted(text: str, style: str = "") -> Text:
    """Return the whole text, indented so that none of its lines can pass for Remit's own."""
    return Text("\n".join(f"  {each}" for each in inert(text).split("\n")), style)


def state_mark(state: str) -> Text:
    return Text(*_STATES.get(state, ("?", "")))


def state_word(state: str) -> Text:
    return line(state, _STATES.get(state, ("", ""))[1])


def actor(who: "ActorReply") -> str:
    """Name an actor the way `audit --actor` takes it."""
    return (
        f"ai:{who['id'].partition('@')[0]}"
        if who["kind"] == "ai"
        else "system"
        if who["kind"] == "system"
        else f"user:{who['id']}"
    )


def money(amount: float) -> str:
    """Format a cost. Prices have no currency, and small costs keep their digits."""
    return f"{amount:,.6f}".rstrip("0").removesuffix(".")


def facts(named: Mapping[str, str | Text]) -> None:
    """Print each name beside its value, one a line, leaving out empty values."""
    width = max(map(len, named)) + 2
    for name, value in named.items():
        if value:
            say((name.ljust(width), "dim"), value if isinstance(value, Text) else line(value))


def table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """Print a table, one line for each row. Only the last column is ever cut, and only to fit a terminal."""
    cells = [[Text(heading, "dim") for heading in headings]]
    cells += [[cell if isinstance(cell, Text) else line(cell) for cell in row] for row in rows]
    widths = [max(cell_len(row[column].plain) for row in cells) for column in range(len(headings) - 1)]
    out = console()
    room = max(out.width - sum(widths) - 2 * len(widths), 24)
    for *first, last in cells:
        for cell, width in zip(first, widths, strict=True):
            cell.align("left", width)
        if sys.stdout.isatty():
            last.truncate(room, overflow="ellipsis")
        joined = Text("  ").join([*first, last])
        joined.rstrip()
        out.print(joined, soft_wrap=True)
