"""Searches what one agent remembers of one user."""

import asyncio
from collections.abc import Callable, Iterable

import numpy as np

from ..research.ranking.index import Index
from ..research.ranking.ranker import Ranker, best_first
from ..research.ranking.words import language_of
from .store import Memory

_CANDIDATES = 50
_LANGUAGES = 3
_SAMPLES = 7
_TEXTS_PER_BATCH = 200


def _words(memory: Memory) -> str:
    return "\n".join((*memory.about, memory.text))


def _names(memory: Memory) -> str:
    return "\n".join(memory.about)


class MemoryFinder:
    """Search indexes over one agent's memories of one user.

    A memory has the same slot in every index. An index is filled when it is next used.
    """

    def __init__(self, memories: Iterable[Memory]) -> None:
        self._memories: list[Memory | None] = list(memories)
        self._slots = {memory.id: slot for slot, memory in enumerate(self._memories) if memory}
        self._is_held = bytearray([True]) * len(self._memories)
        self._by_name = Index("")
        self._by_language: dict[str, Index] = {}

    def add(self, memory: Memory) -> None:
        self._slots[memory.id] = len(self._memories)
        self._memories.append(memory)
        self._is_held.append(True)

    def remove(self, id: str) -> None:
        slot = self._slots.pop(id)
        memory, self._memories[slot], self._is_held[slot] = self._memories[slot], None, False
        for index, text_of in ((self._by_name, _names), *((each, _words) for each in self._by_language.values())):
            if memory and slot < len(index):
                index.remove(slot, text_of(memory))

    async def find(self, ranker: Ranker, query: str, about: str, limit: int) -> list[Memory]:
        """The memories that match, best first, and of equals the later. Without a query, the latest."""
        sample = [each.text for each in self._memories[:: len(self._memories) // _SAMPLES + 1] if each]
        language = await asyncio.to_thread(language_of, query, sample) if query else ""
        while True:
            if self._fill(self._by_name, _names) and (not query or self._fill(self._index(language), _words)):
                break
            await asyncio.sleep(0)
        slots = np.flatnonzero(self._by_name.holding(about) if about else np.array(self._is_held))[::-1]
        if not query:
            return [memory for slot in slots[:limit] if (memory := self._memories[slot])]
        # Where few match by words, the latest fill up the candidates, and may match by meaning.
        scores = self._index(language).scores(query)
        slots = slots[np.argsort(-scores[slots], kind="stable")[:_CANDIDATES]]
        texts = [_words(memory) if (memory := self._memories[slot]) else "" for slot in slots]
        if not texts:
            return []
        by_words = scores[slots] / (scores[slots[0]] or 1)
        order = best_first(await ranker.fuse([query], [language], texts, by_words[None]))
        return [memory for n in order[:limit] if (memory := self._memories[slots[n]])]

    def _index(self, language: str) -> Index:
        if (index := self._by_language.pop(language, None)) is None:
            index = Index(language)
        self._by_language = dict([*self._by_language.items(), (language, index)][-_LANGUAGES:])
        return index

    def _fill(self, index: Index, text_of: Callable[[Memory], str]) -> bool:
        """Add one more batch to the index. Returns whether it is complete."""
        for memory in self._memories[len(index) : len(index) + _TEXTS_PER_BATCH]:
            index.add(text_of(memory) if memory else "")
        return len(index) == len(self._memories)
