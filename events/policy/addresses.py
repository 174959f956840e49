"""Finds the URLs in a call's arguments and in a text, in one spelling, so that the two can be compared."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from msgspec import MsgspecError, json

from ...base.text import normalized

_ENDING = re.compile(
    r"(?!(?:py|js|ts|md|sh|rs|go|rb|cs|gz|xz|db|tf|pl|cc|hh|kt|so|in)$)[a-z]{2}|xn--[a-z0-9-]+"
    r"|com|org|net|edu|gov|int|info|biz|dev|app|xyz|top|site|online|cloud|link|example|test|internal|local|onion"
)
_REST = r"""(?:(?![,;(|]https?://|\[\^)[^\s<>"`\]“”«»])*+"""
_ADDRESS = re.compile(
    rf"""(?: (?<![a-z0-9+]) (?: [a-z][a-z0-9+]{{1,20}}:// | (?:https?|wss?|ftp):(?=\S) )
           | (?<![\w:/\\.]) (?: // | \\\\ ) (?=[\w\[])
           | (?<![\w./\\@-]) www\.(?=\w)
           | (?: (?<!\S) (?:[^\s@/]*+@)++ | (?<![\w./\\-]) )  # With its user, if it has one.
             (?: (?:[\w-]++\.)++ (?!js/)(?:xn--[\w-]++|[a-z]{{2,}}+)\.? | \d++(?:\.\d++){{3}} | localhost )
             (?= [/?\#\\]\S | :\d{{2}} )
         ) {_REST}
       | (?<![\w./\\@-]) (?P<host> [\w-]++ (?:\.[\w-]++)++ ) (?!@)""",
    re.IGNORECASE | re.VERBOSE,
)
_NAMES_ADDRESS = re.compile(r"ur[li]s?$|href|link|host|domain|site|endpoint|server|feed", re.IGNORECASE)
_CLOSING = re.compile(r"""[.,;:!?)}'*。\uff0c]{1,3}$""")
_WEB = re.compile(r"(?:https?://|//)?(?:www\.)?([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_SKIPPED = dict.fromkeys(map(ord, "\t\r\n")) | {ord("。"): ord(".")}
_BLANKS = "".join(map(chr, range(33)))


def looks_like_host(name: str) -> bool:
    """Tells `example.org` from `report.pdf`, by the commonest endings."""
    before, _, ending = name.lower().rpartition(".")
    return bool(before) and _ENDING.fullmatch(ending) is not None


def addresses_used(arguments: Any) -> set[str]:
    """Each address that a tool could take from these arguments."""
    found: set[str] = set()
    for name, text in _texts(arguments):
        whole = normalized(text).translate(_SKIPPED).strip(_BLANKS)
        first, words = _ADDRESS.match(whole), text.split()
        is_named = _NAMES_ADDRESS.search(name) is not None
        is_bare = len(words) == 1 and first and (is_named or (first.end() == len(whole) and looks_like_host(whole)))
        if is_bare or (first and not first["host"]):
            # A tool may send all of such a value, with its spaces and quotation marks.
            is_list = all(map(_ADDRESS.match, words))
            found.update(map(_spelled, words if is_list else [text.strip()]))
        else:
            found.update(_spelled(each[0]) for each in _ADDRESS.finditer(text) if _counts_in_prose(each["host"]))
    return found


def addresses_given(value: Any) -> set[str]:
    """Each address in a text or in JSON, with those that say no more than it does, such as its host."""
    found: set[str] = set()
    for _, text in _texts(value):
        if "." not in text and "/" not in text:
            continue
        if (data := _as_json(text)) is not None:
            found |= addresses_given(data)
            continue
        words = [each[0] for each in _ADDRESS.finditer(text)]
        if len(text) < 2000 and _ADDRESS.match(text):  # A value that is one address may hold spaces.
            words.append(text.strip())
        for word in set(words):
            address = _spelled(word)
            forms = {address, address.replace("&amp;", "&"), re.split(r"['|]|\)(?=[^/)]*$)", address)[0]}
            forms |= {part for form in forms for part in (form.partition("#")[0], re.split(r"[/?#]", form)[0])}
            forms |= {unquote(address), quote(address, safe="%/:?#[]@!$&'()*+,;=")}
            found.update(map(_spelled, forms), [address])
    return found


def _counts_in_prose(host: str | None) -> bool:
    """A search for `Booking.com` names a company. A longer name has room for data."""
    return host is None or (host.count(".") > 1 and looks_like_host(host))


def _spelled(address: str) -> str:
    """Drop what makes no difference: `http` or `https`, `www.`, the host's case, a last slash or full stop."""
    parts = _WEB.fullmatch(_CLOSING.sub("", address))
    assert parts is not None
    return (parts[1].lower() + parts[2]).removesuffix("/")


def _as_json(text: str) -> Any:
    if text.startswith(("{", "[")):
        with suppress(MsgspecError, RecursionError, UnicodeError):
            return json.decode(text)
    return None


def _texts(value: Any) -> Iterator[tuple[str, str]]:
    """Each text at any depth, keys included, with the name that it stands under."""
    pending = [("", value)]
    while pending:
        name, each = pending.pop()
        if isinstance(each, str):
            yield name, each
        elif isinstance(each, dict):
            pending += [*(("", key) for key in each), *((str(key), item) for key, item in each.items())]
        elif isinstance(each, list | tuple):
            pending += [(name, item) for item in each]
