"""What a page says about its paid parts, and what is left of it without them."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from cssselect import SelectorError
from lxml.html import HtmlElement

from ...context import valid_unicode

_NOT_FREE = re.compile(r'"isAccessibleForFree"\s*:\s*"?(?:https?://schema.org/)?false', re.IGNORECASE)
_STRING = r'"(?:[^"\\]|\\.){1,200}"'
_PAID_PARTS = re.compile(rf'"cssSelector"\s*:\s*\[?((?:\s*{_STRING}\s*,(?=\s*{_STRING}\s*[],]))*\s*{_STRING})')
"""Not read as JSON, since a mistake elsewhere in it must not uncover the article."""
_DESCRIBED = '//script[@type="application/ld+json"]'
_LOCKED = '//meta[@property="article:content_tier"][@content="locked"]'
_AROUND = (
    "//a | //body//*[self::nav or self::aside or self::footer or self::form or self::dialog"
    ' or self::header[not(ancestor::article or ancestor::main)] or @role="navigation" or @role="dialog"'
    ' or contains(@class, "menu") or contains(@class, "cookie")][not(.//h1)]'
)
_PROSE = "//p | //article//*[self::li or self::h2 or self::h3]"
_SENTENCE = re.compile(r".{30,}[.!?](?:\W|$)|.{10,}[\u3002\u0964]|.{150}")


def summary_in(tree: HtmlElement) -> str:
    """The article's description in the page's structured data."""
    for script in tree.xpath(_DESCRIBED):
        with contextlib.suppress(ValueError, RecursionError):
            for node in _nodes(json.loads(script.text or "", strict=False)):
                is_article = "isAccessibleForFree" in node or "Article" in str(node.get("@type"))
                if is_article and isinstance(summary := node.get("description"), str):
                    return valid_unicode(summary[:2000])
    return ""


def drop_what_is_paid(tree: HtmlElement) -> bool:
    """Remove the parts that the page marks as paid, and return whether it is a paid page.

    Some sites send the whole article and hide it. Taking that would be getting around the paywall.
    """
    scripts = tree.xpath(_DESCRIBED)
    described = " ".join(each.text or "" for each in scripts)
    if not (_NOT_FREE.search(described) or tree.xpath(_LOCKED)):
        return False
    for selector in re.findall(_STRING, " ".join(_PAID_PARTS.findall(described))):
        with contextlib.suppress(SelectorError, ValueError):
            scripts += tree.cssselect(json.loads(selector, strict=False))
    for element in scripts:
        element.clear(keep_tail=True)
    return True


def teaser(tree: HtmlElement, text: str, summary: str) -> str:
    """The summary, and the free lines of the extracted text. With little else to find, extraction also takes menus."""
    around, prose = (_one_line(" ".join(x.text_content() for x in tree.xpath(path))) for path in (_AROUND, _PROSE))
    lines = ((line, line.removeprefix("- ")) for line in map(_one_line, text.splitlines()))
    free = [line for line, words in lines if words not in around and (words in prose or _SENTENCE.match(words))]
    summary = _one_line(summary)
    return "\n".join([summary] * bool(summary and summary.rstrip(".… ") not in " ".join(free)) + free)


def _nodes(data: Any) -> Iterator[dict[str, Any]]:
    for each in data if isinstance(data, list) else [data]:
        if isinstance(each, dict):
            yield each
            yield from _nodes(each.get("@graph"))


def _one_line(text: str) -> str:
    return " ".join(text.split())
