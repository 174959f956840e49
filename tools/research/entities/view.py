"""One user's entities: which spellings are one, which passages name each, and which are named together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from msgspec import Raw, convert, msgpack

from ....api.entities import EntityKind
from ....base.errors import RemitError
from ....broker.stores.records import Record
from ....projections.records.written_once import WrittenOnceView
from .spellings import is_acronym, is_defined, key_of, written_out
from .store import KeptPassage, Mention, Reading

MOST_STEPS = 3
_MOST_MERGES = 3
"""As from TUEV to TÜV, to its full name as typed without umlauts, to that with them."""


class Evidence(NamedTuple):
    """A passage, and where it was read."""

    reading: Reading
    passage: KeptPassage


class Entity(NamedTuple):
    """A person, organisation or place, with the passages that name it, the latest first and each once."""

    key: str
    name: str
    kind: EntityKind
    spellings: list[str]
    evidence: list[Evidence]


class EntityView(WrittenOnceView[Reading]):
    """All that research has kept for one user. An entity is known by the key of its name."""

    SHAPE = "entities 1"

    def __init__(self, user: str, module: str, key: str | None) -> None:
        super().__init__(user, module, key)
        self._places = defaultdict[str, set[tuple[str, int]]](set)
        """By a name's key, the ids of the readings that have it, and the passage in each."""
        self._stands_for, self._same_as, self._short_forms = (defaultdict[str, Counter[str]](Counter) for _ in range(3))
        """By the key of an acronym, or of a name without its umlauts: the keys that it has stood for on some page, and
        those of them that it means on any page. The third is the reverse of the second."""

    def keys(self, words: str = "") -> list[str]:
        """Of all entities, or of those that have these words in a name."""
        wanted = key_of(words).split()
        named = {key for key in (*self._places, *self._stands_for) if all(f" {word}" in f" {key}" for word in wanted)}
        found = (named & self._places.keys()).union(*(self._stands_for.get(key, ()) for key in named))
        return [*set(map(self._merged, found))]

    def matching(self, name: str) -> list[str]:
        """The entity of that name, and those whose longer name has all its words, the most often named first."""
        words, exact = set(key_of(name).split()), self._merged(key_of(name))
        longer = {self._merged(key) for key in self._places if words and words <= set(key.split())} - {exact}
        longer |= set(map(self._merged, self._stands_for.get(exact, ()))) - {exact}
        return [exact] * (exact in self._places) + sorted(longer, key=lambda key: (-self.count(key), key))

    def count(self, key: str) -> int:
        return len(self._places_of(key))

    def entity(self, key: str) -> Entity:
        found = (Evidence(self.items[id], self.items[id].passages[n]) for id, n in sorted(self._places_of(key)))
        once: dict[tuple[str, str], Evidence] = {}
        for each in sorted(found, key=lambda each: -each.reading.clock):
            once.setdefault((each.reading.url, each.passage.text), each)
        own = [mention for each in once.values() for mention in each.passage.mentions if self.key_for(mention) == key]
        names = Counter(each.name for each in own)
        name = max(names, key=lambda each: (key_of(each) == key, names[each], len(each)))
        spellings = sorted({text for each in own for text in (each.spelling, each.name)} - {name})
        kinds: Counter[EntityKind] = Counter(each.kind for each in own)
        return Entity(key, name, kinds.most_common(1)[0][0], spellings, [*once.values()])

    def key_for(self, mention: Mention) -> str:
        return self._merged(key_of(mention.name))

    def related(self, evidence: Iterable[Evidence], but: str) -> list[tuple[Mention, int]]:
        """The other entities in these passages, each with the number of passages, the most first."""
        counts, mentions = Counter[str](), dict[str, Mention]()
        for each in evidence:
            named = {self.key_for(mention): mention for mention in each.passage.mentions}
            counts.update(key for key in named if key != but)
            mentions = named | mentions
        return [(mentions[key], count) for key, count in counts.most_common()]

    def connection(self, start: str, end: str) -> list[tuple[str, str, list[Evidence]]]:
        """The shortest chain of entities that share passages: each pair with those passages. Empty if there is none."""
        before, frontier, seen = {start: start}, [start], set[tuple[str, int]]()
        for _ in range(MOST_STEPS):
            # The name that is rarest says most about a connection.
            frontier, keys = [], sorted(frontier, key=self.count)
            for key in keys:
                for id, n in sorted(self._places_of(key) - seen):
                    seen.add((id, n))
                    for other in map(self.key_for, self.items[id].passages[n].mentions):
                        if other not in before:
                            before[other] = key
                            frontier.append(other)
                if end in before:
                    return self._chain(before, end)
        return []

    def _chain(self, before: dict[str, str], end: str) -> list[tuple[str, str, list[Evidence]]]:
        keys = [end]
        while before[keys[0]] != keys[0]:
            keys.insert(0, before[keys[0]])
        return [
            (a, b, [each for each in self.entity(a).evidence if b in map(self.key_for, each.passage.mentions)])
            for a, b in pairwise(keys)
        ]

    def _merged(self, key: str) -> str:
        """A short form that was seen to mean two things stays an entity of its own."""
        for _ in range(_MOST_MERGES):
            if key in self._same_as and len(self._stands_for[key]) == 1:
                (key,) = self._same_as[key]
        return key

    def _places_of(self, key: str) -> set[tuple[str, int]]:
        keys = {key}
        for _ in range(_MOST_MERGES):
            keys |= {short for each in keys for short in self._short_forms.get(each, ()) if self._merged(short) == key}
        return set[tuple[str, int]]().union(*(self._places.get(each, ()) for each in keys))

    def _item_of(self, record: Record) -> Reading:
        if record.values.get("v") != 1:
            raise RemitError("newer_format", "entities were stored by a newer Remit")
        first = record.history[0].edit
        return convert(
            record.values | {"id": record.id.record, "mission": first.mission, "clock": first.clock}, Reading
        )

    def _added(self, item: Reading) -> None:
        for n, passage in enumerate(item.passages):
            for mention in passage.mentions:
                self._places[key_of(mention.name)].add((item.id, n))
        for counts, one, other in self._links(item):
            counts[one][other] += 1

    def _removed(self, item: Reading) -> None:
        for n, passage in enumerate(item.passages):
            for key in {key_of(mention.name) for mention in passage.mentions}:
                self._places[key].discard((item.id, n))
                if not self._places[key]:
                    del self._places[key]
        for counts, one, other in self._links(item):
            counts[one] -= Counter([other])
            if not counts[one]:
                del counts[one]

    def _links(self, reading: Reading) -> Iterator[tuple[dict[str, Counter[str]], str, str]]:
        """What this page adds to each table of short forms."""
        for passage, each in ((one, mention) for one in reading.passages for mention in one.mentions):
            key, forms = key_of(each.name), [(written_out(each.name), True)] * (not each.name.isascii())
            if is_acronym(each.spelling):
                forms.append((key_of(each.spelling), is_defined(each.spelling, each.name, passage.text)))
            for short, holds_everywhere in (form for form in forms if form[0] != key):
                yield self._stands_for, short, key
                if holds_everywhere:
                    yield from ((self._same_as, short, key), (self._short_forms, key, short))

    def _packed(self) -> list[Reading]:
        return [*self.items.values()]

    def _restore(self, packed: Raw) -> None:
        for reading in msgpack.decode(packed, type=list[Reading]):
            self.items[reading.id] = reading
            self._added(reading)
