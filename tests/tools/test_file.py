import pickle

import pytest

from remit import File


def test_text_is_read_right_or_the_error_names_the_encoding():
    text = "Müller;12,50 €"
    assert File("a.csv", text.encode("utf-16")).text == File("a.csv", text.encode("utf-8-sig")).text == text
    assert File("a.csv", text.encode("cp1252"), "text/csv; charset=windows-1252").text == text
    with pytest.raises(UnicodeDecodeError, match=r"'a\.csv' cannot be read as text: .*Windows-1252"):
        assert File("a.csv", text.encode("cp1252")).text


def test_a_file_from_disk_is_as_it_was_then(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b")
    file = File.from_path(path)
    path.write_text("changed")
    assert file == File("a.csv", "a,b") == pickle.loads(pickle.dumps(file))
    with file.open() as one, file.open() as other:
        assert (one.read(1), other.read(), one.read(), file.path.read_text()) == (b"a", b"a,b", b",b", "a,b")
    link = file.path
    del file
    assert not link.parent.exists()
