import asyncio
import json
import os
import platform
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import pytest
from structlog.testing import capture_logs

from remit.base.errors import RemitError
from remit.broker import embedded_files as files
from remit.broker.connection import server_fitness
from remit.broker.connection.address import ServerAddress, find_server
from remit.broker.connection.connect import connect
from remit.broker.home import Home
from remit.broker.server import binary, embedded
from remit.broker.server.binary import find_binary
from remit.broker.server.embedded import EmbeddedServer

OWNER = """
import asyncio, signal, uvloop
from remit.broker.connection.connect import connect
from remit.broker.server.embedded import EmbeddedServer
from remit.broker.home import Home

async def main():
    interrupted = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, interrupted.set)
    async with EmbeddedServer(Home.from_environment()) as address:
        client = await connect(address, name="owner", forever=False)
        print("up", flush=True)
        await interrupted.wait()
        await asyncio.to_thread(input)
        await client.jetstream().account_info()
        print("reconnects:", client.stats["reconnects"], flush=True)
        await client.close()

uvloop.run(main())
"""


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / 'the "home" of $é')


@pytest.fixture
def owner(home):
    """Another process that runs the broker, and leads a process group as a shell's job does."""
    with subprocess.Popen(
        [sys.executable, "-c", OWNER],
        env=os.environ | {"REMIT_HOME": str(home.path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as process:
        try:
            assert process.stdout.readline() == "up\n"
            yield process
        finally:
            process.kill()


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@asynccontextmanager
async def stream(address):
    client = await connect(address, name="test", forever=True)
    try:
        await client.jetstream().add_stream(name="NOTES", subjects=["note"])
        yield client
    finally:
        await client.close()


async def add_note(address, text=b"note"):
    async with stream(address) as client:
        return (await client.jetstream().publish("note", text)).seq


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def refusal(home):
    with pytest.raises(RemitError) as caught:
        async with EmbeddedServer(home):
            pass
    assert "\n" not in caught.value.message
    return caught.value


def server_pid(home):
    return int(home.read(files.SERVER_LOCK))


def server_is_gone(home):
    with (home.path / files.SERVER_LOCK).open() as lock:
        return files.try_lock(lock)


def port_of(address):
    return urlsplit(address.urls[0]).port


def program(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.every_server
async def test_messages_rest_encrypted_and_outlive_the_broker(home):
    async with EmbeddedServer(home) as first:
        await add_note(first, b"overdue invoices")
    assert server_is_gone(home)
    stored = [path for path in home.path.rglob("*") if path.is_file()]
    assert any(path.suffix == ".blk" and path.stat().st_size for path in stored)
    assert not any(b"overdue" in path.read_bytes() for path in stored)
    async with EmbeddedServer(home) as second, stream(second) as client:
        assert second == first
        assert (await client.jetstream().get_msg("NOTES", 1)).data == b"overdue invoices"


@pytest.mark.every_server
async def test_it_is_private_and_syncs(home):
    async with EmbeddedServer(home) as address:
        assert "Listening for client connections on 127.0.0.1:" in home.read(files.LOG)
        with pytest.raises(RemitError, match="refused the sign-in"):
            await connect(ServerAddress(address.urls), name="stranger", forever=False)
    assert "sync_interval: always" in home.read(files.CONFIG)
    for name in (files.CONFIG, files.CONTEXT, files.PASSWORD, files.STORE_KEY, files.FOLDER):
        assert (home.path / name).stat().st_mode & 0o077 == 0


async def test_the_hint_leads_a_shell_to_working_credentials(home):
    server = EmbeddedServer(home)
    async with server as address:
        script = f'{server.cli_hint()}; cat "$NATS_CONTEXT"'
        context = json.loads(subprocess.check_output(["sh", "-c", script]))
        assert await add_note(ServerAddress((context["url"],), context["user"], context["password"])) == 1
        assert address.password not in server.cli_hint()


@pytest.mark.parametrize("hint_followed", [False, True])
async def test_commands_find_it_only_while_it_runs(home, monkeypatch, hint_followed):
    if hint_followed:
        monkeypatch.setenv("NATS_CONTEXT", str(home.path / files.CONTEXT))
    async with EmbeddedServer(home) as address:
        assert find_server(home) == address
    assert find_server(home) is None


async def test_a_second_one_is_refused_and_the_first_goes_on(home, owner):
    error = await refusal(home)
    assert error.code == "already_up" and str(home.path) in error.message
    assert await add_note(find_server(home)) == 1


async def test_ctrl_c_leaves_it_up_until_its_owner_has_finished(home, owner):
    os.killpg(owner.pid, signal.SIGINT)
    assert await add_note(find_server(home)) == 1
    assert owner.communicate("\n", timeout=30)[0] == "reconnects: 0\n"
    assert owner.returncode == 0 and server_is_gone(home)


@pytest.mark.every_server
@pytest.mark.parametrize("kill", [os.kill, os.killpg])
async def test_it_ends_when_its_owner_is_killed(home, owner, kill):
    await add_note(find_server(home))
    kill(owner.pid, signal.SIGKILL)
    owner.wait()
    await until(lambda: server_is_gone(home))
    assert find_server(home) is None
    async with EmbeddedServer(home) as address:
        assert await add_note(address) == 2


async def test_a_server_that_lost_both_owner_and_guard_is_replaced(home, owner):
    before, orphan = find_server(home), server_pid(home)
    await add_note(before)
    os.kill(os.getpgid(orphan), signal.SIGKILL)
    owner.kill()
    owner.wait()
    assert not server_is_gone(home)
    async with EmbeddedServer(home) as address:
        assert server_pid(home) != orphan
        assert await add_note(address) == 2


@pytest.mark.every_server
async def test_a_server_that_dies_comes_back_for_its_clients(home):
    async with EmbeddedServer(home) as address, stream(address) as client:
        for deaths in (1, 2):
            assert (await client.jetstream().publish("note", b"")).seq == deaths
            os.kill(server_pid(home), signal.SIGKILL)
            await until(lambda count=deaths: client.stats["reconnects"] == count and client.is_connected)
        assert (await client.jetstream().publish("note", b"")).seq == 3
    assert server_is_gone(home)


async def test_restarting_goes_on_until_the_port_is_free_again(home):
    async with EmbeddedServer(home) as address, stream(address) as client:
        with capture_logs() as logs:
            os.kill(server_pid(home), signal.SIGKILL)
            os.waitid(os.P_PID, server_pid(home), os.WEXITED | os.WNOWAIT)
            with socket.create_server(("127.0.0.1", port_of(address))):
                await until(lambda: any(line["event"] == "embedded broker did not start" for line in logs))
        await until(lambda: client.stats["reconnects"] and client.is_connected)
        assert await add_note(address) == 1


async def test_a_start_that_is_cancelled_leaves_nothing_running(home, tmp_path, monkeypatch):
    slow = program(tmp_path / "slow", '[ "$1" = --version ] && exec echo nats-server: v2.10.0; exec sleep 60')
    monkeypatch.setenv("REMIT_NATS_SERVER", slow)
    starting = asyncio.create_task(EmbeddedServer(home).__aenter__())
    await until(lambda: home.read(files.SERVER_LOCK))
    starting.cancel()
    await asyncio.wait([starting])
    assert starting.cancelled() and server_is_gone(home)


@pytest.mark.every_server
async def test_a_taken_usual_port_is_avoided(home, monkeypatch, taken_port):
    monkeypatch.delenv("REMIT_NATS_PORT")
    monkeypatch.setattr(embedded, "USUAL_PORT", taken_port)
    async with EmbeddedServer(home) as address:
        assert port_of(address) != taken_port
        assert await add_note(address) == 1
    assert f"127.0.0.1:{taken_port}" in home.read(files.EARLIER_LOG)


@pytest.mark.every_server
async def test_a_taken_port_that_was_asked_for_is_an_error(home, monkeypatch, taken_port):
    monkeypatch.setenv("REMIT_NATS_PORT", f" {taken_port} ")
    assert f"cannot listen on port {taken_port}: address already in use" in (await refusal(home)).message


@pytest.mark.parametrize("port", ["nats", "-1", "65536", "9" * 5000], ids=lambda port: port[:5])
async def test_a_port_that_is_none_is_refused(home, monkeypatch, port):
    monkeypatch.setenv("REMIT_NATS_PORT", port)
    assert "must be a port number" in (await refusal(home)).message


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("x" * 43)])
async def test_the_store_is_never_opened_with_another_key(home, damage):
    async with EmbeddedServer(home) as address:
        await add_note(address)
    key = home.read(files.STORE_KEY)
    damage(home.path / files.STORE_KEY)
    assert "store.key is missing or changed" in (await refusal(home)).message
    home.write(files.STORE_KEY, f"\ufeff{key}\r\n")
    async with EmbeddedServer(home) as address:
        assert await add_note(address) == 2


async def test_an_emptied_password_does_not_open_the_broker(home):
    home.write(files.PASSWORD, "")
    assert "password must hold 32 characters" in (await refusal(home)).message


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo hello", "is not a nats-server"),
        ("echo nats-server: v2.7.4", "is nats-server 2.7.4, which cannot sync each write"),
        ('echo nats-server: v2.11.0-beta; [ "$1" = --version ] || exit 3', "ended with status 3 as it started; see "),
    ],
)
async def test_an_unusable_program_is_explained(home, tmp_path, monkeypatch, script, cause):
    monkeypatch.setenv("REMIT_NATS_SERVER", program(tmp_path / "server", script))
    assert cause in (await refusal(home)).message


