"""The fixture `remit_agent`, and the examples of its guide. test_authoring.py runs it in a user's own pytest."""

import re
import socket
from pathlib import Path

import psutil
import pytest

from remit import File
from remit.base.errors import RemitError

ROOT = Path(__file__).parents[2]
GUIDE = re.findall(
    r"\[`examples/(\w+)/`\].*?```python\n(.*?)```", (ROOT / "docs/guides/testing.md").read_text(), re.DOTALL
)
TOOLS = '''
from remit import File, ToolContext, lifespan, tool

@lifespan
def notes():
    yield []

@tool(effect="read")
def note(context: ToolContext, text: str) -> File:
    """Keep a note."""
    context.shared.append(text)
    return File("notes.txt", " ".join(context.shared))
'''
AGENTS = """
tools = ["fixture_notes.py"]
[models.default]
provider = "ollama"
model = "unused"
[agents.a]
instructions = "Keep notes."
tools = { note = "auto" }
handoffs = { b = "auto", c = "auto" }
[agents.b]
tools = { note = "propose" }
[agents.c]
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "fixture_notes.py").write_text(TOOLS)
    (tmp_path / "remit.toml").write_text(AGENTS)
    return tmp_path / "remit.toml"


@pytest.mark.parametrize(("example", "code"), GUIDE, ids=[name for name, _ in GUIDE])
def test_the_guides_examples_pass(remit_agent, example, code, request, monkeypatch):
    monkeypatch.setattr(request.node, "path", ROOT / "examples" / example / "test_it.py")
    exec(code, names := {})
    (test,) = [value for name, value in names.items() if name.startswith("test_")]
    test(remit_agent)


def test_a_conversation_keeps_its_history_files_and_lifespan(remit_agent, config):
    replies = {"a": [("note", {"text": "one"}), "Noted."], "b": []}
    first = remit_agent("a", "First.", replies, files=File("in.txt", "Given."), private={"pin": "x7x"}, config=config)
    assert (first.files, first.data, first.agent) == ({"notes.txt": b"one"}, None, "a")
    before, after = first.prompts
    assert "Keep notes." in before.system and "note" in before.tools and "Given." in before
    assert "x7x" not in after and '"one"' in after and '"one"' not in before
    assert [message["role"] for message in after.messages] == ["user", "assistant", "tool"]

    with pytest.raises(ValueError, match="was not started; name it"):
        first.follow_up("Second.", {"c": ["No."]})
    with pytest.raises(RemitError, match=r"cannot read .*missing\.txt"):
        first.follow_up("Second.", ["No."], files="missing.txt")
    handoff = ("handoff", {"agent": "b", "reason": "Theirs."})
    second = first.follow_up("Second.", [handoff], delegates={"b": [("note", {"text": "two"}), "Also noted."]})
    with pytest.raises(AssertionError, match="approve, reject or answer first"):
        second.follow_up("Third.", ["No."])
    with pytest.raises(AssertionError, match="has a follow-up already"):
        first.follow_up("Third.", ["No."])
    second.approve()
    assert (second.result, second.agent, second.files) == ("Also noted.", "b", {"notes.txt": b"one two"})
    assert [prompt.agent for prompt in second.prompts] == ["a", "b", "b"] and "Noted." in second.prompts[0]
    assert (first.result, first.files, len(first.prompts)) == ("Noted.", {"notes.txt": b"one"}, 2)
    assert second.follow_up("Third.", ["Still here."]).result == "Still here."


def listening():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    found = (each for process in processes if process.status() != "zombie" for each in process.net_connections())
    return {each.laddr.port for each in found if each.status == psutil.CONN_LISTEN}


def test_only_the_port_that_is_set_is_opened_unless_it_is_taken(remit_agent, config, monkeypatch):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
    monkeypatch.delenv("REMIT_NATS_PORT")
    (config.parent / ".env").write_text(f"REMIT_NATS_PORT={port}\n")
    before = listening()
    remit_agent("a", "Go.", ["One."], config=config)
    assert listening() - before == {port}
    assert remit_agent("a", "Go.", ["Two."], config=config).result == "Two."
    monkeypatch.setenv("REMIT_NATS_PORT", "many")
    with pytest.raises(RemitError, match="must be a port number"):
        remit_agent("a", "Go.", ["Three."], config=config)
