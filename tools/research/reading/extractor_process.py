"""The text of a page or PDF. This is the program that `extractors` starts."""

import contextlib
import io
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from email.message import Message
from urllib.parse import urljoin

import trafilatura
from lxml.html import HtmlElement
from trafilatura.utils import decode_file, load_html

from ...context import valid_unicode
from ...documents.pool import serve
from .extractors import EXTRACTION_SECONDS, Extracted, RawDocument
from .paywalls import drop_what_is_paid, summary_in, teaser

_MOST_CHARS = 1_000_000
_MOST_PDF_PAGES = 200
_MOST_LINKS = 1000
_TEASER_CHARS = 1500
_PAYWALL = '//body//*[contains(@class, "paywall") or contains(@id, "paywall")]'
_BLOCKS = ("p", "div", "li", "tr", "br", "h1", "h2", "h3", "h4", "h5", "h6", "pre", "dt", "dd", "td", "th")


def extract(document: RawDocument) -> Extracted:
    header = Message()
    header["Content-Type"] = document.content_type or "text/html"
    kind = header.get_content_type()
    if kind == "application/pdf" or document.body.lstrip().startswith(b"%PDF-"):
        return _of_pdf(document.body)
    if "html" not in kind and not kind.startswith("text/") and not kind.endswith(("json", "xml")):
        return Extracted(problem=f"it is neither a page, a PDF nor text, but {kind[:80]}")
    text = _decoded(document.body, header.get_content_charset())
    return _of_html(text, document) if "html" in kind else Extracted(text[:_MOST_CHARS].strip())


def _decoded(body: bytes, charset: str | None) -> str:
    declared = re.search(rb"<meta[^>]{0,200}charset=[\"']?([\w-]+)", body[:4096], re.IGNORECASE)
    is_wide = body.startswith((b"\xff\xfe", b"\xfe\xff"))
    for name in filter(None, ("utf-16" if is_wide else "utf-8-sig", charset, declared and declared[1].decode())):
        with contextlib.suppress(UnicodeError, LookupError):
            return valid_unicode(body.decode("cp1252" if name.lower() == "iso-8859-1" else name))
    return decode_file(body)


def _of_html(html: str, document: RawDocument) -> Extracted:
    tree = load_html(html if "<html" in html[:2000].lower() else f"<html>{html}</html>")
    if tree is None:
        return Extracted(is_html=True)
    links = tuple(dict.fromkeys(_links(tree, document.url)))[:_MOST_LINKS]
    has_scripts, has_wall = bool(tree.xpath('//script[not(contains(@type, "json"))]')), bool(tree.xpath(_PAYWALL))
    # The extensive search guesses a date from any year on the page, which would mislead the ranking.
    about = trafilatura.extract_metadata(tree, document.url, extensive=False)
    for notice in tree.xpath('//noscript[contains(., "JavaScript") and string-length() < 500]'):
        notice.drop_tree()
    summary = about.description or summary_in(tree)
    is_paid = drop_what_is_paid(tree)
    if document.selector:
        text = _selected(tree, document.selector)
    else:
        text = trafilatura.extract(tree, url=document.url, include_comments=False) or ""
    published = datetime.fromisoformat(about.date).replace(tzinfo=UTC) if about.date else None
    is_teaser = is_paid or (has_wall and len(text) < _TEASER_CHARS)
    if is_paid and not document.selector:
        text = teaser(tree, text, summary) or about.title or ""
    return Extracted(text[:_MOST_CHARS], (about.title or "")[:1000], published, is_teaser, True, has_scripts, links)


def _selected(tree: HtmlElement, selector: str) -> str:
    for element in tree.xpath("//script | //style"):
        element.drop_tree()
    for element in tree.iter(*_BLOCKS):
        element.tail = f"\n{element.tail or ''}"
    chosen = dict.fromkeys(tree.cssselect(selector))
    outermost = (each for each in chosen if not any(above in chosen for above in each.iterancestors()))
    lines = (" ".join(line.split()) for each in outermost for line in each.text_content().splitlines())
    return "\n".join(filter(None, lines))


def _links(tree: HtmlElement, url: str) -> Iterator[str]:
    base = next(iter(tree.xpath("//base/@href")), "")
    for link in tree.xpath('//a[not(contains(@rel, "nofollow"))]/@href'):
        with contextlib.suppress(ValueError):
            yield urljoin(urljoin(url, base), str(link).strip())[:5000]


def _of_pdf(body: bytes) -> Extracted:
    from pypdf import PdfReader

    reader, texts, enough = PdfReader(io.BytesIO(body)), list[str](), time.monotonic() + EXTRACTION_SECONDS / 2
    for page in reader.pages[:_MOST_PDF_PAGES]:
        texts.append(page.extract_text())
        if time.monotonic() > enough:
            break
    text = valid_unicode("\n".join(texts))[:_MOST_CHARS].strip()
    if not text:
        return Extracted(problem="the PDF has no text; it may be a scan")
    if len(texts) < len(reader.pages):
        text += f"\n(Only the first {len(texts)} of {len(reader.pages)} pages were read.)"
    return Extracted(text, valid_unicode(str((reader.metadata and reader.metadata.title) or ""))[:1000])


def _answer(document: RawDocument, _body: bytes) -> Extracted:
    try:
        return extract(document)
    except Exception as error:
        return Extracted(problem=f"it is broken, encrypted or too complex ({type(error).__name__})")


if __name__ == "__main__":
    serve(_answer, RawDocument, EXTRACTION_SECONDS)