@pytest.fixture
def bare_system(tmp_path, monkeypatch):
    """No nats-server anywhere. Returns the path of a real one."""
    real = find_binary().path
    monkeypatch.delenv("REMIT_NATS_SERVER", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "venv" / "python"))
    monkeypatch.setattr(binary, "SYSTEM_FOLDER", str(tmp_path / "sbin"))
    return real


def test_the_nearest_program_is_used(bare_system, tmp_path, monkeypatch):
    for folder in ("sbin", "path", "venv"):
        path = program(tmp_path / folder / "nats-server", f'exec {shlex.quote(bare_system)} "$@"')
        assert find_binary().path == path
    monkeypatch.setenv("REMIT_NATS_SERVER", str(tmp_path / "absent"))
    with pytest.raises(RemitError, match="REMIT_NATS_SERVER is .*absent"):
        find_binary()


@pytest.mark.parametrize(
    ("system", "release", "advice"),
    [
        ("linux", {"ID": "ubuntu", "ID_LIKE": "debian"}, "run `sudo apt install nats-server`"),
        ("linux", {"ID": "debian", "VERSION_ID": "13"}, "run `sudo apt install nats-server`"),
        ("linux", {"ID": "debian", "VERSION_ID": "12"}, "download it from"),
        ("darwin", {"ID": "none"}, "run `brew install nats-server`"),
        ("linux", {"ID": "fedora"}, "download it from https://github.com/nats-io/nats-server/releases"),
    ],
)
def test_a_missing_program_comes_with_advice_for_this_system(bare_system, monkeypatch, system, release, advice):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: release)
    with pytest.raises(RemitError, match=f"not installed: {advice}.*REMIT_NATS_SERVER"):
        find_binary()


