"""Follows a page in the current folder: writes its files, runs its commands and approves what they ask.

Each command is a fork of this process, which spares it the time of importing Remit anew.
"""

import os
import re
import shlex
import sys
from pathlib import Path

import remit.actors.worker.worker
import remit.cli.missions.run
import remit.gateway.serve  # noqa: F401
from remit.cli.main import main


def run(*words):
    print("$ remit", *words, flush=True)
    if not (child := os.fork()):
        sys.argv = ["remit", *words]
        main()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def follow(page):
    for language, body in re.findall(r"^```(\w+)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL):
        if name := re.match(r"# (\w+\.(?:py|toml))\n", body):
            Path(name[1]).write_text(body)
        elif language == "sh":
            for line in re.findall(r"^remit (.*)", body, re.MULTILINE):
                words = shlex.split(line, comments=True)
                if run(*words):
                    mission = words[words.index("--id") + 1]
                    assert f"`remit approve {mission}`" in page and f"`remit follow {mission}`" in page
                    assert run("approve", mission) == 0
                    assert run("follow", mission) == 0


if __name__ == "__main__":
    follow(Path(sys.argv[1]).read_text())
