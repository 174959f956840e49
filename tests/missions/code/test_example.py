"""`examples/pydantic-ai`, with the fixture and as its README runs it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "pydantic-ai"


def test_the_fixture_runs_it(remit_agent):
    answer = {"message": "Done.", "refunded": 40}
    replies = [("find_order", {"number": "B-1042"}), ("refund", {"number": "B-1042", "amount": 40})]
    run = remit_agent("support", "It broke.", [*replies, ("final_result", answer)], config=EXAMPLE / "remit.toml")
    assert [(each.tool, each.outcome) for each in run.calls] == [("find_order", "ok"), ("refund", None)]
    run.approve()
    assert (run.data, len(run.calls), run.calls[-1].result) == (answer, 2, "Paid 40 EUR back for B-1042.")
    assert "B-1042 cost 40 EUR." in run.prompts[1]
    following = run.follow_up("Thanks.", [answer])
    assert following.data == answer, following
    assert "It broke." in following.prompts[0]


@pytest.mark.long
@pytest.mark.timeout(300)
def test_its_readme(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NATS_")}
    environment |= {"REMIT_HOME": str(tmp_path / "home"), "REMIT_NATS_PORT": "0"}

    def remit(line):
        command = [sys.executable, "-m", "remit.cli", *shlex.split(line)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=folder, env=environment, text=True, check=False, **streams)
        print(done.stdout)
        return done

    lines = re.findall(r"^    remit (.*)", (folder / "README.md").read_text(), re.MULTILINE)
    done = [*map(remit, lines)]
    assert [each.returncode for each in done] == [1, 0, 0, 0]
    assert "You get 40 EUR back." in done[2].stdout
    (config := folder / "remit.toml").write_text(config.read_text().replace("amount = 40", "amount = 400"))
    assert remit(lines[-1]).returncode == 3
