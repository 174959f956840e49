"""The table of commands, and what a command imports."""

import subprocess
import sys

import pytest

from remit.cli.main import SECTIONS, remit

HEAVY = {"a2a", "aiohttp.client", "httpx", "mcp", "opentelemetry", "pydantic", "pygments", "rich.traceback"}


def imported_by(*words):
    code = "import atexit, sys; atexit.register(lambda: print('\\0', *sys.modules)); import remit.cli.__main__"
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, check=True)
    return set(done.stdout.partition("\0")[2].split())


def test_the_table_has_each_commands_own_name_and_summary():
    listed = {name: summary for section in SECTIONS.values() for name, (_, summary) in section.items()}
    assert listed == {command.name: command.get_short_help_str(68) for command in remit.commands.values()}


def test_help_imports_no_command():
    modules = {f"remit.cli.{module}" for section in SECTIONS.values() for module, _ in section.values()}
    assert not {*modules, "asyncio", "rich"} & imported_by("--help")


def test_a_client_command_imports_no_service():
    loaded = imported_by("ls", "--help")
    assert "remit.cli.history.ls" in loaded
    assert not {"remit.actors", "remit.gateway", "remit.cli.missions", "cryptography", "rich.live"} & loaded


def test_ls_with_remit_up_loads_only_what_it_needs(scripted):
    folder = scripted(clerk=["Done."])
    folder.start("up", "--http", "127.0.0.1:0").expect("Remit is up")
    done = folder.run("ls", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "No missions." in loaded and "nats.aio.client" in loaded
    services = {"remit.actors", "remit.gateway", "remit.projections", "remit.tools", "remit.llm"}
    assert not {*services, *HEAVY, "cryptography", "jsonschema_rs", "psutil"} & loaded


@pytest.mark.parametrize("command", ["worker", "users"])
def test_a_command_without_http_loads_no_library_for_it(command):
    assert not HEAVY & imported_by(command, "--help")
