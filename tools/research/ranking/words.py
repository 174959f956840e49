"""The language of a text, and the stems of its words."""

import re
from collections.abc import Sequence
from functools import cache

import Stemmer
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from ....base.text import normalized

MAX_CHARS = 20_000
"""How much of one text is read."""

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+")
_STEMMED = "ar ca cs da de el en es et eu fi fr ga hi hu hy id it lt ne nl no pl pt ro ru sr sv ta tr"
_OTHERS = "bg fa he ja ko th uk vi zh"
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


@cache
def _identifier() -> LanguageIdentifier:
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(f"{_STEMMED} {_OTHERS}".split())
    return identifier


class Stems:
    """Splits a text into the stems of its words, less filler words.

    Not for two threads at once. The words of a language without a stemmer stay whole.
    """

    def __init__(self, language: str) -> None:
        self._fillers = frozenset(_FILLERS.get(language, "").split())
        try:
            self._stemmer = Stemmer.Stemmer(language if language.isascii() else "")
        except KeyError:
            self._stemmer = None

    def __call__(self, text: str) -> list[str]:
        found = _WORD.findall(normalized(text[:MAX_CHARS]).casefold())
        words = [word for word in found if word not in self._fillers]
        return self._stemmer.stemWords(words) if self._stemmer else words
