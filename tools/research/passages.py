"""Cutting pages into passages, and choosing those that fit a budget."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from ...events.values import estimate_tokens

PASSAGE_CHARS = 800
_MOST_OF_A_PAGE = 400
_MOST_OF_A_STORY = 4


def passages_of(text: str) -> list[str]:
    """Cut a text into passages, of whole sentences where possible. Of a very long text, only the start is used."""
    passages: list[str] = []
    for piece, begins_line in _sentences(text[: PASSAGE_CHARS * _MOST_OF_A_PAGE]):
        if passages and len(passages[-1]) + len(piece) < PASSAGE_CHARS:
            passages[-1] += ("\n" if begins_line else " ") + piece
        else:
            passages.append(piece)
    return passages


def _sentences(text: str) -> Iterator[tuple[str, bool]]:
    for line in text.splitlines():
        sentences = re.split(r"(?<=[.!?。])\s+", line)
        for number, piece in enumerate(piece for each in sentences for piece in textwrap.wrap(each, PASSAGE_CHARS)):
            yield piece, number == 0


def best_within(ranked: Iterable[tuple[int, int, str]], tokens: int, heading_tokens: list[int]) -> dict[int, list[str]]:
    """Choose the best passages that fit `tokens`.

    It takes (story, place in it, text), best first, and returns each chosen story's passages in the order of its text.
    """
    chosen: dict[int, dict[int, str]] = {}
    for story, place, text in ranked:
        cost = estimate_tokens(text) + 4 + (0 if story in chosen else heading_tokens[story])
        if cost <= tokens and len(chosen.get(story, ())) < _MOST_OF_A_STORY:
            chosen.setdefault(story, {})[place] = text
            tokens -= cost
    return {story: [text for _, text in sorted(found.items())] for story, found in chosen.items()}
