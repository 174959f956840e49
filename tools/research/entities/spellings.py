"""Which spellings are one name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache

from ....base.text import unaccented
from ..local_models.client import FoundName

_IGNORED_FIRST = frozenset(["the", "der", "die", "das", "dr", "mr", "mrs", "ms", "prof", "sir"])
_IGNORED_LAST = frozenset(
    ["ag", "co", "corp", "corporation", "gmbh", "inc", "incorporated", "llc", "ltd", "limited", "plc", "sa", "se"]
)
_SMALL_WORDS = frozenset(["and", "de", "der", "for", "fur", "of", "the", "und"])
_PLAIN = str.maketrans({"\u00f8": "o", "\u0142": "l", "\u0111": "d", "\u0131": "i", "&": " and ", "\u2019": "'"})


@lru_cache(4096)
def key_of(name: str) -> str:
    """What spellings have in common that differ in case, accents, punctuation, a title or a legal form."""
    text = re.sub(r"'s\b|['.](?=\w\b)|'", "", unaccented(name).translate(_PLAIN))
    words = re.findall(r"[^\W_]+", text)
    words = words[1:] if len(words) > 1 and words[0] in _IGNORED_FIRST else words
    while len(words) > 1 and words[-1] in _IGNORED_LAST:
        words.pop()
    return " ".join(words)


def written_out(name: str) -> str:
    """The key that a name with umlauts has where they are typed as two letters, as in Mueller."""
    return key_of(name.casefold().replace("\u00e4", "ae").replace("\u00f6", "oe").replace("\u00fc", "ue"))


def is_acronym(name: str) -> bool:
    return name.isupper() and " " not in key_of(name) and 2 <= len(key_of(name)) <= 6


def full_names(names: Iterable[FoundName]) -> dict[FoundName, FoundName]:
    """For each name of one page, the full name that it stands for there, if there is only one, or else itself.

    A surname stands for a person, and an acronym for the name that has those initials.
    """
    counts, long_forms = Counter(names), defaultdict[tuple[str, bool], dict[str, FoundName]](dict)
    for name, _ in counts.most_common():
        if len(words := (key := key_of(name.text)).split()) > 1:
            if name.kind == "person":
                # With and without a middle name, it is one person.
                long_forms[words[-1], False].setdefault(words[0], name)
            else:
                for parts in (words, [word for word in words if word not in _SMALL_WORDS]):
                    long_forms["".join(word[0] for word in parts), True].setdefault(key, name)

    def full(name: FoundName) -> FoundName:
        words, is_short = key_of(name.text).split(), is_acronym(name.text)
        if name.kind == "person" and len(words) > 1:
            return long_forms[words[-1], False][words[0]]
        found = long_forms.get((" ".join(words), is_short), {}) if is_short or name.kind == "person" else {}
        return next(iter(found.values())) if len(found) == 1 else name

    return {name: full(name) for name in counts}
