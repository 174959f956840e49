"""The language of a text, and the stems of its words."""

import re
import threading
from collections.abc import Sequence

import Stemmer
from cachetools import cached
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from ....base.text import normalized

MAX_CHARS = 20_000
"""How much of one text is read."""

_CHARACTERS = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
"""Chinese, Japanese and Korean, in which one character can be a word."""
_LETTERS = "\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
"""Thai, Lao, Burmese and Khmer, which are written without spaces."""
_WORD = re.compile(rf"(?:[^\W_{_CHARACTERS}{_LETTERS}]+|[\u0900-\u0963\u0966-\u0dff]+)+")
_RUNS = ((re.compile(f"[{_CHARACTERS}]+"), (1, 2)), (re.compile(f"[{_LETTERS}]+"), (2, 3)))
"""With the lengths of the pieces that stand in for their words."""
_OPTIONAL_MARKS = re.compile("[\u00ad\u0307\u05b0-\u05bd\u05c1\u05c2\u0640\u064b-\u0652]")
_PREFIXED, _PREFIX = ("bg", "tr", "uk"), 5
"""In these languages, a word's first letters stand for its stem."""
_STEMMED = "ar ca cs da de el en es et eu fi fr ga hi hu hy id it lt ne nl no pl pt ro ru sr sv ta"
_OTHERS = "bg fa he ja ko th tr uk vi zh"
_SURE, _SURE_WORDS, _SAMPLES = 0.9, 4, 8
_LEANING = {"en": 4, "de": 2}
"""Decides only where there is too little text to tell."""
_FILLERS = {
    "en": """a about after all also an and any are as at be been being but by can could did do does for from had has
    have he her his how i if in into is it its many me much my of on or our s she should so some such t than that the
    their them then there these they this those to was we were what when where which who whom whose why will with would
    you your""",
    "de": """aber als am an auch auf aus bei bis da das dass dem den der des die dies diese diesem diesen dieser dieses
    du durch ein eine einem einen einer eines er es für gab gibt haben hat hatte hatten ich ihr ihre im in ist kann man
    mein meine mit nach noch oder sein seine sich sie sind so über um und viele vom von vor wann war waren warum was
    welche welchem welchen welcher welches wem wen wenn wer werden wie wir wird wo wurde wurden zu zum zur""",
}


def code_of(language: str) -> str:
    """The bare language code, such as `de` for `DE-at`."""
    return re.split("[-_]", language.strip().lower())[0]


def language_of(question: str, texts: Sequence[str]) -> str:
    """Guess the question's language.

    A few words do not show their language, so the texts that were found for them then help.
    """
    language, certainty = _identifier().classify(question[:1000])
    if certainty >= _SURE and len(question.split()) >= _SURE_WORDS:
        return language
    sample = (text[:300] for text in texts[:: len(texts) // _SAMPLES + 1])
    likely = _identifier().rank("\n".join([question[:1000], *sample]))
    return max(likely, key=lambda each: each[1] * _LEANING.get(each[0], 1))[0]


def load_languages() -> None:
    """It takes most of a second, which can pass while something else is waited for."""
    _identifier()


@cached({}, condition=threading.Condition())
def _identifier() -> LanguageIdentifier:
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(f"{_STEMMED} {_OTHERS}".split())
    return identifier


def words_of(text: str) -> list[str]:
    """A text's words in lower case, whatever its language. Scripts without spaces give overlapping pieces."""
    text = normalized(text[:MAX_CHARS]).casefold()
    if text.isascii():
        return _WORD.findall(text)
    words = _WORD.findall(_OPTIONAL_MARKS.sub("", text))
    for pattern, sizes in _RUNS:
        words += (
            run[n : n + size] for run in pattern.findall(text) for size in sizes for n in range(len(run) - size + 1)
        )
    return words


class Stems:
    """Gives the stems of words in one language.

    Not for two threads at once. The words of a language without a stemmer stay whole.
    """

    def __init__(self, language: str) -> None:
        self._fillers, self._is_prefixed = frozenset(_FILLERS.get(language, "").split()), language in _PREFIXED
        try:
            self._stemmer = Stemmer.Stemmer(language if language.isascii() else "", 0)
        except KeyError:
            self._stemmer = None

    def __call__(self, text: str) -> list[str]:
        """Of a text's words, less filler words."""
        return self.of([word for word in words_of(text) if word not in self._fillers])

    def of(self, words: list[str]) -> list[str]:
        if self._is_prefixed:
            # Turkish has an i without a dot, whose capital is the I of other languages.
            return [(word[:_PREFIX] if word.isalpha() else word).replace("\u0131", "i") for word in words]
        return self._stemmer.stemWords(words) if self._stemmer else words
