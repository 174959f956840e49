"""The README, the tutorial and the briefing example, as a new user runs them."""

import re
import subprocess
import sys
from pathlib import Path

from remit.config.loading import load_settings

ROOT = Path(__file__).parents[2]


def python(folder, *arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def follow(page, folder):
    return python(folder, Path(__file__).with_name("reader.py"), ROOT / page)


def test_the_readme(tmp_path):
    before, after = follow("README.md", tmp_path).split("$ remit approve q4")
    assert "I sent a reminder" not in before
    assert "I sent a reminder for INV-17." in after
    assert "Reminded about INV-17." in after


def test_the_tutorial(tmp_path):
    output = follow("docs/guides/tutorial.md", tmp_path)
    assert re.search(r'"paper": ?2', output)
    assert "Paper is running low." in output
    assert "the buyer has dealt with it" in output
    assert "approved" in output.split("$ remit why")[1]
    assert (tmp_path / "orders.txt").read_text() == "20 paper for me\n"

    config = tmp_path / "remit.toml"
    real = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/guides/tutorial.md").read_text(), re.DOTALL)[-1]
    config.write_text(config.read_text().partition("[models.")[0] + real)
    assert {model.provider for model in load_settings(config).models.values()} == {"ollama"}


def test_the_briefing_team_has_its_tools(tmp_path):
    output = python(tmp_path, "-m", "remit.cli", "tools", "--config", ROOT / "examples/briefing/remit.toml")
    assert all(name in output for name in ("research", "calendar_list", "todo_create"))
