"""Redacts personal data that has a fixed form.

A pattern here only proposes a candidate, in bounded time. phonenumbers and python-stdnum say whether it is real.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Literal, get_args

from ...base.errors import RemitError
from ...base.text import quoted
from ..guardrail import Check, Verdict, guardrail
from .redaction import Finding, redact

Kind = Literal["email", "phone", "card", "iban", "us_ssn"]
_Finder = tuple[Kind, re.Pattern[str], Callable[[str], bool]]

_GAP = r"[ \u00a0\u202f-]"
_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]++(?:'[\w.%+-]++)?@(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,63}")
_PHONE_GAP = r"[ \u00a0\u202f()./-]"
_INTERNATIONAL = re.compile(rf"\+ ?\(?\d(?:{_PHONE_GAP}{{0,3}}\d){{6,16}}(?!\d)")
# Few groups, and no lone digits after the second: else each cell of a table of numbers starts many candidates.
_NATIONAL = re.compile(
    rf"(?<![\w+])(?<!\d[./-])(?=(?:{_PHONE_GAP}{{0,3}}\d){{7}})"
    rf"\(?\d{{1,13}}+(?:{_PHONE_GAP}{{1,3}}\d{{1,10}}+)?(?:{_PHONE_GAP}{{1,3}}\d{{2,10}}+){{0,3}}(?<=\d\d)(?!\d)"
)
_CARD = re.compile(rf"(?<!\w)(?<!\d\.)[2-6]\d{{3}}(?:\d{{10,15}}|{_GAP}\d{{4,6}}(?:{_GAP}\d{{3,5}}){{1,3}})(?!\w)")
_IBAN = re.compile(rf"\b[A-Za-z]{{2}}\d\d(?:{_GAP}?[A-Za-z0-9]{{4}}){{2,7}}(?:{_GAP}?[A-Za-z0-9]{{1,3}})?\b")
_US_SSN = re.compile(r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])")
_LAST_GROUP = re.compile(r"\W+\w+$")
_SHORTEST = 7


@guardrail("before_model", "after_model", "before_tool", "after_tool")
def personal_data(check: Check, kinds: tuple[Kind, ...] = get_args(Kind), region: str = "") -> Verdict | None:
    return redact(check.text, partial(_find, prepare_personal_data(kinds, region)))


def prepare_personal_data(kinds: tuple[Kind, ...] = get_args(Kind), region: str = "") -> list[_Finder]:
    if not kinds:
        raise RemitError("config", f"kinds is empty; name some of {', '.join(get_args(Kind))}")
    return [finder for finder in _finders(region.strip().upper()) if finder[0] in kinds]


@cache
def _finders(region: str) -> list[_Finder]:
    import phonenumbers
    from stdnum import iban, luhn
    from stdnum.us import ssn

    if region and region not in phonenumbers.SUPPORTED_REGIONS:
        raise RemitError("config", f'region is {quoted(region)}; give a country\'s two letters, such as "US" or "GB"')

    def is_phone(candidate: str) -> bool:
        try:
            return phonenumbers.is_valid_number(phonenumbers.parse(candidate, region or None))
        except phonenumbers.NumberParseException:
            return False

    def is_card(candidate: str) -> bool:
        digits = re.sub(r"\D", "", candidate)
        return 14 <= len(digits) <= 19 and luhn.is_valid(digits)

    return [
        ("email", _EMAIL, bool),
        ("phone", _INTERNATIONAL, is_phone),
        *([("phone", _NATIONAL, is_phone)] if region else []),
        ("card", _CARD, is_card),
        ("iban", _IBAN, partial(iban.is_valid, check_country=False)),
        ("us_ssn", _US_SSN, ssn.is_valid),
    ]


def _find(finders: list[_Finder], text: str) -> Iterator[Finding]:
    for kind, pattern, is_real in finders:
        position = 0
        while match := pattern.search(text, position):
            # A candidate may have taken in a neighbour on either side, such as a year or an amount.
            start, length = match.start(), _real_length(match[0], is_real)
            position = start + (length or 1)
            if length:
                yield Finding(start, position, kind)


def _real_length(candidate: str, is_real: Callable[[str], bool]) -> int:
    while not is_real(candidate):
        last = _LAST_GROUP.search(candidate)
        if last is None or last.start() < _SHORTEST:
            return 0
        candidate = candidate[: last.start()]
    return len(candidate)
