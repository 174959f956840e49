"""Text, addresses and dates, as feeds really write them."""

import codecs
import html
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from urllib.parse import urljoin, urlsplit

from ...context import valid_unicode

_MEANT = {"shift_jis": "cp932", "gb2312": "gb18030", "gbk": "gb18030", "euc_kr": "cp949", "big5": "cp950"}
_MEANT |= {"iso8859-1": "cp1252", "ascii": "cp1252", "tis-620": "cp874"}
_REAL_CHARSETS = ("cp", "iso", "euc", "koi", "gb", "big5", "mac", "shift")
_DECLARED = re.compile(r"""(?:encoding|charset)\s*=\s*["']?([\w-]+)""", re.IGNORECASE | re.ASCII)
_HIDDEN = re.compile(r"<(script|style)\b.*?(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)", re.IGNORECASE | re.DOTALL)
_INLINE = re.compile(r"</?(?:a|b|i|u|em|strong|span|code|su[bp])\b[^<>]*>", re.IGNORECASE)
_TAG = re.compile(r"<[a-zA-Z/!?][^<>]*(?:>|\Z)")
_MONTHS = {
    "Jan": "gen ene janv",
    "Feb": "fev fév févr",
    "Mar": "mär mrz mars",
    "Apr": "abr avr",
    "May": "mai mag",
    "Jun": "giu juin",
    "Jul": "lug juil",
    "Aug": "ago août",
    "Sep": "set sept",
    "Oct": "out ott okt",
    "Dec": "dez dic déc",
}
_IN_ENGLISH = {name: month for month, names in _MONTHS.items() for name in names.split()}


def decode(body: bytes, content_type: str = "") -> str:
    """Decode a feed or page. What is valid UTF-8 is taken as that, since declarations are often wrong."""
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return body.decode("utf-16", "replace")
    text = body.decode("utf-8-sig", "replace")
    damaged, beyond_ascii = text.count("\ufffd"), len(text) - len(text.encode("ascii", "ignore"))
    if damaged * 10 < beyond_ascii:
        return text
    for name in _DECLARED.findall(f"{text[:200]} {content_type}"):
        with suppress(LookupError):
            codec = codecs.lookup(name).name
            if (codec := _MEANT.get(codec, codec)).startswith(_REAL_CHARSETS):
                return body.decode(codec, "replace")
    return text if damaged * 2 <= beyond_ascii else body.decode("cp1252", "replace")


def without_markup(markup: str) -> str:
    return unescape(_TAG.sub(" ", _INLINE.sub("", _HIDDEN.sub(" ", markup[:50_000]))))


def unescape(text: str) -> str:
    """Resolve only the character references that have their semicolon, so that `&copy=1` in an address stays."""
    return re.sub(r"&#?\w{1,32};", lambda found: html.unescape(found[0]), text)


def one_line(text: str, most: int) -> str:
    return valid_unicode(" ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text[: most * 20]).split())[:most])


def web_address(link: str, base: str = "") -> str:
    """The link as an absolute http or https address, or empty if it is none."""
    with suppress(ValueError):
        url = urljoin(base, link := link.strip()).replace(" ", "%20")
        parts = urlsplit(url)
        if link and parts.scheme in ("http", "https") and parts.hostname and len(url) <= 2000 and url.isprintable():
            return url
    return ""


def typed_address(typed: str) -> str:
    """Like `web_address`, but also takes `example.org/news` and `feed://example.org/rss`."""
    typed = re.sub(r"^feed:(//)?", "", typed.strip(), flags=re.IGNORECASE)
    return web_address(f"https://{typed}" if re.fullmatch(r"[\w-]+(\.[\w-]+)+(:\d+)?([/?]\S*)?", typed) else typed)


def without_secrets(url: str) -> str:
    """The address without its query and login, where a private feed has its token."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def date_of(text: str) -> datetime | None:
    text = text.strip()[:100]
    english = re.sub(r"([^\W\d]+)\.?", lambda word: _IN_ENGLISH.get(word[1].lower(), word[0]), text.split(",")[-1])
    for read, written in ((datetime.fromisoformat, text), (parsedate_to_datetime, english)):
        with suppress(ValueError, OverflowError):
            date = read(written)
            return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
    return None
