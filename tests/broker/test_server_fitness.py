"""Which nats-servers are refused."""

import json
import os
import subprocess
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from support.nats_server import NatsServer
from support.team import KEY

from remit.base.errors import RemitError
from remit.broker.connection.address import ServerAddress
from remit.broker.connection.connect import connect
from remit.broker.connection.server_config import ServerConfig, read_config, words_of
from remit.broker.connection.server_fitness import ALLOW_UNSYNCED, require_fit, syncs
from remit.broker.deployment import open_deployment, read_manifest
from remit.broker.home import Home
from remit.broker.jetstream.streams import Streams
from remit.broker.server import binary
from remit.broker.server.binary import find_binary
from remit.broker.server.embedded import EmbeddedServer
from remit.broker.server.shared_server import CONFIG, SERVICE_CONTEXT, write_server_files
from remit.cli.develop.check import _broker as check_broker

ROOT = Path(__file__).parents[2]
REFUSED = os.environ.get("REMIT_NATS_SERVER_REFUSED", "")
needs_refused = pytest.mark.skipif(not REFUSED, reason="REMIT_NATS_SERVER_REFUSED is not set; bin/test sets it")


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    monkeypatch.delenv(ALLOW_UNSYNCED)
    monkeypatch.setenv("REMIT_KEY", KEY)
    monkeypatch.setenv("REMIT_HOME", str(tmp_path / "home"))
    return Home(tmp_path / "home")


@asynccontextmanager
async def connected(url):
    connection = await connect(ServerAddress.from_url(url), name="test", forever=False)
    try:
        yield connection
    finally:
        await connection.close()


class Started(NatsServer):
    """With these flags in place of the fixture's configuration file."""

    def __init__(self, folder, *flags):
        super().__init__(folder)
        self.flags = flags

    def command(self, config):
        return [self.binary, "-a", "127.0.0.1", "-p", str(self.port or -1), "--ports_file_dir", ".", *self.flags]


@needs_refused
async def test_2_9_is_refused_as_a_program_and_as_a_server(home, tmp_path, monkeypatch):
    advice = r"is nats-server 2\.9\.\d+, .* needs 2\.10 or newer: .*nats-server/releases"
    with NatsServer(tmp_path / "nats", REFUSED) as server, pytest.raises(RemitError, match=advice):
        async with connected(server.url):
            pass
    monkeypatch.setenv("REMIT_NATS_SERVER", REFUSED)
    with pytest.raises(RemitError, match=advice):
        async with EmbeddedServer(home):
            pass
    assert not home.path.exists()


@needs_refused
def test_2_9_is_passed_over_for_a_newer_program(tmp_path, monkeypatch):
    for folder, program in (("old", REFUSED), ("cache/remit/nats-server/debian-sid", find_binary().path)):
        (tmp_path / folder).mkdir(parents=True)
        (newer := tmp_path / folder / "nats-server").symlink_to(program)
    monkeypatch.delenv("REMIT_NATS_SERVER", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'old'}:/usr/bin:/bin")
    chosen = subprocess.check_output([ROOT / "bin/get-nats-server", "any"], text=True).strip()
    assert "v2.9." not in subprocess.check_output([chosen, "--version"], text=True)
    monkeypatch.setenv("PATH", str(tmp_path / "old"))
    monkeypatch.setattr("sys.executable", str(tmp_path / "old/python"))
    monkeypatch.setattr(binary, "SYSTEM_FOLDER", str(newer.parent))
    assert find_binary().path == str(newer)


@pytest.mark.every_server
async def test_a_bare_server_is_refused_until_the_operator_accepts_it(home, tmp_path, monkeypatch):
    with Started(tmp_path / "nats", "-js", "-sd", "store") as server:
        monkeypatch.setenv("NATS_URL", server.url)
        async with connected(server.url) as connection:
            for attempt in (check_broker, lambda: open_deployment(connection, home)):
                with pytest.raises(RemitError, match=f"does not sync each write.*-c FILE.*{ALLOW_UNSYNCED}=1"):
                    await attempt()
            assert await read_manifest(Streams(connection)) is None
            assert "several of its nodes" in (await require_fit(connection, 3))[0]
            monkeypatch.setenv(ALLOW_UNSYNCED, "maybe")
            with pytest.raises(RemitError, match="must be 1 or 0"):
                await check_broker()
            monkeypatch.setenv(ALLOW_UNSYNCED, " True ")
            await open_deployment(connection, home)
            assert f"{ALLOW_UNSYNCED} is set" in await check_broker()
        monkeypatch.setenv(ALLOW_UNSYNCED, "0")
        async with connected(server.url) as connection:
            with pytest.raises(RemitError, match="does not sync each write"):
                await open_deployment(connection, home)


