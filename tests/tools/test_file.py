import gzip
import pickle
import sqlite3
import subprocess
from contextlib import closing

import pytest

from remit import File
from remit.tools import file as files
from remit.tools.file_copies import remove_abandoned


def test_text_is_read_right_or_the_error_names_the_encoding():
    text = "Müller;12,50 €"
    assert File("a.csv", text.encode("utf-16")).text == File("a.csv", text.encode("utf-8-sig")).text == text
    assert File("a.csv", text.encode("cp1252"), "text/csv; charset=windows-1252").text == text
    with pytest.raises(UnicodeDecodeError, match=r"'a\.csv' cannot be read as text: .*Windows-1252"):
        assert File("a.csv", text.encode("cp1252")).text


@pytest.mark.parametrize("has_proc", [True, False])
def test_a_file_from_disk_is_as_it_was_then(tmp_path, monkeypatch, has_proc):
    if not has_proc:
        monkeypatch.setattr(files, "_DESCRIPTORS", tmp_path / "none")
    (path := tmp_path / "a.csv").write_text("a,b")
    file = File.from_path(path)
    path.write_text("changed")
    assert file == File("a.csv", "a,b") == pickle.loads(pickle.dumps(file))
    with file.open() as one, file.open() as other:
        assert (one.read(1), other.read(), one.read(), file.path.read_text()) == (b"a", b"a,b", b",b", "a,b")
    link = file.path
    del file
    assert not link.parent.exists()


def test_libraries_and_programs_can_use_the_path_and_do_not_change_the_file(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as made:
        made.execute("create table orders as select 7")
    file = File.from_path(tmp_path / "shop.db")
    path = file.path
    remove_abandoned()
    with closing(sqlite3.connect(path)) as opened:
        assert opened.execute("select * from orders").fetchall() == [(7,)]
    subprocess.run(["gzip", path], check=True)
    assert gzip.decompress(path.with_suffix(".db.gz").read_bytes()) == file.content
    file.path.write_text("changed")
    assert file.content == (tmp_path / "shop.db").read_bytes()
    assert path.parent.stat().st_mode & 0o077 == 0
