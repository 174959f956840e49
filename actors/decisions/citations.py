"""Checking an answer's addresses and quotations against what its mission retrieved. No model takes part."""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from ...base.cpu_limit import TooSlowError, within_limit
from ...base.text import normalized, quoted
from ...events.content import Citation
from ...events.sources import Source, merged
from .references import bare_addresses, label_before, label_of, marks_in, without_code

MARK = " [unverified]"
SNIPPET_MARK = " [snippet only]"

_ADDRESS = re.compile(
    r"""(?:https?://|(?<![\w./])www\.|(?<=\]\()(?=//|ftp://|[\w-]{1,63}\.[\w.-]{1,200}/))"""
    r"""(?:(?!\[\^|[,;(|]https?://)[^\s<>"“”«»`\]])+""",
    re.IGNORECASE,
)
"""Also a Markdown link without its scheme. It ends before a footnote mark, and before the next address of a list."""
_QUOTATION = re.compile(
    r'(?<!\d)"([^"“”]+)”|(?<!\d)"([^"]+)"|“([^“”]+)”|„([^„“”]+)[“”]|[“„]([^“„”"]+)"|«([^«»]+)»|»([^«»]+)«|「([^「」]+)」'
    r"|(?<!\w)['\u2018](?=[^\W\d])((?:[^'\u2018\u2019]|(?<=\w)['\u2019](?=\w)){1,2000}+)['\u2019](?!\w)"
)
"""After a digit, a straight mark that would open one means inches. Within a word, a single one is an apostrophe."""
_OPENING = re.compile(r'(?<!\w)["“„«]\w')
_MOST_LINES = 8
"""Of one quotation."""
_BLOCK_QUOTATION = re.compile(r"\s{0,3}>[\s>]*+(?![\"“„«»「])")
_FOOTNOTE = re.compile(r"\[\^?([\w-]{1,40})\]")
_OMISSION = re.compile(r"\[(?:\^[\w-]{1,40}|\d{1,3}|sic|unverified|snippet only)\]|\.\.\.|…")
"""Other words in brackets are the writer's own, and so alter a quotation."""
_WORD = re.compile(r"(?<![\w%-])-(?=\d)|\d+(?:[.,]\d+)+|[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+|[%$€£<>≤≥]")
_MOST_LOOKUPS = 10_000
"""Of one quotation in one source. They bound the time that an answer takes."""
_MOST_OF_A_NOTE = 20
_SHORTEST_QUOTATION = 3
_SHORTEST_UNTIED = 6
"""In words. Without a source beside them, fewer in quotation marks are a name or a figure of speech."""


class Review(Struct):
    """The outcome of checking an answer: its marked text, its citations, and what is wrong with them."""

    text: str
    """With a mark after all that failed."""
    citations: list[Citation] = []
    problems: list[str] = []


def review(text: str, sources: Mapping[str, Source], request: str = "") -> Review:
    """Check an answer against the sources. `request` is what the user wrote, which an answer may quote too."""
    try:
        return within_limit(lambda: _Reviewer(sources, request).review(text), times=2)
    except TooSlowError:
        problem = "the answer's addresses and quotations take too long to check, so none is verified"
        return Review(text + MARK, [Citation("", False, unverified=(problem,))], [problem])


