import re
import signal
import socket
import subprocess
import sys
import time
import urllib.request

import pytest

from remit.cli.runtime import startup

FREE_PORT = ("--http", "127.0.0.1:0")


def test_help_loads_no_library_but_click():
    code = "import sys, remit.cli.main; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "click" in loaded
    assert not {"asyncio", "rich", "nats", "msgspec", "structlog", "aiohttp", "opentelemetry"} & set(loaded)


def test_mistakes_show_before_any_broker_starts(scripted):
    folder = scripted(clerk=["Done."])
    assert "did you mean 'clerk'?" in folder.fails("run", "clerc", "Go")
    assert "no broker is up" in folder.fails("ls")
    (below := folder.path / "data").mkdir()
    assert f"remit.toml is in {folder.path}" in type(folder)(below).fails("ls")
    assert "not HOST:PORT" in folder.fails("serve", "--http", "here", status=2)
    assert "without spaces" in folder.fails("ls", "--user", "a b", status=2)
    assert "cannot read gone.csv" in folder.fails("run", "clerk", "Go", "--file", "gone.csv", status=2)
    folder.write("tools.py", "def broken(:")
    assert "tools.py, line 1: SyntaxError" in folder.fails("up")
    folder.write("remit.toml", '[agents.clerk]\ninstruction = ""')
    assert "did you mean 'instructions'?" in folder.fails("up")
    assert not (folder.path / ".remit").exists()


def test_a_broker_without_serve_and_one_that_is_gone(folder, nats_server):
    env = {"NATS_URL": nats_server.url}
    assert "no `remit serve` answers" in folder.fails("run", "clerk", "Go", env=env)
    nats_server.stop()
    assert f"cannot reach NATS at {nats_server.url}" in folder.fails("ls", env=env)
    assert [*folder.path.iterdir()] == []


def test_up_refuses_a_second_up_and_a_wrong_key_then_stops_cleanly(scripted):
    folder = scripted(clerk=["Done."])
    up = folder.start("up", *FREE_PORT).expect("Remit is up").expect("try")
    assert urllib.request.urlopen(re.search(r"HTTP +(\S+)", up.text)[1] + "/readyz").status == 200
    assert "already up" in folder.fails("up", *FREE_PORT)
    assert "wrong deployment key" in folder.run("worker", status=1, env={"REMIT_KEY": "k" * 40}).stderr
    up.process.terminate()
    assert up.finish() == 0
    assert "Traceback" not in up.text


@pytest.mark.parametrize("signals", [1, 2])
def test_one_signal_waits_for_a_call_in_flight_and_a_second_does_not(scripted, signals):
    folder = scripted(clerk=[[("hold", {})], "Done."])
    up = folder.start("up", *FREE_PORT).expect("Remit is up")
    run = folder.start("run", "clerk", "Go", "--id", "m").expect("calls hold")
    run.process.terminate()
    assert run.expect("remit follow m").finish() == 130
    while not (folder.path / "holding").exists():
        time.sleep(0.02)

    up.process.terminate()
    up.expect("stopping")
    if signals == 2:
        up.process.send_signal(signal.SIGINT)
        assert up.finish() == -signal.SIGINT
    else:
        folder.write("release", "")
        assert up.finish() == 0
        (finished,) = folder.json("audit", "--type", "call_finished")["events"]
        assert finished["content"]["text"] == "released"


def test_a_taken_default_port_gives_way_to_a_free_one(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(startup, "HTTP_PORT", port := taken.getsockname()[1])
        assert startup.default_endpoint() == ("127.0.0.1", 0)
    assert startup.default_endpoint() == ("127.0.0.1", port)
