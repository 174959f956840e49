"""`run_python` under the real bubblewrap."""

import asyncio
import hashlib
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import psutil
import pytest
from support.model_server import call, say
from support.team import KEY, eventually

from remit import File, ToolContext
from remit.base.errors import RemitError
from remit.config.loading import load_function_tools, load_settings
from remit.config.sources import sources_for
from remit.tools.base import ToolFailedError, ToolInvocation
from remit.tools.registry import ToolRegistry
from remit.tools.sandbox.settings import SandboxSettings
from remit.tools.sandbox.source import SandboxSource
from remit.tools.stored_file import StoredBody

needs_bwrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
EXAMPLE = Path(__file__).parents[3] / "examples" / "analyst"
RULE = 'tools = { run_python = "auto" }'
FOREVER = "import time; open('started', 'w'); time.sleep(600)"
ATTEMPT = """
def attempt(action):
    try:
        return action()
    except Exception as error:
        return type(error).__name__
"""


@pytest.fixture
def sandbox(tmp_path):
    def make(project=tmp_path, **settings):
        [tool] = SandboxSource(SandboxSettings(**settings), project).tools

        async def run(code, *given, **more):
            context = ToolContext(files={file.name: file for file in given})
            return await tool.run(tool.validate({"code": code, **more}), ToolInvocation(context, None))

        return run

    return make


def python(code):
    return call(("run_python", {"code": code}))


def running_code(parent=None):
    """The processes below this one that have begun `FOREVER`."""
    found = psutil.Process(parent).children(recursive=True)
    return [each for each in found if os.path.exists(f"/proc/{each.pid}/cwd/started")]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@needs_bwrap
async def test_code_reads_the_files_and_what_it_writes_comes_back(sandbox, tmp_path):
    (tmp_path / "private").write_text("of the worker")
    given = [File("same.txt", "é"), File("in/changed.txt", "old"), File("../up.txt", "up")]
    code = f"""
import asyncio, os
print(open("same.txt").read(), open("file-3-.._up.txt").read(), asyncio.run(asyncio.to_thread(int, "7")))
open("in/changed.txt", "w").write("new")
open("in/made.csv", "w").write("a,b")
open("/tmp/scratch", "w").write("not kept")
os.symlink({str(tmp_path / "private")!r}, "link"), os.symlink({str(tmp_path)!r}, "folder"), os.mkfifo("pipe")
6 * 7"""
    output = await sandbox()(code, *given)
    assert output.files == (File("in/changed.txt", "new"), File("in/made.csv", "a,b"))
    assert output.text.endswith("é up 7\n42") and not output.untrusted
    assert "Only regular files are kept, so not" in output.text and "under the name file-3-.._up.txt" in output.text
    assert (await sandbox()("import os; os.listdir()", *given, files=["same.txt"])).text == "['same.txt']"
    with pytest.raises(ToolFailedError, match="did you mean 'same.txt'"):
        await sandbox()("1", *given, files=["sam.txt"])


@needs_bwrap
async def test_an_error_shows_the_output_and_the_lines_of_the_code(sandbox):
    with pytest.raises(ToolFailedError) as failure:
        await sandbox()("import json\nprint('x' * 50_000, 'before')\njson.loads('{')")
    text = str(failure.value)
    assert "before\nTraceback" in text and "line 3, in <module>\n    json.loads('{')" in text
    assert "JSONDecodeError" in text and text.count("File ") == 1 and len(text) < 5000
    with pytest.raises(ToolFailedError, match=r"(?s)line 1.*SyntaxError"):
        await sandbox()("def (")


@needs_bwrap
@pytest.mark.parametrize(
    ("settings", "code", "problem"),
    [
        ({"seconds": 0.2}, FOREVER, "limit of 0.2 seconds"),
        ({"memory_mb": 100}, "bytearray(200 << 20)", "limit of 100 MB of memory"),
        ({"disk_mb": 1}, "open('/tmp/big', 'wb').write(bytes(2 << 20))", "limit of 1 MB"),
        ({"disk_mb": 1}, "open('holes', 'wb').truncate(1 << 30)", "limit of 1 MB"),
        ({"output_kb": 10}, "while True: print('x' * 999)", "limit of 10 kB"),
        ({}, "for n in range(11_000): open(str(n), 'w')", "limit of 10000 files"),
        ({}, "for n in range(101): open(str(n), 'w')", "limit of 100;"),
        ({}, "import os; os.fork()", "PermissionError"),
        ({}, "import os; os.memfd_create('uncounted')", "PermissionError"),
        ({}, "import mmap; mmap.mmap(-1, 4096)", "PermissionError"),
        ({}, "open('/elsewhere', 'w')", "Read-only file system"),
        (
            {},
            "import _thread, time\n_thread.stack_size(1 << 16)\n"
            "for _ in range(300): _thread.start_new_thread(time.sleep, (9,))",
            "can't start new thread",
        ),
    ],
)
async def test_limits_hold(sandbox, settings, code, problem):
    with pytest.raises(ToolFailedError, match=problem):
        await sandbox(**settings)(code)