class _Reviewer:
    def __init__(self, sources: Mapping[str, Source], request: str) -> None:
        # One page may have been retrieved under several spellings of its address.
        spelling = {_canonical(url): url for url in sources}
        self._pages = merged({}, (replace(source, url=spelling[_canonical(url)]) for url, source in sources.items()))
        self._known = {key: self._pages[url] for key, url in spelling.items()}
        self._requested = [_words(request)]
        self._words: dict[tuple[str, bool], list[str]] = {}
        self._lookups = 0
        self._notes: dict[str, list[str]] = {}
        """The addresses that each footnote mark stands for."""
        self._added: dict[str, str] = {}
        """The lines that explain marks which the answer took from a result's numbering."""
        self._quotes: dict[str, dict[str, bool]] = {}
        """By cited address, whether each quotation is in it."""
        self._from_snippets: set[str] = set()
        self._problems: list[str] = []

    def review(self, text: str) -> Review:
        lines = text.split("\n")
        prose, spans = without_code(lines), [*_spans(lines)]
        lines, prose = (["\n".join(each[span]) for span in spans] for each in (lines, prose))
        addresses = [self._addresses(line, words) for line, words in zip(lines, prose, strict=True)]
        self._read_notes(lines, addresses)
        marked = [_marked(row[0], self._check_line(*row)) for row in zip(lines, prose, addresses, strict=True)]
        added = (line + self._check_address(url) for line, url in self._added.items())
        text = "\n".join([*marked, *[""] * bool(self._added), *added])
        return Review(text, [*map(self._citation, self._quotes)], [*dict.fromkeys(self._problems)])

    def _addresses(self, line: str, prose: str) -> list[tuple[str, int]]:
        full = [*_ADDRESS.finditer(line)]
        rest = _ADDRESS.sub(lambda found: " " * len(found[0]), prose)
        bare = [each for each in bare_addresses(rest) if not self._is_a_name(each[0])]
        return [_trimmed(line, each, self._known) for each in sorted([*full, *bare], key=lambda each: each.start())]

    def _is_a_name(self, address: str) -> bool:
        """A host alone may name a site that was read, or a firm that a source or the user speaks of."""
        host = address.lower()
        if "/" in host or host in self._known:
            return False
        if not self._may_look_up(len(self._known)):
            return False
        on_it = any(f".{key.partition('/')[0]}".endswith(f".{host}") for key in self._known)
        texts = (text for key in self._known for snippets in (False, True) for text in self._words_of(key, snippets))
        return on_it or _occurs(host, [*self._requested, *texts])

    def _read_notes(self, lines: list[str], addresses: list[list[tuple[str, int]]]) -> None:
        above = None
        for line, found in zip(lines, addresses, strict=True):
            own = label_of(line)
            # A list of sources may give the title on one line, and the address on the next.
            if found and (label := own or above):
                self._notes[label] = [url for url, _ in found[:_MOST_OF_A_NOTE]]
            for url, end in found:
                if label := label_before(line, line.rfind(url, 0, end)):
                    self._notes.setdefault(label, [url])
            above = None if found else own

    def _check_line(self, line: str, prose: str, addresses: list[tuple[str, int]]) -> dict[int, str]:
        """The mark for each place that needs one."""
        marks = {end: self._check_address(url) for url, end in addresses}
        tied = [url for url, _ in addresses]
        tied += [url for label in dict.fromkeys(_FOOTNOTE.findall(line)) for url in self._notes.get(label, ())]
        # A mark within a quotation is the quoted page's own.
        for mark in marks_in(_QUOTATION.sub(lambda found: " " * len(found[0]), prose)):
            explained = [self._explain(label, mark.written(label)) for label in mark.labels]
            tied += [url for urls in explained for url in urls]
            if not all(explained):
                marks[mark.end] = MARK
        tied, is_cited = [*dict.fromkeys(tied)], bool(tied) or "[^" in line
        shortest = _SHORTEST_QUOTATION if is_cited else _SHORTEST_UNTIED
        for quote, end in _quotations(line, shortest) if self._known or is_cited else ():
            marks[end] = self._check_quotation(quote, tied, is_cited) or marks.get(end, "")
        return marks

    def _check_address(self, url: str) -> str:
        self._quotes.setdefault(url, {})
        if (source := self._known.get(_canonical(url))) is None:
            self._problems.append(f"{url} was not retrieved in this mission")
        elif source.unreadable:
            self._problems.append(f"{url} could not be read")
        else:
            return SNIPPET_MARK if source.unread else ""
        return MARK

    def _explain(self, label: str, written: str) -> list[str]:
        """The addresses of a footnote mark: those that the answer gives, or the one source with that number."""
        if label not in self._notes:
            shown = [url for url, source in self._pages.items() if label in map(str, source.numbers)]
            self._notes[label] = shown if len(shown) == 1 else []
            if len(shown) == 1:
                self._added[f"{written}: {shown[0]}"] = shown[0]
            else:
                self._quotes.setdefault("", {})[written] = False
                self._problems.append(f"{written} names no source: no line of the answer gives its address")
        return self._notes[label]

    def _check_quotation(self, quote: str, tied: list[str], is_cited: bool) -> str:
        for in_snippets in (False, True):
            for url in tied or self._pages:
                if not self._may_look_up(1):
                    break
                if _occurs(quote, self._words_of(_canonical(url), in_snippets)):
                    self._quotes.setdefault(url, {})[quote] = True
                    self._from_snippets.update([url] * in_snippets)
                    # Otherwise its address has the mark.
                    is_news = in_snippets and not (tied and self._known[_canonical(url)].unread)
                    return SNIPPET_MARK if is_news else ""
        if not is_cited and _occurs(quote, self._requested):
            return ""
        self._quotes.setdefault(tied[0] if tied else "", {})[quote] = False
        self._problems.append(f"the quotation {quoted(quote)} is not in {tied[0] if tied else 'any source'}")
        return MARK

    def _may_look_up(self, count: int) -> bool:
        self._lookups += count
        return self._lookups <= _MOST_LOOKUPS

    def _words_of(self, key: str, of_snippets: bool) -> list[str]:
        if (source := self._known.get(key)) and (key, of_snippets) not in self._words:
            title = [source.title] * (of_snippets == source.unread)
            self._words[key, of_snippets] = [
                *map(_words, [*title, *(source.snippets if of_snippets else source.texts)])
            ]
        return self._words.get((key, of_snippets), [])

    def _citation(self, url: str) -> Citation:
        quotes = self._quotes[url]
        true, false = (tuple(quote for quote, holds in quotes.items() if holds is wanted) for wanted in (True, False))
        if (source := self._known.get(_canonical(url))) is None:
            return Citation(url, False, unverified=false)
        snippet = source.unread or url in self._from_snippets
        return Citation(url, not source.unread, source.title, true, false, source.seen_by, snippet, source.unreadable)


