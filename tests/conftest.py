import gc
import os
from pathlib import Path

import certifi
import pytest
from support import declared
from support.forked import ForkServer
from support.nats_server import NatsServer
from support.team import Team

declared.watch_dispatcher()


def pytest_collection_finish():
    """All that is loaded by now stays, so the garbage collector need not look through it again and again."""
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture(scope="session")
def _one_authority(tmp_path_factory):
    """No test reaches a public server, and importing aiohttp reads the certificate of every trusted authority."""
    first, end, _ = Path(certifi.where()).read_text("utf-8").partition("-----END CERTIFICATE-----\n")
    (file := tmp_path_factory.mktemp("trust") / "authority.pem").write_text(first + end, "utf-8")
    return file


@pytest.fixture(autouse=True)
def _replies_are_as_declared():
    """Fails a test in which a reply has a key, type or error code that its verb does not declare."""
    yield
    found, declared.mismatches[:] = list(dict.fromkeys(declared.mismatches)), []
    assert not found, "update the declaration in api/:\n" + "\n".join(found[:20])


@pytest.fixture(autouse=True)
def _isolated_environment(monkeypatch, tmp_path_factory, _one_authority):
    """Keeps every test away from the brokers, keys and collectors of whoever runs it."""
    for name in list(os.environ):
        if name.startswith(("NATS_", "OTEL_")) or name in ("REMIT_HOME", "REMIT_KEY", "REMIT_USER", "REMIT_LOG_LEVEL"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    monkeypatch.setenv("REMIT_NATS_PORT", "0")
    monkeypatch.setenv("SSL_CERT_FILE", str(_one_authority))


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("every_server"):
        newest = os.environ.get("REMIT_NATS_SERVER_NEWEST")
        missing = pytest.mark.skipif(not newest, reason="REMIT_NATS_SERVER_NEWEST is not set; bin/test sets it")
        servers = [pytest.param(None, id="default"), pytest.param(newest, id="newest", marks=missing)]
        metafunc.parametrize("_chosen_server", servers, indirect=True)


@pytest.fixture(autouse=True)
def _chosen_server(request, monkeypatch):
    """The variable reaches `nats_server`, the embedded broker and every process that the test starts."""
    if binary := getattr(request, "param", None):
        monkeypatch.setenv("REMIT_NATS_SERVER", binary)


@pytest.fixture
def nats_server(tmp_path_factory, _chosen_server):
    with NatsServer(tmp_path_factory.mktemp("nats")) as server:
        yield server


@pytest.fixture(scope="session")
def _forks(_one_authority):
    with ForkServer(os.environ | {"SSL_CERT_FILE": str(_one_authority)}) as forks:
        yield forks


@pytest.fixture
async def team(nats_server, tmp_path, _forks):
    async with Team(nats_server, tmp_path, forks=_forks) as team:
        yield team


@pytest.fixture
def quick_erasure(monkeypatch):
    """An erasure waits for the caches of other processes. A test with one runtime has none to wait for."""
    monkeypatch.setattr("remit.actors.admin.erasure.CACHE_SECONDS", 0)
