import base64
import random

import pytest

from remit.base.errors import RemitError
from remit.gateway.verbs.paging import Document, fitted, page, size_of


def test_pages_fit_and_lose_nothing():
    chance = random.Random(1)
    for _ in range(100):
        items = [{"cursor": str(n), "text": 'é"' * chance.randrange(100)} for n in range(40)]
        room, seen, after = chance.randrange(500, 3000), [], "-1"
        while after is not None:
            reply = page("items", items[int(after) + 1 :], None, room)
            assert size_of(reply) <= room
            seen, after = seen + reply["items"], reply["next"]
        assert seen == items


def test_an_item_too_large_for_a_page_is_alone_on_it_and_marked():
    items = [{"cursor": "1", "text": "\0" * 5000}, {"cursor": "2", "text": "small"}]
    reply = fitted(page("items", items, None, 4000), 4000)
    (item,) = reply["items"]
    assert size_of(reply) <= 4000 and reply["cut"] and reply["next"] == "1"
    assert item["text"].endswith("\0[cut: 5000 characters in all]")


def test_arguments_are_whole_or_visibly_not():
    large, small = {f"key{n}": n for n in range(2000)}, {"to": ["a", "b"]}
    reply = fitted({"id": "m" * 128, "proposals": [{"arguments": large}, {"arguments": small}]}, 2000)
    assert reply["id"] == "m" * 128
    assert list(reply["proposals"][0]["arguments"]) == ["cut"]
    assert reply["proposals"][1]["arguments"] == small


def test_many_small_tasks_are_cut_too():
    reply = fitted({"tasks": [{"id": f"t1-{n}"} for n in range(5000)]}, 2000)
    assert size_of(reply) <= 2000 and reply["cut"] and reply["tasks"][0] == {"id": "t1-0"}
    with pytest.raises(RemitError, match="max_payload"):
        fitted({"id": "m" * 128}, 100)


@pytest.mark.parametrize("size", [0, 1, 299, 300, 301, 5000])
def test_chunks_fit_and_join(size):
    content = random.Random(size).randbytes(size)
    document = Document.of(content, name="é.bin")
    for room in range(500, 560):
        joined, offset = b"", 0
        while offset is not None:
            chunk = document.chunk(offset, room)
            assert size_of(chunk) <= room
            joined, offset = joined + base64.b64decode(chunk["data"]), chunk["next"]
        assert joined == content
    with pytest.raises(RemitError, match="past the end"):
        document.chunk(size + 1, 500)
