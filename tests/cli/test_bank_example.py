"""`examples/bank`, as its README runs it."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "bank"


def test_the_readme_command_serves_the_customer_that_it_names(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "bank")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NATS_")}

    def remit(*words):
        environment = inherited | {"REMIT_HOME": str(tmp_path / "home"), "REMIT_NATS_PORT": "0"}
        command = [sys.executable, "-m", "remit.cli", *words, "--json"]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    words = shlex.split(re.search(r"^    remit (.*)", (folder / "README.md").read_text(), re.MULTILINE)[1])
    assert remit(*words, "--id", "m")["result"]["data"]["freeze_card"] is False
    prompt = remit("show", "m", "--step", "2")["prompt"]
    assert "You are talking to Ines." in prompt["system"]
    assert prompt["messages"][-1]["text"] == "792.50 EUR"


def test_the_fixture_takes_private_context(remit_agent):
    replies = [("balance", {"with_pending": False}), '{"advice": "Low.", "freeze_card": false, "risk": 0}']
    mission = remit_agent("support", "Balance?", replies, private={"customer": 8}, config=EXAMPLE / "remit.toml")
    assert (mission.state, mission.calls[0].result) == ("completed", "5.30 EUR")
