"""RSS, Atom, JSON Feed and RSS written as JSON, from bytes."""

import calendar
import hashlib
import io
import itertools
import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from ....broker.stores.feed_cache import CachedEntry
from ..results import UnreadablePageError
from .text import date_of, decode, one_line, web_address, without_markup, without_secrets

MOST_BYTES = 4 * 2**20
MOST_ENTRIES = 500
MOST_MARKUP = 50_000
"""Tags, attributes and references. feedparser's time goes by these, not by bytes."""
_MARKUP = re.compile(r"""[<&]|=\s*+["']""")
_ATTRIBUTES = re.compile(r"""<[^\s<>]++(?:\s++[^\s<>=]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+')){200}""")
"""Matches a tag with 200 attributes. feedparser's time grows with the square of their number."""
_ROOT = re.compile(r"<(html|(?:\w{1,20}:)?(?:rss|feed|rdf))[\s>]", re.IGNORECASE)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{},]', re.DOTALL)
_CLOSING = {"{": "}", "[": "]"}


class NotAFeedError(UnreadablePageError):
    """A document is in none of the formats of a feed."""

    def __init__(self) -> None:
        super().__init__("it is not RSS, Atom or JSON Feed")


class Feed(Struct, frozen=True):
    """A feed's title and entries, whichever format it came in."""

    title: str
    entries: tuple[CachedEntry, ...]


def parse_feed(body: bytes, url: str, content_type: str = "") -> Feed:
    """Parse a feed, or as much as there is of one that is cut off. This is slow, so keep it off the event loop."""
    text, url = decode(body[:MOST_BYTES], content_type).lstrip(), without_secrets(url)
    title, entries = _from_json(text, url) if text.startswith("{") else _from_xml(text, url)
    return Feed(one_line(title, 300), tuple(each for each in entries if each.title or each.snippet or each.published))


def _entry(base: str, links: list[str], id: str, title: str, text: str, published: datetime | None) -> CachedEntry:
    title, text = one_line(title, 300), one_line(text, 1000)
    url = next(filter(None, (*(web_address(link, base) for link in links), web_address(id))), "")
    digest = hashlib.sha256(ascii(id or title or text).encode()).hexdigest()[:12]
    return CachedEntry(url or f"{base}#{digest}", title, text, published)


def _from_xml(text: str, url: str) -> tuple[str, list[CachedEntry]]:
    import feedparser

    if not (root := _ROOT.search(text)) or root[1].lower() == "html":
        raise NotAFeedError
    excess = next(itertools.islice(_MARKUP.finditer(text, root.start()), MOST_MARKUP, None), None)
    excess = _ATTRIBUTES.search(text, root.start(), excess.start() if excess else len(text)) or excess
    # Without what precedes the root, no entity is declared. Given a stream, feedparser opens nothing itself.
    stream = io.BytesIO(text[root.start() : excess.start() if excess else None].encode(errors="replace"))
    headers = {"content-type": "application/xml; charset=utf-8", "content-location": url}
    try:
        parsed: Any = feedparser.parse(
            stream, response_headers=headers, sanitize_html=False, resolve_relative_uris=False
        )
    except Exception as error:  # Its lenient parser lets errors of many kinds through.
        raise UnreadablePageError(f"its XML is broken ({type(error).__name__})") from None
    if not (parsed.entries or (parsed.version and parsed.feed.get("title"))):
        raise NotAFeedError
    return _plain(parsed.feed.get("title_detail")), [_xml_entry(each, url) for each in parsed.entries[:MOST_ENTRIES]]


def _xml_entry(item: Any, url: str) -> CachedEntry:
    details = [item.get("summary_detail"), *item.get("content", ())]
    text = max(map(_plain, details), key=len) or without_markup(item.get("summary", ""))
    # feedparser makes a link of any id, also of one that is no address.
    links = [each.get("href", "") for each in item.get("links", ()) if each.get("rel") == "alternate"]
    links += [item.get("link", "")] * (not item.get("guidislink"))
    id = item.get("id", "")
    return _entry(url, links, id, _plain(item.get("title_detail")), text, _xml_date(dict(item)))


def _xml_date(item: dict[str, Any]) -> datetime | None:
    for name in ("published", "updated", "created"):
        if date := date_of(item.get(name, "")):
            return date
        if parts := item.get(f"{name}_parsed"):
            with suppress(ValueError, OverflowError):
                return datetime.fromtimestamp(calendar.timegm(parts), UTC)
    return None


def _plain(detail: Any) -> str:
    value = detail.get("value", "") if detail else ""
    return without_markup(value) if value and detail.get("type") != "text/plain" else value


def _from_json(text: str, url: str) -> tuple[str, list[CachedEntry]]:
    try:
        try:
            document = json.loads(text, strict=False)
        except ValueError:
            document = json.loads(_closed(text), strict=False)
    except (ValueError, RecursionError):
        raise NotAFeedError from None
    if isinstance(rss := document.get("rss"), dict) and isinstance(channel := rss.get("channel"), dict):
        document, items = channel, channel.get("item", [])
    elif "jsonfeed.org" in _field(document, "version") or _field(document, "feed_url", "home_page_url"):
        items = document.get("items", [])
    else:
        raise NotAFeedError
    items = items[:MOST_ENTRIES] if isinstance(items, list) else [items]
    return _field(document, "title"), [_json_entry(item, url) for item in items if isinstance(item, dict)]


def _json_entry(item: dict[str, Any], url: str) -> CachedEntry:
    markup = without_markup(_field(item, "content_html", "description"))
    text = max(_field(item, "summary"), _field(item, "content_text"), markup, key=len)
    links = [_field(item, name) for name in ("url", "link", "external_url")]
    published = date_of(_field(item, "date_published", "pubDate", "date_modified"))
    return _entry(url, links, _field(item, "id", "guid"), _field(item, "title"), text, published)


def _field(item: dict[str, Any], *names: str) -> str:
    return next((value for name in names if isinstance(value := item.get(name), str) and value), "")


def _closed(text: str) -> str:
    """JSON that was cut off, up to its last whole value."""
    unclosed, end, closing = "", 0, ""
    for token in _JSON_TOKEN.finditer(text):
        if token[0] in _CLOSING:
            unclosed = _CLOSING[token[0]] + unclosed
            if len(unclosed) > 100:
                raise ValueError("nested too deeply")
        elif token[0] == ",":
            end, closing = token.start(), unclosed
        elif token[0] in "]}":
            unclosed = unclosed[1:]
            end, closing = token.end(), unclosed
    return text[:end] + closing
