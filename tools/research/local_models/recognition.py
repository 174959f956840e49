"""The model that finds the names of people, organisations and places in a text."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from tokenizers import BertWordPieceTokenizer, Tokenizer

from ....api.entities import EntityKind
from .client import FoundName
from .encoder import Encoder
from .files import model_file

_KINDS: dict[str, EntityKind] = {"PER": "person", "ORG": "organisation", "LOC": "place"}
_TOKENS = 510
_SURE = 0.7
"""The least probability that a name's words have, on average, of being of its kind."""


class NameModel:
    """A cased token classifier with labels such as B-PER and I-LOC. Loading it raises OSError."""

    def __init__(self, source: str) -> None:
        self._encoder = Encoder(source)
        self._labels: list[str] = [
            label for _, label in sorted((int(n), x) for n, x in self._encoder.config.get("id2label", {}).items())
        ]
        if not any(label[2:] in _KINDS for label in self._labels):
            raise OSError(f"{source} has no labels for names, such as B-PER")
        self._weights, self._bias = (self._encoder.weights[f"classifier.{part}"] for part in ("weight", "bias"))
        if self._encoder.config["model_type"] == "bert":
            self._tokenizer: Any = BertWordPieceTokenizer(model_file(source, "vocab.txt"), lowercase=False)
        else:
            self._tokenizer = Tokenizer.from_file(model_file(source, "tokenizer.json"))
        self._tokenizer.enable_truncation(_TOKENS)

    def __call__(self, text: str) -> list[FoundName]:
        names: list[FoundName] = []
        for (kind, _), group in itertools.groupby(self._words(text), lambda word: word[0]):
            words = [word[1:] for word in group]
            name = " ".join(text[words[0][0] : words[-1][1]].split()).strip(" ,;:-'\"()")
            if kind in _KINDS and sum(word[2] for word in words) >= _SURE * len(words):
                names.append(FoundName(name, _KINDS[kind]))
        return names

    def _words(self, text: str) -> Iterator[tuple[tuple[str, int], int, int, float]]:
        """Each word's kind with the number of its name, its start and end, and how sure that kind is."""
        encoded, number = self._tokenizer.encode(text), 0
        scores = self._encoder(encoded.ids) @ self._weights.T + self._bias
        chances = np.exp(scores - scores.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        offsets, end = encoded.offsets, 0
        for word, group in itertools.groupby(enumerate(encoded.word_ids), lambda each: each[1]):
            if word is None:
                continue
            tokens = [token for token, _ in group]
            label, start = self._labels[int(chances[tokens[0]].argmax())], offsets[tokens[0]][0]
            number += label.startswith("B-") or "\n" in text[end:start]
            sure = sum(
                float(x) for x, other in zip(chances[tokens[0]], self._labels, strict=True) if other[2:] == label[2:]
            )
            end = offsets[tokens[-1]][1]
            yield (label[2:], number), start, end, sure
