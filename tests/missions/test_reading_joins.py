"""Reading files together with instructions functions, guardrails, handoffs, forks and erasure."""

import base64

import pytest
from support import documents
from support.chat_requests import attached, text
from support.model_server import call, say

CARD = "4111 1111 1111 1111"
TOOLS = """
def greeting(context: ToolContext) -> str:
    return "Files: " + " ".join(sorted(context.files))
"""
GREETS = 'instructions_from = "tools.py:greeting"\n'


def given(**files):
    encoded = {name.replace("_", "."): base64.b64encode(data).decode() for name, data in files.items()}
    return {"inputs": [{"file": {"name": name, "base64": data}} for name, data in encoded.items()]}


def unread(mission):
    return [each["message"] for each in mission["left_out"] if each["kind"] == "files"]


async def test_a_fork_keeps_screened_files_and_instructions(team):
    team.configure({"a": GREETS + 'guardrails = ["personal_data"]'}, TOOLS, lease=10)
    await team.here()
    picture, long = documents.image(), ("x\n" * 10_000 + f"Card {CARD}\n").encode()
    search = call(("read_file", {"name": "long.txt", "search": "card"}))
    team.scripts["a"] = lambda request: say("Done.") if "Lines found" in text(request) else search
    await team.submit("a", **given(a_png=picture, long_txt=long, bad_pdf=b"%PDF-1.4 cut"))
    assert "could not read 'bad.pdf'" in unread(await team.completed())[0]
    last = team.requests("a")[-1]
    assert "Files: a.png bad.pdf long.txt" in last["messages"][0]["content"]
    assert attached(last) == [picture] and "Card [" in text(last) and "1111" not in text(last)

    await team.request("fork", id="m", at=1, new_id="fork")
    fork = await team.completed("fork")
    assert team.requests("a")[-1]["messages"] == last["messages"]
    assert "could not read 'bad.pdf'" in unread(fork)[0]


@pytest.mark.usefixtures("quick_erasure")
async def test_an_erased_turns_files_are_no_longer_shown_or_read(team):
    team.configure({"a": GREETS}, TOOLS, lease=10)
    await team.here()
    picture, read = documents.image(), call(("read_file", {"name": "a.txt"}))
    replies = iter([say("One."), say("Two."), read, say("Fork."), read, say("Three.")])
    team.scripts["a"] = lambda _: next(replies)
    await team.submit("a", id="one", conversation="c", **given(a_png=picture, a_txt=b"Swordfish"))
    await team.completed("one")
    await team.submit("a", id="two", conversation="c")
    await team.completed("two")
    assert attached(team.requests("a")[-1]) == [picture]

    await team.request("erase", id="one")
    before = len(team.requests("a"))
    await team.request("fork", id="two", at=0, new_id="fork")
    await team.completed("fork")
    await team.submit("a", id="three", conversation="c")
    await team.completed("three")
    assert not any(attached(each) or "Swordfish" in text(each) for each in team.requests("a")[before:])
    assert "Swordfish" not in str(await team.document("step", id="two", step=1))


async def test_a_follow_ups_files_are_read_by_whoever_has_the_conversation(team):
    team.configure(
        {"a": GREETS + 'handoffs = { b = "auto" }', "b": GREETS + 'handoffs = { a = "auto" }'}, TOOLS, lease=10
    )
    await team.here()
    first, second = documents.image("One"), documents.image("Two")
    team.scripts["a"] = lambda _: call(("handoff", {"agent": "b", "reason": ""}))
    team.scripts["b"] = lambda _: say("Done.")
    await team.submit("a", id="one", conversation="c", **given(one_png=first))
    await team.completed("one")
    assert attached(team.requests("b")[-1]) == [first]
    await team.submit("a", id="two", conversation="c", **given(two_png=second, bad_csv="Müller".encode("cp1252")))
    (note,) = unread(await team.completed("two"))
    assert "b could not read 'bad.csv'" in note and "Windows-1252" in note
    assert attached(team.requests("b")[-1]) == [first, second]
