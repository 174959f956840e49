import sys
from pathlib import Path

import pytest

from remit.base.errors import RemitError
from remit.tools.loading import load_tools


def source(name, head="", body="return 1"):
    return f"from remit import tool\n{head}\n@tool\ndef {name}():\n    {body}\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write_and_load(files, sources=None):
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_tools(sources or list(files), Path())

    yield write_and_load
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def test_files_of_the_same_name_and_modules_load_side_by_side(load):
    files = {"tools.py": source("first"), "crm/tools.py": source("second"), "depot/stock.py": source("third")}
    tools = load(files, ["tools.py", "crm/tools.py", "depot.stock"])
    assert {name: tool.group for name, tool in tools.items()} == {"first": "tools", "second": "tools", "third": "stock"}


def test_siblings_share_one_copy_of_a_file(load):
    tools = load(
        {
            "reading.py": source("count", "from writing import add, entries", "return len(entries)"),
            "writing.py": source("add", "entries = []", "entries.append(1)"),
        }
    )
    tools["add"].function()
    assert (tools["count"].function(), tools["add"].group) == (1, "writing")


def test_a_file_does_not_replace_a_standard_module(load):
    assert list(load({"calendar.py": source("book", "import calendar; calendar.isleap")})) == ["book"]


def test_a_file_saved_on_windows_loads(load):
    assert list(load({"My Tools.PY": "\ufeff" + source("first").replace("\n", "\r\n")})) == ["first"]


@pytest.mark.parametrize(
    ("files", "sources", "start"),
    [
        ({"tools.py": "\ndef broken(:\n"}, None, "tools.py, line 2: SyntaxError: "),
        ({"tools.py": "\nimport not_installed"}, None, "tools.py, line 2: ModuleNotFoundError: No module named 'not_"),
        ({"tools.py": "raise SystemExit('a\\nb')"}, None, "tools.py, line 1: SystemExit: a b"),
        ({"tools.py": "import ledger", "ledger.py": "\n\n1 / 0"}, None, "ledger.py, line 3: ZeroDivisionError"),
        ({"tools.py": source("ask")}, None, "tools.py, line 3: ValueError: the name 'ask' is Remit's own"),
        ({"tools.py": source("f").replace("()", "(x)")}, None, "tools.py, line 3: tool 'f': argument 'x' needs a type"),
        (
            {"one.py": source("same"), "two.py": source("same")},
            None,
            "two.py, line 3: tool 'same' is also defined at one.py, line 3; rename one",
        ),
        ({"tools.py": source("f").encode("utf-16")}, None, "tools.py is not UTF-8 text; save it as UTF-8"),
        ({"tools.py": source("f").encode("utf-16-be")}, None, "tools.py is not UTF-8 text; save it as UTF-8"),
        ({"tools.py": ""}, ["tool.py"], "there is no Python file 'tool.py'"),
        ({}, ["not_installed.tools"], "no module 'not_installed.tools' is installed"),
    ],
)
def test_mistakes_are_one_line_with_file_and_line(load, files, sources, start):
    with pytest.raises(RemitError) as caught:
        load(files, sources)
    assert caught.value.message.startswith(start)
    assert "\n" not in caught.value.message


@pytest.mark.parametrize(
    ("head", "body"),
    [("import rates", "return rates.TAX"), ("", "from rates import TAX; return TAX"), ("import sums", "return 1")],
)
def test_a_file_never_gets_another_folders_module_for_the_one_beside_it(load, head, body):
    files = {"de/rates.py": "TAX = 19", "de/tools.py": source("german", "import rates"), "fr/rates.py": "TAX = 20"}
    files |= {"fr/sums.py": "import rates", "fr/tools.py": source("french", head, body)}
    with pytest.raises(RemitError, match=r"fr/\w+.py, line \d: .*de/rates.py.*fr/rates.py; rename one"):
        load(files, ["de/tools.py", "fr/tools.py"])


def test_nor_does_a_source_that_is_named_as_a_module(load):
    files = {"de/rates.py": "", "de/tools.py": source("german", "import rates"), "rates.py": ""}
    with pytest.raises(RemitError, match=r"shop/stock.py, line 2: importing 'rates'"):
        load(files | {"shop/stock.py": source("stock", "import rates")}, ["de/tools.py", "shop.stock"])