def texts_in(data: Any) -> Iterator[str]:
    """Find the texts of a structured answer. Those of one object share a line, so a `quote` is tied to its `url`."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, list):
        for item in data:
            yield from texts_in(item)
    elif isinstance(data, dict):
        plain = {key: value for key, value in data.items() if isinstance(value, str)}
        yield " ".join(f"“{' '.join(text.split())}”" if "quot" in key.lower() else text for key, text in plain.items())
        yield from texts_in([value for key, value in data.items() if key not in plain])


def as_sources(citations: tuple[Citation, ...]) -> list[Source]:
    """Turn a child's citations into sources that its parent may cite."""
    return [
        Source(each.url, each.title, (), each.seen_by, each.quotations, True, each.unreadable)
        if each.snippet
        else Source(each.url, each.title, each.quotations, each.seen_by)
        for each in citations
        if each.retrieved or each.snippet
    ]


def _trimmed(line: str, found: re.Match[str], known: Mapping[str, Source]) -> tuple[str, int]:
    """An address, with the place for its mark. What a sentence or Markdown puts after it is not a part of it."""
    url, extra = found[0], found[0].count(")") - found[0].count("(")
    for _ in range(8):
        if _canonical(url) in known or not (url[-1] in ".,;:!?*_'" or (url[-1] == ")" and extra > 0)):
            break
        url, extra = url[:-1], extra - (url[-1] == ")")
    end = found.start() + len(url)
    return url, end + (line[found.start() - 1 : found.start()] + line[end : end + 1] in ("()", "<>", "[]"))


def _spans(lines: list[str]) -> Iterator[slice]:
    """Each line by itself, except those of a paragraph that one quotation runs over."""

    def is_open(start: int, end: int) -> bool:
        return bool(_OPENING.search(_QUOTATION.sub("", "\n".join(lines[start:end]))))

    start = 0
    while start < len(lines):
        following = takewhile(_continues, lines[start + 1 : start + _MOST_LINES]) if is_open(start, start + 1) else ()
        ends = [end for end, _ in enumerate(following, start + 2) if not is_open(start, end)]
        end = ends[0] if ends else start + 1
        yield slice(start, end)
        start = end


def _continues(line: str) -> bool:
    return bool(line.strip()) and not (label_of(line) or line.lstrip().startswith((">", "```", "~~~")))


def _quotations(line: str, shortest: int) -> Iterator[tuple[str, int]]:
    found = [(each[each.lastindex or 1], each.end()) for each in _QUOTATION.finditer(line)]
    if block := _BLOCK_QUOTATION.match(line):
        # It runs up to its source: an address, a link, or the footnote marks at its end.
        address = _ADDRESS.search(line)
        quote = line[block.end() : address.start() if address else None]
        quote = quote.rpartition("[")[0] if address and quote.endswith("](") else quote
        end = len(quote)
        for mark in reversed([*_FOOTNOTE.finditer(quote)]):
            if quote[mark.end() : end].strip(" \r.(<:—\u2013-"):
                break
            end = mark.start()
        quote = quote[:end].rstrip(" \t\r(<:—\u2013-")
        end = block.end() + len(quote)
        found = [(quote, end), *(each for each in found if each[1] > end)]
    for quote, end in ((quote.removesuffix(MARK).removesuffix(SNIPPET_MARK), end) for quote, end in found):
        if _words(quote).count(" ") - 1 >= shortest and not _ADDRESS.fullmatch(quote):
            yield quote, end


def _marked(line: str, marks: Mapping[int, str]) -> str:
    pieces, start = [], 0
    for at, mark in sorted(marks.items()):
        if not (line.startswith((mark, MARK), at) or line.endswith((mark, MARK), 0, at)):
            pieces += [line[start:at], mark]
            start = at
    return "".join([*pieces, line[start:]])


def _occurs(quote: str, texts: list[str]) -> bool:
    """Its parts between omissions must come in their order, within one text."""
    parts = [words for part in _OMISSION.split(quote) if (words := _words(part)).strip()]

    def is_in(text: str) -> bool:
        at = 0
        for part in parts:
            if (at := text.find(part, at)) < 0:
                return False
            at += len(part) - 1
        return True

    return bool(parts) and any(map(is_in, texts))


def _words(text: str) -> str:
    """Letter case, spacing and punctuation make no difference, except for a number's own, and its sign."""
    folded = normalized(text).casefold().replace("\u00ad", "")
    folded = re.sub(r"\[([^\W\d])\](?=\w)", r"\1", folded)  # As in "[T]he".
    return " {} ".format(" ".join(_WORD.findall(folded.replace("\u2212", "-"))))


def _canonical(url: str) -> str:
    host, slash, rest = re.sub(r"(?i)^(https?://)?(www\.)?", "", url.partition("#")[0]).partition("/")
    return host.lower() + unquote(slash + rest).rstrip("/")
