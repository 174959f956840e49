"""Stemmed BM25, fused with embeddings where the model covers the language."""

import asyncio
import threading
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from ..results import SearchQuery
from ..settings import EmbeddingSettings
from .embedder import Embedder
from .index import Index, Scores
from .stories import stories_of
from .words import MAX_CHARS, code_of, language_of

MAX_EMBEDDED = 200
MAX_CLUSTERED = 300
MAX_TOTAL_CHARS = 20_000_000

_MEANING = 1.0
"""What a cosine of 1 is worth, where the best match by words is worth 1."""
_RELATED = 0.3
"""From this cosine on, a text matches without any of the words."""
_FEEDBACK, _BEST = 2.0, 5
_VARIANT = 0.7
_HALF_LIFE_SECONDS = 7 * 86_400


class Ranker:
    """Orders texts by their words and meaning, and groups those that report one story."""

    def __init__(self, settings: EmbeddingSettings, folder: Path) -> None:
        self._embedder = Embedder(settings, folder)
        self._indexes: dict[str, Index] = {}
        """By language, of the texts last ranked, since a pool of feeds is asked again and again."""
        self._indexed: Sequence[str] = ()
        self._indexing = threading.Lock()

    async def rank(
        self, queries: Sequence[SearchQuery], texts: Sequence[str], published: Sequence[datetime | None]
    ) -> list[int]:
        """The texts that match at all, best first. The first query is the question, and the others are variants."""
        if not texts:
            return []
        languages, rows = await asyncio.to_thread(self._by_words, queries, tuple(texts))
        questions = [query.text for query in queries]
        scores = await self.fuse(questions, languages, texts, rows)
        if queries[0].category == "news":
            scores *= await asyncio.to_thread(_freshness, published)
        return best_first(scores)

    async def fuse(
        self, questions: Sequence[str], languages: Sequence[str], texts: Sequence[str], by_words: Scores
    ) -> Scores:
        """One score for each text, from a row of scores by words for each question."""
        weights = np.array([1] + [_VARIANT] * (len(questions) - 1), np.float32)[:, None]
        covered = [n for n, language in enumerate(languages) if self._embedder.covers(language)]
        scores = by_words.copy()
        if covered[:1] == [0]:
            chosen: list[int] = np.argsort(-(by_words * weights).sum(axis=0), kind="stable")[:MAX_EMBEDDED].tolist()
            vectors = await self._embedder.vectors([*(questions[n] for n in covered), *(texts[n] for n in chosen)])
            if vectors is not None:
                cosines, cells = vectors[: len(covered)] @ vectors[len(covered) :].T, np.ix_(covered, chosen)
                scores[cells] += _MEANING * cosines.clip(0) * ((by_words[cells] > 0) | (cosines >= _RELATED))
                scores[0, chosen] += _likeness_to_best(scores[0, chosen], vectors[len(covered) :])
        return (scores * weights).sum(axis=0)

    async def cluster(self, texts: Sequence[str], language: str) -> list[list[int]]:
        """Group the texts' indexes by story, in the order of each story's first text."""
        compared, vectors = texts[:MAX_CLUSTERED], None
        if len(texts) < 2:
            return [[n] for n in range(len(texts))]
        language = code_of(language) or await asyncio.to_thread(language_of, "", compared)
        if self._embedder.covers(language):
            vectors = await self._embedder.vectors(compared)
        stories = await asyncio.to_thread(stories_of, compared, language, vectors)
        return stories + [[n] for n in range(len(compared), len(texts))]

    def forget(self) -> None:
        """Drops all vectors, since they do not say whose texts they are of."""
        self._embedder.clear()

    async def close(self) -> None:
        self.forget()

    def _by_words(self, queries: Sequence[SearchQuery], texts: Sequence[str]) -> tuple[list[str], Scores]:
        given = code_of(queries[0].language)
        # A variant may be a translation, whatever language it was sent with.
        languages = [given or language_of(queries[0].text, texts), *(language_of(q.text, texts) for q in queries[1:])]
        chars = min(MAX_CHARS, MAX_TOTAL_CHARS // len(texts))
        with self._indexing:
            kept = self._indexes if texts == self._indexed else {}
            indexes = {language: kept.get(language) or Index(language) for language in languages}
            for index in indexes.values():
                for text in texts[len(index) :]:
                    index.add(text[:chars])
            self._indexes, self._indexed = indexes, texts
            rows = [indexes[language].scores(query.text) for query, language in zip(queries, languages, strict=True)]
        return languages, np.stack(rows)


def best_first(scores: Scores) -> list[int]:
    return np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0)].tolist()


def _likeness_to_best(scores: Scores, vectors: Scores) -> Scores:
    """The best matches say more of the subject than a short question does, so matches that are like them gain."""
    best = best_first(scores)[:_BEST]
    weights = 1 / np.arange(1, len(best) + 1, dtype=np.float32)
    return _FEEDBACK * (vectors @ ((weights / weights.sum()) @ vectors[best])).clip(0) * (scores > 0)


def _freshness(published: Sequence[datetime | None]) -> Scores:
    """A weight for each date, from 1 down to a half.

    An unknown date counts as one half-life old, and so does one that is days ahead.
    """
    now = time.time()
    ages = np.array([(now - each.timestamp()) / _HALF_LIFE_SECONDS if each else 1 for each in published], np.float32)
    return (0.5 + 0.5 * 0.5 ** np.where(ages < -0.25, 1, ages.clip(0))).astype(np.float32)