@pytest.mark.parametrize("flags", [["-c", "a.conf"], ["--config=a.conf"], ["-config", "a.conf"]])
async def test_a_configuration_is_found_and_check_says_when_it_cannot_tell(tmp_path, monkeypatch, flags):
    (config := tmp_path / "a.conf").write_text("jetstream { store_dir: store, sync_interval: always }")
    with Started(tmp_path, *flags) as server:
        monkeypatch.setenv("NATS_URL", server.url)
        assert (await check_broker()).endswith("it syncs each write")
        os.utime(config, (time.time() + 60,) * 2)
        assert "cannot tell whether it syncs" in await check_broker()
        config.write_text("jetstream { store_dir: store }")
        with pytest.raises(RemitError, match=f"block of {config}, and restart it"):
            await check_broker()
        config.unlink()
        assert "cannot tell whether it syncs" in await check_broker()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("jetstream: enabled", False),
        ("jetstream {\n # sync_interval: always\n // sync: always\n}", False),
        ('jetstream { sync_interval: "2m" }', False),
        ('jetstream { store_dir: "sync always" }\nauthorization { user: sync, password: x }', False),
        ("jetstream { sync_interval: always, sync_interval: 10s }", False),
        ('{"jetstream": {"sync_interval": "always"}}', True),
        ("cluster { routes: [nats://a:1] }; jetstream { SYNC = 'Always' }", True),
        ("jetstream {\r\n include ./more/sync.conf\r\n}", True),
        ("jetstream { sync_interval: $SYNC }", None),
        ("jetstream: $JETSTREAM", None),
    ],
)
def test_the_ways_to_write_the_setting(tmp_path, text, expected):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/sync.conf").write_text("sync_interval always")
    (tmp_path / "a.conf").write_text(text)
    assert syncs(ServerConfig("a.conf", tuple(words_of(tmp_path / "a.conf", time.time())))) is expected


def test_there_is_no_telling_of_a_server_on_another_machine():
    assert syncs(read_config(("192.0.2.1", 50000), ("192.0.2.2", 4222))) is None


@pytest.mark.every_server
async def test_what_remit_generates_or_ships_is_accepted(home):
    async with EmbeddedServer(home, ["ann"]):
        assert (await check_broker()).endswith("it syncs each write")
    assert syncs(ServerConfig("", tuple(words_of(ROOT / "deploy/nats/common.conf", time.time()))))


@pytest.mark.every_server
async def test_users_logins_need_the_intake_buffer_lifted(tmp_path):
    folder, version = Home(tmp_path / "nats"), find_binary().version
    write_server_files(folder, ["ann"], None, version)
    login, generated = json.loads(folder.read(SERVICE_CONTEXT)), folder.read(CONFIG)
    with Started(folder.path, "-c", CONFIG) as server:
        async with connected(server.url.replace("//", f"//{login['user']}:{login['password']}@")) as connection:
            assert await require_fit(connection, 1) == ["it syncs each write"]
            if version < (2, 11):
                folder.write(CONFIG, generated.replace("jetstream {", "jetstream { key: secret"))
                with pytest.raises(RemitError, match="encrypts its store"):
                    await require_fit(connection, 1)
            for edit in (("max_buffered_msgs", "# "), ("1024GB", "128MB")) if version >= (2, 11) else ():
                folder.write(CONFIG, generated.replace(*edit))
                with pytest.raises(RemitError, match="small intake buffer.*max_buffered_msgs: 2000000000"):
                    await require_fit(connection, 1)
