"""Ranks tools by the words of a query, for `find_tools`."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from ...events.definition import OfferedTool

_NAME_WEIGHT = 3
_MOST_CHARS = 1000
"""Of a query or a description."""
_K1, _B = 1.2, 0.75


class ToolIndex:
    """BM25 over tools' names, groups and descriptions. The same query always gives the same order."""

    def __init__(self, tools: Iterable[OfferedTool]) -> None:
        words = {
            tool.spec.name: _words(tool.spec.name) * _NAME_WEIGHT + _words(f"{tool.group} {tool.spec.description}")
            for tool in tools
        }
        self._names = frozenset(words)
        self._weights: dict[str, dict[str, float]] = defaultdict(dict)
        mean = max(sum(map(len, words.values())), 1) / max(len(words), 1)
        for name, own in words.items():
            for word, count in Counter(own).items():
                self._weights[word][name] = count / (count + _K1 * (1 - _B + _B * len(own) / mean))

    def search(self, query: str) -> list[str]:
        """Return the names of the tools that match, best first. A query of tools' names gives just those."""
        terms = dict.fromkeys(re.findall(r"[\w-]+", query[:_MOST_CHARS]))
        if terms and self._names.issuperset(terms):
            return [*terms]
        scores: dict[str, float] = defaultdict(float)
        for word in dict.fromkeys(_words(query)):
            for name, weight in (holders := self._weights.get(word, {})).items():
                scores[name] += weight * math.log(1 + len(self._names) / len(holders))
        return sorted(scores, key=lambda name: (-scores[name], name))


def _words(text: str) -> list[str]:
    """Splits snake_case and camelCase too, and gives an English plural the form of its singular."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text[:_MOST_CHARS]).casefold()
    return [re.sub(r"(?<=\w\w)(ies|ie|y|es|e|(?<!s)s)$", "", word) for word in re.findall(r"[^\W_]+", spaced)]
