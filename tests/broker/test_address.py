import json
import os
from pathlib import Path

import pytest

from remit.base.errors import RemitError
from remit.broker import embedded_files
from remit.broker.connection.address import ServerAddress, find_server, named_server
from remit.broker.home import Home


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


def save_context(name, *, selected=False, **settings):
    path = Path(os.environ["XDG_CONFIG_HOME"], "nats", "context", f"{name}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"description": "a key that Remit ignores", **settings}), "utf-8-sig")
    if selected:
        (path.parent.parent / "context.txt").write_text(f"{name}\r\n")
    return path


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("one:4222", ServerAddress(("nats://one:4222",))),
        (" NATS://one:1/ , tls://[::1]:2,", ServerAddress(("nats://one:1", "tls://[::1]:2"))),
        ("nats://ann:p%40ss@one", ServerAddress(("nats://one",), user="ann", password="p@ss")),
        ("nats://ann:p@ss@one", ServerAddress(("nats://one",), user="ann", password="p@ss")),
        ("nats://s3cret@one", ServerAddress(("nats://one",), token="s3cret")),
    ],
)
def test_urls_are_read_as_people_type_them(url, address):
    assert ServerAddress.from_url(url) == address


def test_an_address_prints_without_its_secrets():
    address = ServerAddress.from_url("nats://ann:s3cret@one:1")
    assert str(address) == "nats://one:1" and "s3cret" not in repr(address)


@pytest.mark.parametrize("url", ["http://one", "nats://", "nats://ann:s3cret", "one:99999", "nats://[", "a\nb", ","])
def test_a_broken_url_is_refused_and_not_repeated(home, monkeypatch, url):
    monkeypatch.setenv("NATS_URL", url)
    with pytest.raises(RemitError, match="^NATS_URL (is not a URL|names no server)") as caught:
        find_server(home)
    assert "s3cret" not in caught.value.message


def test_each_source_overrides_the_one_before(home, monkeypatch):
    assert find_server(home) is None
    save_context("usual", selected=True, url="usual")
    assert find_server(home) == ServerAddress(("nats://usual",))
    save_context("named", url="named", user="ann", password="old", inbox_prefix="_ann")
    monkeypatch.setenv("NATS_CONTEXT", "named")
    assert find_server(home) == ServerAddress(("nats://named",), "ann", "old", inbox_prefix="_ann")
    monkeypatch.setenv("NATS_URL", "given")
    monkeypatch.setenv("NATS_PASSWORD", "new")
    assert find_server(home) == ServerAddress(("nats://given",), "ann", "new", inbox_prefix="_ann")


def test_a_home_with_its_own_broker_ignores_the_selected_context(home):
    save_context("usual", selected=True, url="usual")
    home.write(embedded_files.CONTEXT, '{"url": "nats://127.0.0.1:1"}')
    assert find_server(home) is None


def test_a_user_without_a_password_is_a_token(home, monkeypatch):
    monkeypatch.setenv("NATS_URL", "one")
    monkeypatch.setenv("NATS_USER", "s3cret")
    assert find_server(home) == ServerAddress(("nats://one",), token="s3cret")


def test_a_context_may_be_named_by_its_file(home, monkeypatch):
    monkeypatch.setenv("NATS_CONTEXT", str(save_context("any", url="one", creds="~/ann.creds")))
    assert find_server(home) == ServerAddress(("nats://one",), creds=str(Path.home() / "ann.creds"))


def test_an_unknown_context_names_the_nearest(home, monkeypatch):
    save_context("staging", url="one")
    monkeypatch.setenv("NATS_CONTEXT", "stagign")
    with pytest.raises(RemitError, match="did you mean 'staging'"):
        find_server(home)


def test_a_broken_context_is_named_but_does_not_block_a_url(home, monkeypatch):
    save_context("usual", selected=True).write_text("{")
    with pytest.raises(RemitError, match="cannot read the NATS context .*usual.json"):
        find_server(home)
    monkeypatch.setenv("NATS_URL", "one")
    assert find_server(home) == ServerAddress(("nats://one",))


def test_a_named_server_takes_the_variables_for_tls_and_a_login_only_if_it_has_none(home, monkeypatch):
    save_context("ann", url="tls://server", user="ann", password="own")
    for name, value in {"URL": "elsewhere", "CA": "/ca.pem", "USER": "other", "PASSWORD": "secret"}.items():
        monkeypatch.setenv(f"NATS_{name}", value)
    expected = ServerAddress(("tls://server",), "ann", "own", ca="/ca.pem")
    assert named_server("ann") == named_server("tls://ann:own@server") == expected
    assert named_server("tls://server") == ServerAddress(("tls://server",), "other", "secret", ca="/ca.pem")
