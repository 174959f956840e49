"""Stemmed BM25, fused with embeddings where the model covers the language."""

import asyncio
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ..local_models.catalog import ENGLISH
from ..results import SearchQuery
from ..settings import EmbeddingSettings
from .collection import TextCollection
from .embedder import Embedder
from .index import Scores
from .stories import stories_of
from .words import code_of, language_of, load_languages

MAX_EMBEDDED = 256
_EMBEDDED, _WORDS_SUFFICE = 128, 0.7
"""Fewer texts are embedded where so large a share of the question's words occurs in them."""
MAX_CLUSTERED = 300

RELATED = 0.3
"""From this likeness on, a text matches without any of the words."""
_MEANING = 1.6
"""What a likeness of 1 is worth, where the best match by words is worth 1."""
_ENGLISH_MEANING, _ENGLISH_TEXTS = 3.0, 50
_BEST, _LIKE_BEST_IN_MEANING, _LIKE_BEST_IN_WORDS, _LIKE_BEST_WITHOUT_MODEL = 5, 2.0, 5.0, 1.5
_VARIANT = 0.7
_HALF_LIFE_SECONDS = 7 * 86_400


class Ranker:
    """Orders texts by their words and meaning, and groups those that report one story."""

    def __init__(self, settings: EmbeddingSettings, folder: Path) -> None:
        self.embedder = Embedder(settings, folder)
        self._english = Embedder(replace(settings, model=ENGLISH), folder) if settings.is_usual else None
        self._collection = TextCollection(())
        """The texts last ranked, since a pool of feeds is asked again and again."""

    def warm(self) -> None:
        """Begin to load what a ranking needs."""
        asyncio.get_running_loop().run_in_executor(None, load_languages)
        self.embedder.warm()

    async def rank(
        self, queries: Sequence[SearchQuery], texts: Sequence[str], published: Sequence[datetime | None]
    ) -> list[int]:
        """The texts that match at all, best first. The first query is the question, and the others are variants."""
        if not texts:
            return []
        if (collection := self._collection).texts != (texts := tuple(texts)):
            collection = self._collection = TextCollection(texts)
        languages, rows = await asyncio.to_thread(collection.by_words, queries)
        scores = await self.fuse([query.text for query in queries], languages, texts, rows, collection)
        if queries[0].category == "news":
            scores *= await asyncio.to_thread(_freshness, published)
        return best_first(scores)

    async def fuse(
        self,
        questions: Sequence[str],
        languages: Sequence[str],
        texts: Sequence[str],
        by_words: Scores,
        collection: TextCollection | None = None,
    ) -> Scores:
        """One score for each text, from a row of scores by words for each question.

        With their `collection`, the best texts are looked at more closely.
        """
        weights = np.array([1] + [_VARIANT] * (len(questions) - 1), np.float32)[:, None]
        count = _EMBEDDED if by_words[0].max() >= _WORDS_SUFFICE else MAX_EMBEDDED
        chosen: list[int] = np.argsort(-(by_words * weights).sum(axis=0), kind="stable")[:count].tolist()
        covered = [n for n, language in enumerate(languages) if self.embedder.covers(language)]
        scores, vectors = by_words.copy(), None
        if covered[:1] == [0]:
            vectors = await self.embedder.vectors([*(questions[n] for n in covered), *(texts[n] for n in chosen)])
        if vectors is not None:
            asked, vectors, cells = vectors[: len(covered)], vectors[len(covered) :], np.ix_(covered, chosen)
            likeness = self.embedder.likeness(asked @ vectors.T)
            scores[cells] += _MEANING * likeness * ((by_words[cells] > 0) | (likeness >= RELATED))
            if collection and languages[0] == "en":
                await self._reorder_english(questions[0], collection, scores[0])
        # The best matches say more of the subject than a short question does, so matches that are like them gain.
        if best := best_first(scores[0, chosen])[:_BEST]:
            gains = np.zeros((len(best), len(chosen)), np.float32)
            if vectors is not None:
                gains += _LIKE_BEST_IN_MEANING * self.embedder.likeness(vectors[best] @ vectors.T)
            if collection:
                alike = await asyncio.to_thread(collection.likeness, [chosen[n] for n in best], chosen, languages[0])
                gains += (_LIKE_BEST_WITHOUT_MODEL if vectors is None else _LIKE_BEST_IN_WORDS) * alike
            shares = 1 / np.arange(1, len(best) + 1, dtype=np.float32)
            scores[0, chosen] += (shares / shares.sum()) @ gains * (scores[0, chosen] > 0)
        return (scores * weights).sum(axis=0)

    async def _reorder_english(self, question: str, collection: TextCollection, scores: Scores) -> None:
        """Let a model for English alone raise and lower the best English texts. As a whole they gain nothing."""
        if self._english is None:
            return
        best = await asyncio.to_thread(collection.in_english, best_first(scores)[:_ENGLISH_TEXTS])
        if (
            len(best) > 1
            and (vectors := await self._english.vectors([question, *(collection.texts[n] for n in best)])) is not None
        ):
            likeness = self._english.likeness(vectors[1:] @ vectors[0])
            scores[best] = np.maximum(scores[best] + _ENGLISH_MEANING * (likeness - likeness.mean()), scores[best] / 2)

    async def cluster(self, texts: Sequence[str], language: str) -> list[list[int]]:
        """Group the texts' indexes by story, in the order of each story's first text."""
        compared, likeness = texts[:MAX_CLUSTERED], None
        if len(texts) < 2:
            return [[n] for n in range(len(texts))]
        language = code_of(language) or await asyncio.to_thread(language_of, "", compared)
        if self.embedder.covers(language) and (vectors := await self.embedder.vectors(compared)) is not None:
            likeness = self.embedder.likeness(vectors @ vectors.T)
        stories = await asyncio.to_thread(stories_of, compared, language, likeness)
        return stories + [[n] for n in range(len(compared), len(texts))]

    def forget(self) -> None:
        """Drops all texts and vectors, since they do not say whose they are."""
        self._collection = TextCollection(())
        for embedder in filter(None, (self.embedder, self._english)):
            embedder.clear()

    async def close(self) -> None:
        self.forget()


def best_first(scores: Scores) -> list[int]:
    return np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0)].tolist()


def _freshness(published: Sequence[datetime | None]) -> Scores:
    """A weight for each date, from 1 down to a half.

    An unknown date counts as one half-life old, and so does one that is days ahead.
    """
    now = time.time()
    ages = np.array([(now - each.timestamp()) / _HALF_LIFE_SECONDS if each else 1 for each in published], np.float32)
    return (0.5 + 0.5 * 0.5 ** np.where(ages < -0.25, 1, ages.clip(0))).astype(np.float32)
