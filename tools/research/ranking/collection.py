"""The texts of one ranking, with what is worked out from their words."""

import threading
from collections.abc import Sequence

import numpy as np

from ..results import SearchQuery
from .index import Index, Scores
from .words import MAX_CHARS, code_of, language_of

_MAX_TOTAL_CHARS = 20_000_000
_COMPARED_CHARS = 4000


class TextCollection:
    """Each method blocks, and is meant for a thread. What it has worked out is kept for the next query."""

    def __init__(self, texts: tuple[str, ...]) -> None:
        self.texts = texts
        self._index, self._lock = Index(), threading.Lock()
        self._weights: dict[tuple[int, str], dict[str, float]] = {}
        self._is_english: dict[int, bool] = {}

    def by_words(self, queries: Sequence[SearchQuery]) -> tuple[list[str], Scores]:
        """Each query's language, and its row of BM25 scores."""
        texts, given = self.texts, code_of(queries[0].language)
        # A variant may be a translation, whatever language it was sent with.
        languages = [given or language_of(queries[0].text, texts), *(language_of(q.text, texts) for q in queries[1:])]
        with self._lock:
            for text in texts[len(self._index) :]:
                self._index.add(text[: min(MAX_CHARS, _MAX_TOTAL_CHARS // len(texts))])
            rows = [
                self._index.scores(query.text, language) for query, language in zip(queries, languages, strict=True)
            ]
        return languages, np.stack(rows)

    def likeness(self, some: Sequence[int], others: Sequence[int], language: str) -> Scores:
        """For each of `some`, the cosine of its words with those of each of `others`, which include it.

        With itself, it is that with its nearest other.
        """
        with self._lock:
            weights = {n: self._weights_of(n, language) for n in others}
        rows = np.array([[_dot(weights[a], weights[b]) * (a != b) for b in others] for a in some], np.float32)
        rows[range(len(some)), [*map(others.index, some)]] = rows.max(axis=1)
        return rows

    def in_english(self, some: Sequence[int]) -> list[int]:
        for n in {*some} - self._is_english.keys():
            self._is_english[n] = language_of(self.texts[n], ()) == "en"
        return [n for n in some if self._is_english[n]]

    def _weights_of(self, n: int, language: str) -> dict[str, float]:
        if (n, language) not in self._weights:
            self._weights[n, language] = self._index.weights(self.texts[n][:_COMPARED_CHARS], language)
        return self._weights[n, language]


def _dot(one: dict[str, float], other: dict[str, float]) -> float:
    return sum(one[stem] * other[stem] for stem in one.keys() & other.keys())
