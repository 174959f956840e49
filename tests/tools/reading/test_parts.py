import re

import pytest

from remit.actors.decisions.shortening import within_one_request
from remit.events.values import Attachment, Message
from remit.tools.base import ToolFailedError
from remit.tools.reading.parts import lines_with, page_range, part_of, sheets_of, span_of_pages


@pytest.mark.parametrize("text", ["".join(f"row {n}\n" for n in range(500)), "é" * 3000])
def test_reading_on_gives_every_character_once(text):
    start, seen = 0, ""
    while start < len(text):
        part = part_of(text, start, len(text), 400, "read_file", "a")
        start = int(re.search(r"characters \d+ to (\d+)", part)[1])
        seen += part.partition("\n[This is only")[0] + "\n" * (text[start - 1] == "\n")
    assert seen == text


def test_a_search_counts_all_lines_and_goes_on_where_it_stopped():
    text = "[Page 1]\nnone\n[Page 2]\n" + "".join(f"MÜLLER (a) {n}\n" for n in range(50))
    first = lines_with(text, "müller (a)", 0, len(text), 200)
    assert first.startswith("[At 23, Page 2] MÜLLER (a) 0\n") and "Lines found: 50." in first
    shown, start = map(int, re.search(r"first (\d+); search with start=(\d+)", first).groups())
    assert lines_with(text, "müller", start, len(text), 200).splitlines()[0].endswith(f" {shown}")


def test_pages():
    text = "[Page 1]\na\n[Page 2]\nb\n[Page 3]"
    assert [text[slice(*span_of_pages(text, n, n))] for n in (1, 2, 3)] == ["[Page 1]\na", "[Page 2]\nb", "[Page 3]"]
    assert page_range(" 2 \u2013 9", 3) == (2, 3)
    for asked in ("0", "4", "1,3"):
        with pytest.raises(ToolFailedError):
            page_range(asked, 3)


def test_a_request_keeps_the_latest_attachments():
    messages = [Message("tool", "", attachments=(Attachment(f"{n}.png", "image/png", 1),)) for n in range(22)]
    kept = within_one_request(messages)
    assert kept[2:] == messages[2:] and not kept[1].attachments and '"1.png" is not attached' in kept[1].text


def test_a_search_finds_accents_however_they_were_saved():
    text = "M\u00fcller 1\nMu\u0308ller 2\nMuller 3"
    for words in ("m\u00fcller", "MU\u0308LLER"):
        assert "Lines found: 2." in lines_with(text, words, 0, len(text), 200)


def test_sheets_that_do_not_fit_are_counted():
    text = '[Sheet "a \\"b\\"", hidden]\n1\n[Sheet "c"]\n[Sheet "d"]'
    assert sheets_of(text, 25) == '\n[It has 3 sheets: "a \\"b\\"" at 0, search for "[Sheet" to find all.]'
    assert not sheets_of('[Sheet "a"]\n1', 100)
