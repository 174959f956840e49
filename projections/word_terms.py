"""Splits text into the terms that a search of missions compares, whatever its case, accents or script."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

from ..events.crypto.sealing import Key

_UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese, Khmer
    "\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af"  # Japanese, Chinese
    "\uac00-\ud7af"  # Korean, which joins particles to its words
)
_PIECE = re.compile(f"[{_UNSPACED}]+|[^ {_UNSPACED}]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_IS_OPTIONAL_MARK = re.compile(
    "[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670\ufe00-\ufe0f\U000e0100-\U000e01ef]"
).match
"""Accents, the vowel signs of Hebrew and Arabic, and variation selectors. Other marks are part of a word's spelling."""


class _Replacements(dict[int, str]):
    """What each character becomes, for `str.translate`: itself, a plainer letter, a space or nothing."""

    def __missing__(self, code: int) -> str:
        category = unicodedata.category(character := chr(code))
        if category == "Cf" or (category == "Mn" and _IS_OPTIONAL_MARK(character)):
            return self.setdefault(code, "")
        return self.setdefault(code, character) if category[0] in "LMN" else " "


_REPLACEMENTS = _Replacements(
    {ord("\u00f8"): "o", ord("\u0142"): "l", ord("\u0111"): "d", ord("\u0131"): "i", ord("\u0127"): "h"}
    | {ord("\u00e6"): "ae", ord("\u0153"): "oe", ord("\u0640"): "", ord("\u200b"): " "}
    | {code: chr(code).lower() if chr(code).isalnum() else " " for code in range(128)}
)


def folded(text: str) -> str:
    """Return the text without case and accents, and with spaces for all that is no part of a word."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text).casefold().translate(_REPLACEMENTS))


def pieces_of(text: str) -> list[str]:
    """Return the text's words, folded, each once. In a script without spaces, a whole run is one piece."""
    return list(dict.fromkeys(_PIECE.findall(folded(text))))


def terms_of(pieces: Iterable[str], *, for_query: bool = False) -> set[str]:
    """Return each word, and of a run without spaces each character and each pair. A query needs only the pairs."""
    terms = set[str]()
    for piece in pieces:
        if len(piece) > 1 and _IS_UNSPACED(piece):
            terms.update((piece[n : n + 2] for n in range(len(piece) - 1)), "" if for_query else piece)
        else:
            terms.add(piece)
    return terms


def hashed(terms: Iterable[str], user_key: Key) -> list[int]:
    """Hash terms under a user's key. The result is sorted, so that it does not tell their order."""
    keyed = hashlib.blake2b(key=user_key.reveal(), person=b"remit words", digest_size=8)
    hashes = set[int]()
    for term in terms:
        (hash := keyed.copy()).update(term.encode())
        hashes.add(int.from_bytes(hash.digest(), signed=True))
    return sorted(hashes)
