import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from remit.base.errors import RemitError
from remit.broker.home import Home


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "deep" / "home")


def test_the_folder_comes_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Home.from_environment().path == tmp_path / ".remit"
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("REMIT_HOME", " ~/state ")
    assert Home.from_environment().path == tmp_path / "state"


def test_looking_creates_nothing(home):
    assert home.deployment_key(create=False) is None
    assert not home.path.exists()


def test_a_new_key_is_private_and_ignored_by_git(home, tmp_path):
    assert home.deployment_key(create=True) == home.deployment_key(create=False)
    assert [path.stat().st_mode & 0o077 for path in (home.path, home.path / "deployment.key")] == [0, 0]
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path) == b""


def test_all_who_race_to_make_a_file_get_the_same_text(home):
    together = threading.Barrier(8)

    def make():
        together.wait(30)
        return str(threading.get_ident())

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: home.keep("winner", make), range(8)))) == 1
    assert sorted(path.name for path in home.path.iterdir()) == [".gitignore", "winner"]


def test_the_variable_wins_and_is_never_stored(home, monkeypatch):
    monkeypatch.setenv("REMIT_KEY", f"\ufeff {'k' * 32}\r\n")
    assert home.deployment_key(create=True) == "k" * 32
    assert not home.path.exists()


def test_a_key_saved_by_an_editor_is_the_same_key(home):
    home.write("deployment.key", f"\ufeff{'k' * 32} \r\n")
    assert home.deployment_key(create=True) == "k" * 32


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "has 0 characters"), (b"short", "has 5"), ("k".encode("utf-16"), "not UTF-8")]
)
def test_an_unusable_key_is_explained_and_left_alone(home, content, cause):
    path = home.create() / "deployment.key"
    path.write_bytes(content)
    with pytest.raises(RemitError, match=f"deployment.key.* {cause}"):
        home.deployment_key(create=True)
    assert path.read_bytes() == content


def test_each_home_keeps_its_own_device_id(home, tmp_path):
    assert home.device_id() == Home(home.path).device_id() != Home(tmp_path / "other").device_id()
    home.write("device.id", "not an id")
    with pytest.raises(RemitError, match="delete it to get a new one"):
        home.device_id()


def test_a_file_in_the_folders_place_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RemitError, match="cannot use .*file.*REMIT_HOME"):
        Home(tmp_path / "file").deployment_key(create=True)
