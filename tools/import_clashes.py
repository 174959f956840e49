"""Finds an import that would give a tool file another folder's module in place of the one beside it.

A process has one module of each name, so such a file would run the wrong code without any error.
"""

import ast
import importlib.util
import sys
from collections.abc import Iterator, Set
from pathlib import Path
from typing import NamedTuple


class ImportClash(NamedTuple):
    """An import of `name`, at `line` of `file`, that would load `given` where `meant` lies beside the file."""

    file: Path
    line: int
    name: str
    meant: Path
    given: Path


def find_clash(file: Path, home: Path, homes: Set[Path]) -> ImportClash | None:
    """Find the first clash in `file`, or in the modules of `home` that it imports.

    `homes` are the folders of all tool files.
    """
    pending, seen, others = [file], {file}, homes - {home}
    while others and pending:
        for name, line in _imports(importer := pending.pop()):
            if (meant := _module_in(home, name)) is None or meant == importer:
                continue
            if (given := origin(name)) and given != meant and any(_module_in(each, name) == given for each in others):
                return ImportClash(importer, line, name, meant, given)
            if given == meant:
                own = {*meant.parent.rglob("*.py")} if meant.name == "__init__.py" else {meant}
                pending += sorted(own - seen)
                seen |= own
    return None


def origin(name: str) -> Path | None:
    """The file that `import name` would give."""
    if name in sys.modules:
        found = getattr(sys.modules[name], "__file__", None)
    else:
        found = getattr(importlib.util.find_spec(name), "origin", None)
    return Path(found).resolve() if found else None


def _module_in(home: Path, name: str) -> Path | None:
    return next((path.resolve() for path in (home / name / "__init__.py", home / f"{name}.py") if path.is_file()), None)


def _imports(file: Path) -> Iterator[tuple[str, int]]:
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return  # Importing it says what is wrong.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((each.name.partition(".")[0], node.lineno) for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0], node.lineno
