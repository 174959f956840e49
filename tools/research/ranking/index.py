"""BM25 over texts that come and go."""

import math
from array import array
from bisect import bisect_left
from collections import Counter
from itertools import islice

import numpy as np
from cachetools import LRUCache
from msgspec import Struct
from numpy.typing import NDArray

from .words import Stems, words_of

Scores = NDArray[np.float32]

_K1, _B = 1.8, 0.6
_QUERY_STEMS = 64
_LANGUAGES = 4


class PackedIndex(Struct, frozen=True):
    """An index as bytes, which load many times faster than its texts are indexed."""

    postings: dict[str, tuple[bytes, bytes]]
    lengths: bytes


class _Vocabulary:
    """An index's first `size` words, by their stems in one language."""

    def __init__(self, language: str) -> None:
        self.stems, self.words, self.size = Stems(language), dict[str, list[str]](), 0


class Index:
    """A BM25 index. It holds whole words, and stems them in the language of each query.

    Texts take slots in the order in which they are added. Not for two threads at once.
    """

    def __init__(self, packed: PackedIndex | None = None) -> None:
        stored = packed.postings.items() if packed else ()
        self._postings = {word: (array("i", slots), array("H", counts)) for word, (slots, counts) in stored}
        """By word, the slots that hold it, ascending, and how often each does."""
        self._lengths = array("f", packed.lengths if packed else b"")
        self._texts = len(self._lengths) - self._lengths.count(0)
        self._vocabularies = LRUCache[str, _Vocabulary](_LANGUAGES)

    def __len__(self) -> int:
        return len(self._lengths)

    def packed(self) -> PackedIndex:
        postings = {word: (slots.tobytes(), counts.tobytes()) for word, (slots, counts) in self._postings.items()}
        return PackedIndex(postings, self._lengths.tobytes())

    def add(self, text: str) -> None:
        words = words_of(text)
        for word, count in Counter(words).items():
            if (posting := self._postings.get(word)) is None:
                posting = self._postings[word] = array("i"), array("H")
            posting[0].append(len(self._lengths))
            posting[1].append(min(count, 65_535))
        self._lengths.append(len(words))
        self._texts += bool(words)

    def remove(self, slot: int, text: str) -> None:
        """Remove a text, given as it was added. Its slot stays empty."""
        for word in (words := set(words_of(text))):
            slots, counts = self._postings[word]
            place = bisect_left(slots, slot)
            del slots[place], counts[place]
            if not slots:
                del self._postings[word]
                self._vocabularies.clear()
        self._lengths[slot] = 0
        self._texts -= bool(words)

    def scores(self, query: str, language: str) -> Scores:
        """By slot, and 0 for a text without any of the words.

        The best text gets 1 if each of the query's words is in some text. Otherwise it gets their share, by rarity:
        where a question is in another language than the texts, its few matches are no good guide.
        """
        lengths, vocabulary = np.array(self._lengths), self._vocabulary(language)
        scores = np.zeros_like(lengths)
        damping = _K1 * (1 - _B + _B * lengths * self._texts / max(float(lengths.sum()), 1))
        rarities = {stem: self._rarity(vocabulary.words.get(stem, [])) for stem in vocabulary.stems(query)}
        known = sorted(rarities.keys() & vocabulary.words.keys(), key=lambda stem: (-rarities[stem], stem))
        for stem in known[:_QUERY_STEMS]:
            counts = np.zeros_like(lengths)
            for word in vocabulary.words[stem]:
                counts[np.array(self._postings[word][0])] += np.array(self._postings[word][1])
            scores += rarities[stem] * counts / (counts + damping)
        return (
            scores * (sum(map(rarities.__getitem__, known)) / sum(rarities.values()) / scores.max())
            if known
            else scores
        )

    def weights(self, text: str, language: str) -> dict[str, float]:
        """A text's stems, each weighted by its count and rarity, as a unit vector."""
        vocabulary = self._vocabulary(language)
        counts = Counter(vocabulary.stems(text)).items()
        weights = {stem: math.log1p(count) * self._rarity(vocabulary.words.get(stem, [])) for stem, count in counts}
        length = math.hypot(*weights.values())
        return {stem: weight / length for stem, weight in weights.items()}

    def holding(self, text: str) -> NDArray[np.bool_]:
        """By slot, whether it has all of this text's words, unstemmed."""
        found, words = np.zeros(len(self), np.int32), set(words_of(text))
        for word in words & self._postings.keys():
            found[np.array(self._postings[word][0])] += 1
        return found == max(len(words), 1)

    def _rarity(self, words: list[str]) -> float:
        """A text with two forms of a stem counts twice, which is near enough."""
        holders = min(sum(len(self._postings[word][0]) for word in words), self._texts)
        return math.log(1 + (self._texts - holders + 0.5) / (holders + 0.5))

    def _vocabulary(self, language: str) -> _Vocabulary:
        if (vocabulary := self._vocabularies.get(language)) is None:
            vocabulary = self._vocabularies[language] = _Vocabulary(language)
        if vocabulary.size < len(self._postings):
            new = [*islice(self._postings, vocabulary.size, None)]
            for word, stem in zip(new, vocabulary.stems.of(new), strict=True):
                vocabulary.words.setdefault(stem, []).append(word)
            vocabulary.size = len(self._postings)
        return vocabulary
