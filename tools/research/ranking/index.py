"""BM25 over texts that come and go."""

import math
from array import array
from bisect import bisect_left
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from .words import Stems

Scores = NDArray[np.float32]

_K1, _B = 1.5, 0.75
_QUERY_STEMS = 64


class Index:
    """A BM25 index in one language.

    Texts take slots in the order in which they are added. Not for two threads at once.
    """

    def __init__(self, language: str) -> None:
        self._stems = Stems(language)
        self._postings: dict[str, tuple[array[int], array[int]]] = {}
        """By stem, the slots that hold it, ascending, and how often each does."""
        self._lengths = array("f")
        self._texts = 0

    def __len__(self) -> int:
        return len(self._lengths)

    def add(self, text: str) -> None:
        stems = self._stems(text)
        for stem, count in Counter(stems).items():
            if (posting := self._postings.get(stem)) is None:
                posting = self._postings[stem] = array("i"), array("i")
            posting[0].append(len(self._lengths))
            posting[1].append(count)
        self._lengths.append(len(stems))
        self._texts += bool(stems)

    def remove(self, slot: int, text: str) -> None:
        """Remove a text, given as it was added. Its slot stays empty."""
        for stem in (stems := set(self._stems(text))):
            slots, counts = self._postings[stem]
            place = bisect_left(slots, slot)
            del slots[place], counts[place]
            if not slots:
                del self._postings[stem]
        self._lengths[slot] = 0
        self._texts -= bool(stems)

    def scores(self, query: str) -> Scores:
        """By slot: 1 for the best text, and 0 for one without any of the words."""
        lengths = np.array(self._lengths)
        scores = np.zeros_like(lengths)
        damping = _K1 * (1 - _B + _B * lengths * self._texts / max(float(lengths.sum()), 1))
        known = [stem for stem in dict.fromkeys(self._stems(query)) if stem in self._postings]
        for stem in sorted(known, key=lambda stem: len(self._postings[stem][0]))[:_QUERY_STEMS]:
            slots, counts = (np.array(each) for each in self._postings[stem])
            rarity = math.log(1 + (self._texts - len(slots) + 0.5) / (len(slots) + 0.5))
            scores[slots] += rarity * counts / (counts + damping[slots])
        return scores / scores.max() if known else scores

    def holding(self, words: str) -> NDArray[np.bool_]:
        """By slot, whether the text has all of them."""
        found, stems = np.zeros(len(self), np.int32), set(self._stems(words))
        for stem in stems & self._postings.keys():
            found[np.array(self._postings[stem][0])] += 1
        return found == max(len(stems), 1)
