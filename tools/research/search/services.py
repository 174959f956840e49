"""What each search service is sent, and how its reply is read."""

import html
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from ....base.json import Json
from ..results import Hit, Hits, SearchQuery
from .provider_client import ProviderCall, one_line

_ASKED = 10
_KEPT = 30
_SNIPPET_CHARS = 1000
_DAYS = {"day": 1, "week": 7, "month": 31, "year": 366}
_BRAVE_LANGUAGES = {"ja": "jp", "no": "nb", "pt": "pt-br", "zh": "zh-hans"}
_JSON_IS_OFF = "it refused the request; its settings must list json under search.formats"

# To SearXNG, a word that begins with one of these marks picks an engine, a language, a time limit or a redirect.
_COMMANDS = re.compile(r"^(?:\s*![^\s!]\S*)+|(?<!\S)(?:!!\S*|:[A-Za-z]{2}(?:[-_][A-Za-z]{2})?(?!\S))")
_MARKS = re.compile(r"(?<!\S)[!:?<]+")


class SearchService(NamedTuple):
    """One search provider's protocol: its address, how to write a request, and how to read the reply."""

    base_url: str
    call: Callable[[SearchQuery, str], ProviderCall]
    """Builds the request from a query and a key."""
    read: Callable[[Any], Hits]


def without_syntax(text: str) -> str:
    return " ".join(_MARKS.sub("", _COMMANDS.sub("", text)).split())


def searxng_call(query: SearchQuery) -> ProviderCall:
    parameters = {"q": query.text, "format": "json", "categories": query.category}
    parameters |= _given(language=_language(query), time_range=_period(query))
    return ProviderCall("/search", parameters=parameters, meanings={403: _JSON_IS_OFF})


def searxng_hits(reply: Any) -> Hits:
    silent = reply.get("unresponsive_engines") or ()
    problems = (f"the engine {one_line(name, 60)} gave nothing: {one_line(why, 100)}" for name, why, *_ in silent[:50])
    return Hits(_hits(reply["results"], "content", "publishedDate"), tuple(problems))


def is_address(url: object) -> bool:
    return isinstance(url, str) and len(url) <= 2000 and url.lower().startswith(("http://", "https://"))


def _brave(query: SearchQuery, key: str) -> ProviderCall:
    language, period = _language(query), _period(query)
    parameters = {"q": " ".join(query.text.split()[:50])[:400], "count": _ASKED, "text_decorations": "false"}
    parameters |= _given(search_lang=_BRAVE_LANGUAGES.get(language, language), freshness=period and f"p{period[0]}")
    meanings: dict[int | str, str] = {"SUBSCRIPTION_TOKEN_INVALID": "it did not accept the key"}
    return ProviderCall("/res/v1/web/search", {"X-Subscription-Token": key}, parameters, meanings=meanings)


def _tavily(query: SearchQuery, key: str) -> ProviderCall:
    topic = "news" if query.category == "news" else "general"
    body = {"query": query.text[:400], "max_results": _ASKED, "topic": topic}
    body |= _given(time_range=_period(query), language=_language(query))
    return ProviderCall("/search", {"Authorization": f"Bearer {key}"}, body=body)


def _exa(query: SearchQuery, key: str) -> ProviderCall:
    body: Json = {"query": query.text, "numResults": _ASKED, "contents": {"text": {"maxCharacters": _SNIPPET_CHARS}}}
    if days := _DAYS.get(query.time_range):
        body["startPublishedDate"] = f"{datetime.now(UTC) - timedelta(days):%Y-%m-%dT%H:%M:%SZ}"
    return ProviderCall("/search", {"x-api-key": key}, body=body)


def _perplexity(query: SearchQuery, key: str) -> ProviderCall:
    body, language = {"query": query.text, "max_results": _ASKED}, _language(query)
    body |= _given(search_recency_filter=_period(query), search_language_filter=language and [language])
    return ProviderCall("/search", {"Authorization": f"Bearer {key}"}, body=body)


def _brave_hits(reply: Any) -> Hits:
    return Hits(_hits((reply.get("web") or {}).get("results", []), "description", "page_age"))


def _results(snippet: str, date: str) -> Callable[[Any], Hits]:
    return lambda reply: Hits(_hits(reply["results"], snippet, date))


def _hits(results: Any, snippet: str, date: str) -> tuple[Hit, ...]:
    return tuple(
        Hit(each["url"], _text(each.get("title"), 300), _text(each.get(snippet), _SNIPPET_CHARS), _date(each.get(date)))
        for each in results[:_KEPT]
        if isinstance(each, dict) and is_address(each.get("url"))
    )


def _text(value: object, most: int) -> str:
    return one_line(html.unescape(value[: most * 4]), most) if isinstance(value, str) else ""


def _date(value: Any) -> datetime | None:
    for parse in (datetime.fromisoformat, parsedate_to_datetime) if isinstance(value, str) else ():
        with suppress(ValueError, OverflowError):
            return (found := parse(value)).replace(tzinfo=found.tzinfo or UTC)
    return None


def _language(query: SearchQuery) -> str:
    return found[1] if (found := re.fullmatch(r"([a-z]{2})(?:[-_]\w+)?", query.language)) else ""


def _period(query: SearchQuery) -> str:
    return "" if query.time_range == "any" else query.time_range


def _given(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value}


SERVICES = {
    "brave": SearchService("https://api.search.brave.com", _brave, _brave_hits),
    "tavily": SearchService("https://api.tavily.com", _tavily, _results("content", "published_date")),
    "exa": SearchService("https://api.exa.ai", _exa, _results("text", "publishedDate")),
    "perplexity": SearchService("https://api.perplexity.ai", _perplexity, _results("snippet", "date")),
}
