"""One user's entities: which spellings are one, which passages name each, and which are named together."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from msgspec import Raw, convert, msgpack

from ....base.errors import RemitError
from ....broker.stores.records import Record
from ....projections.records.written_once import WrittenOnceView
from ..local_models.client import Kind
from .spellings import is_acronym, key_of, written_out
from .store import Mention, Passage, Reading

MOST_STEPS = 3


class Evidence(NamedTuple):
    """A passage, and where it was read."""

    reading: Reading
    passage: Passage


class Entity(NamedTuple):
    """A person, organisation or place, with the passages that name it, the latest first and each once."""

    key: str
    name: str
    kind: Kind
    spellings: list[str]
    evidence: list[Evidence]


class EntityView(WrittenOnceView[Reading]):
    """All that research has kept for one user. An entity is known by the key of its name."""

    SHAPE = "entities 1"

    def __init__(self, user: str, module: str, key: str | None) -> None:
        super().__init__(user, module, key)
        self._places = defaultdict[str, set[tuple[str, int]]](set)
        """By a name's key, the ids of the readings that have it, and the passage in each."""
        self._stands_for = defaultdict[str, Counter[str]](Counter)
        """By an acronym's key, or that of a name without its umlauts: the full keys that it was seen to mean."""
        self._short_forms = defaultdict[str, Counter[str]](Counter)

    def keys(self, words: str = "") -> list[str]:
        """Of all entities, or of those that have these words in a name."""
        wanted = key_of(words).split()
        found = (key for key in (*self._places, *self._stands_for) if all(f" {word}" in f" {key}" for word in wanted))
        return [*dict.fromkeys(map(self._merged, found))]

    def matching(self, name: str) -> list[str]:
        """The entity of that name, and those whose longer name has all its words, the most often named first."""
        words, exact = set(key_of(name).split()), self._merged(key_of(name))
        longer = {self._merged(key) for key in self._places if words and words <= set(key.split())} - {exact}
        longer |= self._stands_for.get(exact, {}).keys()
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
        kinds: Counter[Kind] = Counter(each.kind for each in own)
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
        meant = self._stands_for.get(key, ())
        return next(iter(meant)) if len(meant) == 1 else key

    def _places_of(self, key: str) -> set[tuple[str, int]]:
        same = (each for each in self._short_forms.get(key, ()) if self._merged(each) == key)
        return set[tuple[str, int]]().union(*(self._places.get(each, ()) for each in (key, *same)))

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
        for short, key in _short_forms(item):
            self._stands_for[short][key] += 1
            self._short_forms[key][short] += 1

    def _removed(self, item: Reading) -> None:
        for n, passage in enumerate(item.passages):
            for key in {key_of(mention.name) for mention in passage.mentions}:
                self._places[key].discard((item.id, n))
                if not self._places[key]:
                    del self._places[key]
        for short, key in _short_forms(item):
            for counts, one, other in ((self._stands_for, short, key), (self._short_forms, key, short)):
                counts[one] -= Counter([other])
                if not counts[one]:
                    del counts[one]

    def _packed(self) -> list[Reading]:
        return [*self.items.values()]

    def _restore(self, packed: Raw) -> None:
        for reading in msgpack.decode(packed, type=list[Reading]):
            self.items[reading.id] = reading
            self._added(reading)


def _short_forms(reading: Reading) -> set[tuple[str, str]]:
    """The keys that this page shows to mean another, with that other."""
    mentions = {mention for passage in reading.passages for mention in passage.mentions}
    pairs = {(key_of(each.spelling), key_of(each.name)) for each in mentions if is_acronym(each.spelling)}
    pairs |= {(written_out(each.name), key_of(each.name)) for each in mentions if not each.name.isascii()}
    return {(short, key) for short, key in pairs if short != key}
