"""Finds the passages of a commit's content that Remit took from another mission, so that they can go with it.

A passage is known by its wording, and so is still found where a guardrail, a workflow or a fork has passed it on.
All here works on content as JSON bytes, in which a passage may be escaped more than once.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

GONE = b"[erased with its mission]"
_ID = rb"(?P<mission>[A-Za-z0-9_-]{1,128})"
_CLOSING = "\n[End of what that run left.]"

_RUN = re.compile(rb"The previous run of this schedule(?:, mission %b,)? ended as \w+:(?P<newline>\\+)n" % _ID)
_REPORT = re.compile(
    rb'\{(?P<q>\\+)"mission(?P=q)":(?P=q)"%b(?P=q)",(?P=q)"agent(?P=q)":(?P=q)"[^"\\]+(?P=q)",'
    rb'(?P=q)"state(?P=q)":(?P=q)"\w+(?P=q)",(?P=q)"result(?P=q)":(?P=q)"' % _ID
)
_REDACTED = re.compile(rb'"%b t[\d-]+ \d+(?P<call> \d+)?":"' % _ID)
_EARLIER_FILE = re.compile(
    rb'\{"name":"(?P<name>(?:[^"\\]|\\.)*+)","media_type":"(?:[^"\\]|\\.)*+","size":\d+,"blob":"[0-9a-f]{64}",'
    rb'"from_mission":"%b"\}' % _ID
)
_QUOTE_MARK = re.compile(rb'(?<!\\)(\\*)"')


class Passage(NamedTuple):
    """Where a quotation from another mission lies in a commit's content, in bytes."""

    mission: str
    """Empty for a schedule's previous run that is not named."""
    start: int
    end: int
    blank: bytes = GONE
    """What stands for it once it is gone."""


def of_previous_run(mission: str, state: str, text: str) -> str:
    """Word a schedule's previous result so that `passages` finds it again."""
    text = text.replace(_CLOSING, _CLOSING.lower())
    return f"The previous run of this schedule, mission {mission}, ended as {state}:\n{text}{_CLOSING}"


def passages(content: bytes) -> list[Passage]:
    """Find the quoted passages, in their order, without those that lie within another."""
    found: list[Passage] = []
    for each in sorted(_candidates(content), key=lambda each: each.start):
        if not found or each.start >= found[-1].end:
            found.append(each)
    return found


def _candidates(content: bytes) -> Iterator[Passage]:
    # Nearly all content has none, and these looks are far quicker than the patterns.
    if b"The previous run of this schedule" in content:
        at = limit = 0
        while head := _RUN.search(content, at):
            newline = head["newline"]
            limit = limit if head.end() < limit else _end_of_string(content, head.end(), len(newline) - 1)
            closing = _CLOSING[1:].encode() if head["mission"] else newline + b"nThis run was triggered with"
            found = content.find(newline + b"n" + closing, head.end(), limit)
            at = limit if found < 0 else _whole_escapes(content, found)
            if found >= 0 or not head["mission"]:
                yield Passage((head["mission"] or b"").decode(), head.end(), at)
    if b'"mission\\' in content:
        at = 0
        while head := _REPORT.search(content, at):
            at = _end_of_string(content, head.end(), len(head["q"]))
            yield Passage(head["mission"].decode(), head.end(), at)
    if b'"from_mission":' in content:
        for file in _EARLIER_FILE.finditer(content):
            yield Passage(file["mission"].decode(), *file.span("name"))
    if b'{"texts":{' in content:
        for head in _REDACTED.finditer(content):
            end = _end_of_string(content, head.end(), 0)
            yield Passage(head["mission"].decode(), head.end(), end, b"{}" if head["call"] else GONE)


def _end_of_string(content: bytes, start: int, escapes: int) -> int:
    """Find the end of a string whose quotation marks have that many backslashes.

    If a string around it ends first, that end counts.
    """
    unit = 2 * (escapes + 1)
    for mark in _QUOTE_MARK.finditer(content, start):
        if (own := len(mark[1]) % unit) != unit - 1:
            return mark.end() - 1 - own
    return start


def _whole_escapes(content: bytes, end: int) -> int:
    """`end`, moved back where it would part a backslash from what that escapes."""
    before = end
    while content[before - 1 : before] == b"\\":
        before -= 1
    return end - (end - before) % 2
