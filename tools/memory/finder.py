"""Searches what one agent remembers of one user."""

import asyncio
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Self

import numpy as np
from msgspec import Raw, Struct, msgpack
from numpy.typing import NDArray

from ..research.ranking.embedder import Embedder
from ..research.ranking.index import Index, PackedIndex, Scores
from ..research.ranking.ranker import Ranker, best_first
from ..research.ranking.words import language_of
from .store import Memory

_CANDIDATES = 50
_SAMPLES = 7
_TEXTS_PER_BATCH = 200
_MOST_EMBEDDED, _EMBEDDED_AT_ONCE, _EMBEDDED_FIRST = 20_000, 32, 300
"""A recall waits for the vectors of `_EMBEDDED_FIRST` memories, or of none if more are missing."""


class PackedFinder(Struct, frozen=True):
    """A finder as a snapshot holds it. An empty id is the slot of a memory that was removed."""

    ids: list[str]
    by_name: PackedIndex
    by_words: PackedIndex


def _words(memory: Memory | None) -> str:
    return "\n".join((*memory.about, memory.text)) if memory else ""


def _names(memory: Memory | None) -> str:
    return "\n".join(memory.about) if memory else ""


class MemoryFinder:
    """Search indexes over one agent's memories of one user.

    A memory has the same slot in every index. The indexes are filled when they are next used.
    """

    def __init__(self, memories: Iterable[Memory | None]) -> None:
        self._memories = list(memories)
        self._slots = {memory.id: slot for slot, memory in enumerate(self._memories) if memory}
        self._is_held = bytearray(memory is not None for memory in self._memories)
        self._by_name, self._by_words = Index(), Index()
        self._vectors: dict[int, Scores] = {}
        self._embedding: asyncio.Task[None] | None = None

    @classmethod
    def restored(cls, data: Raw, memories: Mapping[str, Memory]) -> Self:
        packed = msgpack.decode(data, type=PackedFinder)
        finder = cls(map(memories.get, packed.ids))
        finder._by_name, finder._by_words = Index(packed.by_name), Index(packed.by_words)
        return finder

    def packed(self) -> PackedFinder:
        ids = [memory.id if memory else "" for memory in self._memories]
        return PackedFinder(ids, self._by_name.packed(), self._by_words.packed())

    def add(self, memory: Memory) -> None:
        self._slots[memory.id] = len(self._memories)
        self._memories.append(memory)
        self._is_held.append(True)

    def remove(self, id: str) -> None:
        slot = self._slots.pop(id)
        memory, self._memories[slot], self._is_held[slot] = self._memories[slot], None, False
        self._vectors.pop(slot, None)
        if slot < len(self._by_words):
            self._by_name.remove(slot, _names(memory))
            self._by_words.remove(slot, _words(memory))

    async def fill(self) -> None:
        while len(self._by_words) < len(self._memories):
            await asyncio.sleep(0)
            for memory in self._memories[len(self._by_words) : len(self._by_words) + _TEXTS_PER_BATCH]:
                self._by_name.add(_names(memory))
                self._by_words.add(_words(memory))

    async def find(self, ranker: Ranker, query: str, about: str, limit: int) -> list[Memory]:
        """The memories that match, best first, and of equals the later. Without a query, the latest."""
        sample = [each.text for each in self._memories[:: len(self._memories) // _SAMPLES + 1] if each]
        language = await asyncio.to_thread(language_of, query, sample) if query else ""
        uses_vectors = query and ranker.embedder.is_local and ranker.embedder.covers(language)
        asked = await self._vector_of(ranker.embedder, query) if uses_vectors else None
        await self.fill()
        slots = np.flatnonzero(self._by_name.holding(about) if about else np.array(self._is_held))[::-1]
        if not (query and len(slots)):
            return [memory for slot in slots[:limit] if (memory := self._memories[slot])]
        # Where few match by words, the latest fill up the candidates, and may match by meaning.
        scores = self._by_words.scores(query, language)
        best = slots[np.argsort(-scores[slots], kind="stable")[:_CANDIDATES]].tolist()
        chosen: list[int] = [*dict.fromkeys(best if asked is None else [*best, *self._nearest(asked, slots)])]
        by_words = scores[chosen] * (scores.max() / (scores[best[0]] or 1))
        order = best_first(
            await ranker.fuse([query], [language], [_words(self._memories[n]) for n in chosen], by_words[None])
        )
        if asked is not None:
            self._embedding_task(ranker.embedder)
        return [memory for n in order[:limit] if (memory := self._memories[chosen[n]])]

    async def _vector_of(self, embedder: Embedder, query: str) -> Scores | None:
        vectors = await embedder.vectors([query])
        if 0 < len(self._unembedded()) <= _EMBEDDED_FIRST:
            await asyncio.shield(self._embedding_task(embedder))
        return None if vectors is None else vectors[0]

    def _unembedded(self) -> list[int]:
        return [slot for slot in islice(reversed(self._slots.values()), _MOST_EMBEDDED) if slot not in self._vectors]

    def _embedding_task(self, embedder: Embedder) -> asyncio.Task[None]:
        """It makes the memories' vectors, the latest first."""
        if self._embedding is None or self._embedding.done():
            self._embedding = asyncio.create_task(self._embed(embedder, self._unembedded()))
        return self._embedding

    async def _embed(self, embedder: Embedder, slots: list[int]) -> None:
        for batch in (slots[start : start + _EMBEDDED_AT_ONCE] for start in range(0, len(slots), _EMBEDDED_AT_ONCE)):
            if (vectors := await embedder.vectors([_words(self._memories[slot]) for slot in batch])) is None:
                return
            self._vectors.update((slot, row) for slot, row in zip(batch, vectors, strict=True) if self._is_held[slot])

    def _nearest(self, asked: Scores, among: NDArray[np.intp]) -> list[int]:
        slots: list[int] = np.intersect1d(np.array([*self._vectors], np.intp), among, assume_unique=True).tolist()
        cosines = np.array([self._vectors[slot] for slot in slots]).reshape(len(slots), len(asked)) @ asked
        return [slots[n] for n in np.argsort(-cosines)[:_CANDIDATES]]
