"""`.env`, and trying a tool by hand."""

import json
import os

import pytest

from remit.base.errors import RemitError
from remit.config.loading import load_settings

TOOLS = """
import os
import ledger_below
from remit import ToolContext, tool

@tool(effect="read")
def look(context: ToolContext) -> list:
    "Look."
    return [os.environ["SHOP_KEY"], os.environ["SHOP_NAME"], context.inputs, context.files["a.csv"].text]

@tool(effect="read")
def broken() -> int:
    "Fail."
    return ledger_below.total()
"""


def test_a_tool_called_by_hand_gets_keys_inputs_and_files_and_shows_its_traceback(folder):
    (folder.path / ".gitignore").write_text("build")
    folder.run("init")
    assert (folder.path / ".gitignore").read_text() == "build\n.env\n"
    (folder.path / "remit.toml").write_text('tools = ["tools.py"]')
    (folder.path / "tools.py").write_text(TOOLS)
    (folder.path / "ledger_below.py").write_text("def total():\n    return 1 / 0\n")
    (folder.path / "a.csv").write_text("x,1")
    (folder.path / ".env").write_bytes('\ufeffexport SHOP_KEY = "k#1" # Ours\r\n\r\nSHOP_NAME=file\r\n'.encode())
    done = folder.run("tools", "call", "look", "--input", "n=2", "--file", "a.csv", env={"SHOP_NAME": "real"})
    assert json.loads(done.stdout) == ["k#1", "real", {"n": 2, "a.csv": {"file": "a.csv"}}, "x,1"]
    errors = folder.run("tools", "call", "broken", status=1).stderr
    assert "return 1 / 0" in errors and "(ledger_below.py, line 2, called from tools.py, line 14)" in errors


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("KEY=secret".encode("utf-16"), "save it as UTF-8"),
        ("KEY=secret".encode("utf-16-le"), "save it as UTF-8"),
        (b'A=1\n\nKEY="secret\n', "line 3: expected NAME=VALUE"),
        (b"KEY: secret\n", "line 1: expected NAME=VALUE"),
        ("KEY=\u201csecret\u201d".encode(), "straight quotes"),
    ],
)
def test_an_env_file_that_cannot_be_read_is_refused_without_its_values(tmp_path, monkeypatch, content, problem):
    monkeypatch.setattr(os, "environ", {})
    (tmp_path / "remit.toml").touch()
    (tmp_path / ".env").write_bytes(content)
    with pytest.raises(RemitError, match=problem) as caught:
        load_settings(tmp_path / "remit.toml")
    assert "secret" not in caught.value.message and os.environ == {}
