"""Which texts report one story."""

import re
from collections.abc import Sequence

from .index import Scores
from .words import Stems

_CHARS = 2000
_COPIED = 0.7
"""The share of their stems that two texts have in common when one was taken from the other."""
_SAME_MEANING, _RETOLD = 0.75, 0.15
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def stories_of(texts: Sequence[str], language: str, likeness: Scores | None) -> list[list[int]]:
    """Group the texts' indexes by story. `likeness` is that of each pair's meanings, if it is known.

    A text is compared with each story's first, so that a chain of likenesses does not join two stories.
    """
    stems_of = Stems(language)
    stems = [set(stems_of(text[:_CHARS])) for text in texts]
    numbers = [{re.sub("[.,]", "", each) for each in _NUMBER.findall(text[:_CHARS])} for text in texts]

    def is_same(one: int, other: int) -> bool:
        shared = len(stems[one] & stems[other]) / max(len(stems[one] | stems[other]), 1)
        # Two quakes or two releases read alike, and differ in their figures.
        if 2 * len(numbers[one] & numbers[other]) < min(len(numbers[one]), len(numbers[other])):
            return False
        if likeness is None:
            return shared >= _COPIED
        return shared >= _RETOLD and float(likeness[one, other]) >= _SAME_MEANING

    stories: list[list[int]] = []
    for n in range(len(texts)):
        if story := next((story for story in stories if is_same(story[0], n)), None):
            story.append(n)
        else:
            stories.append([n])
    return stories
