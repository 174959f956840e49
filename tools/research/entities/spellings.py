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
_WELL_KNOWN: dict[str, str] = dict.fromkeys(("us", "usa", "united states of america"), "united states")
_WELL_KNOWN |= {"uk": "united kingdom", "eu": "european union", "un": "united nations"}
_PLAIN = str.maketrans({"\u00f8": "o", "\u0142": "l", "\u0111": "d", "\u0131": "i", "&": " and ", "\u2019": "'"})


@lru_cache(4096)
def key_of(name: str) -> str:
    """What spellings have in common that differ in case, accents, punctuation, a title or a legal form."""
    text = re.sub(r"'s\b|['.](?=\w\b)|'", "", unaccented(name).translate(_PLAIN))
    words = re.findall(r"[^\W_]+", text)
    words = words[1:] if len(words) > 1 and words[0] in _IGNORED_FIRST else words
    while len(words) > 1 and words[-1] in _IGNORED_LAST:
        words.pop()
    return _WELL_KNOWN.get(key := " ".join(words), key)


def written_out(name: str) -> str:
    """The key that a name with umlauts has where they are typed as two letters, as in Mueller."""
    return key_of(name.casefold().replace("\u00e4", "ae").replace("\u00f6", "oe").replace("\u00fc", "ue"))


def is_acronym(name: str) -> bool:
    return name.isupper() and " " not in key_of(name) and 2 <= len(key_of(name)) <= 6


def is_defined(acronym: str, name: str, text: str) -> bool:
    """Whether the text says what it stands for, as in "European Central Bank (ECB)"."""
    return f"{name} ({acronym})" in text or f"{acronym} ({name})" in text


def full_names(names: Iterable[FoundName]) -> dict[FoundName, FoundName]:
    """For each name of one page, the full name that it stands for there, if there is only one, or else itself.

    A surname stands for a person, so does their name without its middle, and an acronym for a name of its own kind.
    """
    counts, long_forms = Counter(names), defaultdict[tuple[str, str], dict[str, FoundName]](dict)
    words = {name: key_of(name.text).split() for name in counts}
    for name, _ in counts.most_common():
        for short in _short_forms(name, words[name]):
            long_forms[short, name.kind].setdefault(key_of(name.text), name)

    def full(name: FoundName) -> FoundName:
        # "Mrs Clinton" need not be the only Clinton who is named in full.
        may_be_short = len(name.text.split()) == len(words[name]) if name.kind == "person" else is_acronym(name.text)
        found = long_forms.get((key_of(name.text), name.kind), {}).values() if may_be_short else ()
        meant = {full(each) for each in found}
        return meant.pop() if len(meant) == 1 else name

    return {name: full(name) for name in counts}


def _short_forms(name: FoundName, words: list[str]) -> set[str]:
    if len(words) < 2:
        return set()
    if name.kind == "person":
        return {words[-1], f"{words[0]} {words[-1]}"} - {" ".join(words)}
    return {"".join(word[0] for word in each) for each in (words, [x for x in words if x not in _SMALL_WORDS])}