@needs_bwrap
async def test_runs_wait_for_a_place_and_a_cancel_ends_one(sandbox):
    run = sandbox(concurrency=1)
    first = asyncio.create_task(run(FOREVER))
    [process] = await eventually(running_code)
    second = asyncio.create_task(run("'second'"))
    assert not (await asyncio.wait([second], timeout=0.5))[0]
    first.cancel()
    assert (await second).text == "'second'"
    await eventually(lambda: is_gone(process))


@needs_bwrap
async def test_a_project_stays_hidden_around_and_inside_its_interpreter(sandbox, tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    [packages] = tmp_path.glob("lib/*/site-packages")
    (packages / "installed.py").write_text("VALUE = 'installed'")
    (packages / "editable.pth").write_text(str(tmp_path))
    (packages / "home").mkdir()
    monkeypatch.setenv("REMIT_HOME", str(packages / "home"))
    for secret in (secrets := [tmp_path / ".env", packages / "home" / "deployment.key"]):
        secret.write_text(KEY)
    code = f"{ATTEMPT}import installed\ninstalled.VALUE, [attempt(lambda: open(p)) for p in {[*map(str, secrets)]}]"
    assert (await sandbox(python="bin/python")(code)).text == str(("installed", ["FileNotFoundError"] * 2))


@needs_bwrap
async def test_a_mission_s_code_reaches_no_key_file_or_server_and_dies_with_its_worker(team):
    tools = """
    @tool(effect="read")
    def hold(context: ToolContext):
        record(str(context.files["theirs.txt"].path))
        block_until("end")

    @tool(effect="read", untrusted=True)
    def fetch():
        return File("page.txt", "an outsider's words")
    """
    team.configure({"other": 'tools = { hold = "auto" }', "coder": RULE.replace("}", ', fetch = "auto" }')}, tools)
    await team.here(worker=False)
    worker = await team.worker()
    team.scripts["other"] = [call(("hold", {})), say("Done.")]
    await team.submit("other", id="other", inputs={"file": {"name": "theirs.txt", "text": "of another mission"}})
    [[theirs]] = await eventually(lambda: team.ledger)
    key = team.folder / "home" / "deployment.key"
    assert KEY in key.read_text() and Path(theirs).read_text() == "of another mission"

    with socket.create_server(("127.0.0.1", 0)) as server:
        paths = [str(key), theirs, "theirs.txt", str(team.config), f"/proc/{worker.process.pid}/environ"]
        code = f"""{ATTEMPT}
import json, os, socket
reads = [attempt(lambda: open(path).read()) for path in {paths}]
reached = attempt(lambda: bool(socket.create_connection({server.getsockname()}, 2)))
print(json.dumps([reads, reached, dict(os.environ), os.getuid(), open("page.txt").read()]))"""
        team.scripts["coder"] = [call(("fetch", {})), python(code), python(FOREVER)]
        await team.submit("coder", objective="Try {}:{}.".format(*server.getsockname()))
        [process] = await eventually(lambda: running_code(worker.process.pid))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    result = team.results("coder")[1]
    reads, reached, environment, user, own = json.loads(result[result.index("[[") : result.rindex('"]') + 2])
    assert (reads, reached, own) == (["FileNotFoundError"] * 5, "PermissionError", "an outsider's words")
    assert user != 0 and KEY not in result and not any(name.startswith(("REMIT", "NATS")) for name in environment)
    assert [event["untrusted"] for event in await team.events("call_finished")] == [True, True]
    await worker.kill()
    await eventually(lambda: is_gone(process))


@needs_bwrap
async def test_the_analyst_example_computes_and_plots(team):
    shutil.copytree(EXAMPLE, team.folder, dirs_exist_ok=True)
    await team.here()
    await team.submit("analyst", inputs={"file": {"name": "sales.csv", "text": (EXAMPLE / "sales.csv").read_text()}})
    mission = await team.completed()
    assert [(each["name"], each["media_type"]) for each in mission["result"]["artifacts"]] == [
        ("revenue.png", "image/png")
    ]
    answer = tomllib.loads(team.config.read_text())["models"]["rehearsal"]["replies"][-1]["text"]
    result = json.dumps(await team.events("call_finished"))
    assert "West     5130" in result and "North    4200" in result and "5,130" in answer and "4,200" in answer


@needs_bwrap
async def test_figures_that_are_shown_or_left_open_come_back(sandbox):
    output = await sandbox()("import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()\n_ = plt.bar([1], [2])")
    assert [file.content[:4] for file in output.files] == [b"\x89PNG"] * 2
    assert all(line.startswith("[Saved figure-") for line in output.text.splitlines())


async def test_without_a_sandbox_nothing_runs_and_check_says_so(sandbox, team, tmp_path, monkeypatch):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    (programs := tmp_path / "programs").mkdir()
    monkeypatch.setenv("PATH", str(programs))
    with pytest.raises(ToolFailedError, match="install bubblewrap"):
        await sandbox()(code)

    (programs / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1")
    (programs / "bwrap").chmod(0o755)
    with pytest.raises(ToolFailedError, match=r"No permissions to create new namespace.*right to make namespaces"):
        await sandbox()(code)
    team.configure({"coder": RULE})
    status, output, _ = await team.remit("check", "--json")
    [found] = [each for each in json.loads(output)["checks"] if each["name"] == "sandbox"]
    assert status == 1 and not found["ok"] and "No permissions" in found["detail"]

    with pytest.raises(ToolFailedError, match="does not run as Python"):
        await sandbox(python="missing")(code)
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(ToolFailedError, match="it needs Linux"):
        await sandbox()(code)
    assert not (tmp_path / "ran").exists()


def test_only_a_rule_switches_it_on_and_a_tool_file_keeps_the_name(team):
    def sources(rule, tools=""):
        settings = load_settings(team.configure({"coder": rule}, tools))
        return [source.name for source in sources_for(settings, None, load_function_tools(settings))]

    assert sources(RULE, "@tool\ndef run_python(code: str): ...") == []
    assert sources('default_policy = "auto"') == []
    assert sources_for(load_settings(team.configure({"coder": RULE})), None, ())[0].name == "remit.sandbox"


async def test_a_server_with_the_same_name_is_told_to_take_a_prefix(team):
    (team.folder / "api.json").write_text(
        json.dumps({"openapi": "3.0.3", "paths": {"/run": {"post": {"operationId": "run_python", "responses": {}}}}})
    )

    def registry(more=""):
        api = f'[apis.far]\nopenapi = "api.json"\nbase_url = "{team.model.base_url}"\n{more}'
        return ToolRegistry({}, sources_for(load_settings(team.configure({"coder": RULE}, extra=api)), None, ()))

    with pytest.raises(RemitError, match='Remit\'s sandbox, .*; give far a prefix, as in prefix = "far_"'):
        await registry().__aenter__()
    async with registry('prefix = "far_"') as both:
        assert {tool.name: tool.group for tool in both.tools.values()} == {
            "run_python": "remit.sandbox",
            "far_run_python": "far",
        }


@needs_bwrap
async def test_large_files_pass_between_turns_and_only_those_named_are_fetched(team, monkeypatch):
    fetched, fetch = [], StoredBody.fetch
    monkeypatch.setattr(StoredBody, "fetch", lambda body: fetched.append(body.size) or fetch(body))
    team.configure({"coder": RULE}, extra="[sandbox]\ndisk_mb = 8", lease=5)
    await team.here()
    write = "import random; _ = open({0!r}, 'wb').write(random.Random(1).randbytes({1}))".format
    digest = "import hashlib; hashlib.sha256(open('a.bin', 'rb').read()).hexdigest()"
    replies = [python(write("a.bin", 5 << 20)), say("One.")]
    replies += [call(("run_python", {"code": write("b.bin", 6 << 20), "files": ["note.txt"]})), say("Two.")]
    replies += [python("1"), call(("run_python", {"code": digest, "files": ["a.bin"]})), say("Three.")]
    team.scripts["coder"] = lambda _: replies.pop(0)
    for id in ("one", "two", "three"):
        fetched.clear()
        inputs = {"file": {"name": "note.txt", "text": "Hello."}} if id == "one" else {}
        await team.submit("coder", id=id, conversation="c", inputs=inputs)
        await team.completed(id)
    refused, read = team.results("coder")[-2:]
    assert "do not fit the sandbox's 8 MB" in refused
    assert hashlib.sha256(random.Random(1).randbytes(5 << 20)).hexdigest() in read
    assert fetched == [5 << 20]