@pytest.mark.every_server
@pytest.mark.parametrize(
    ("first", "settles"), [("stopped", True), ("crashed", True), ("crashed", False), ("2.9", True)]
)
async def test_a_store_without_an_index_outlives_more_than_one_start(home, monkeypatch, first, settles):
    @asynccontextmanager
    async def started():
        async with EmbeddedServer(home) as address:
            client = await connect(address, name="test", forever=False)
            try:
                yield client.jetstream()
            finally:
                await client.close()

    async def work(streams, text):
        await streams.publish("work", text)
        (message,) = await (await streams.pull_subscribe("work", "worker")).fetch(1, timeout=5)
        await message.ack_sync()
        return message.data

    with monkeypatch.context() as earlier:
        if first == "2.9":
            if not (old := os.environ.get("REMIT_NATS_SERVER_REFUSED")):
                pytest.skip("REMIT_NATS_SERVER_REFUSED is not set; bin/test sets it")
            earlier.setenv("REMIT_NATS_SERVER", old)
            earlier.setattr(binary, "OLDEST", (2, 9))
            earlier.setattr(server_fitness, "OLDEST", (2, 9))
            setting = embedded.jetstream_setting
            earlier.setattr(embedded, "jetstream_setting", lambda *given: setting(*given).replace("sync_", "#"))
        async with started() as streams:
            await streams.add_stream(name="NOTES", subjects=["note"])
            await streams.publish("note", b"kept")
            await streams.add_stream(name="WORK", subjects=["work"], retention="workqueue")
            await streams.add_stream(name="EMPTY", subjects=["late"])
            await work(streams, b"first")
            if first == "crashed":
                os.kill(int(home.read(files.SERVER_LOCK)), signal.SIGKILL)
    if first == "2.9" and find_binary().version < (2, 15):
        assert "download 2.15 or newer" in (await refusal(home)).message
        return
    with monkeypatch.context() as interrupted:
        if not settles:
            interrupted.setattr(embedded, "without_index", lambda home: [])
        async with started():
            pass
    for count, text in enumerate((b"second", b"third", b"fourth")):
        async with started() as streams:
            assert (await streams.stream_info("EMPTY")).state.messages == count
            await streams.publish("late", text)
            assert (await streams.get_msg("NOTES", 1)).data == b"kept"
            assert await work(streams, text) == text
