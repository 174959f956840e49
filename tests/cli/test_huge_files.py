"""A command that is given a huge or endless file says so, within little memory."""

import json
import os
import subprocess
import sys

import pytest

from remit.actors.remote.trust import load_keys
from remit.base.errors import RemitError
from remit.config.loading import load_settings

CAPPED = """
import resource, runpy
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
runpy.run_module("remit.cli", run_name="__main__")
"""


@pytest.fixture
def huge(tmp_path):
    with (path := tmp_path / "huge.json").open("wb") as file:
        file.truncate(5 * 2**30)
    yield path
    path.unlink()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["verify", "huge.json"], "96 MiB"),
        (["verify", "--checkpoint", "/dev/zero"], "256 MiB"),
        (["check", "--config", "huge.json"], "8 MiB"),
    ],
)
def test_a_command_names_the_limit(huge, arguments, said):
    command, env = [sys.executable, "-c", CAPPED, *arguments], os.environ | {"REMIT_HOME": str(huge.parent / "home")}
    done = subprocess.run(command, cwd=huge.parent, env=env, capture_output=True, text=True, check=False)
    assert done.returncode and said in done.stdout + done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("setting", ["[agents.a]\ninput_schema = {}", "mcp_files = [{}]"])
def test_a_file_that_the_configuration_names_has_a_limit(huge, setting):
    (config := huge.parent / "remit.toml").write_text(setting.format(json.dumps(huge.name)))
    with pytest.raises(RemitError, match="limit of 8 MiB"):
        load_settings(config)


def test_an_endless_file_of_keys_is_refused(tmp_path):
    with pytest.raises(RemitError, match="limit of 8 MiB"):
        load_keys("/dev/zero", tmp_path, "keys")
