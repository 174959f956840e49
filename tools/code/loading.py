"""Imports the object that an agent's `code` or `deps` names."""

import ast
import inspect
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...base.errors import suggestion
from ...base.files import MAX_SETTINGS_BYTES
from ...base.text import quoted
from ..loading import load_source
from .adapters import AgentDescription, adapter_for, frameworks, is_framework, prepared


def source_of(reference: str) -> str:
    """Return the file or module that a reference names. Raises ValueError."""
    source, _, name = (part.strip() for part in reference.rpartition(":"))
    if not (source and name):
        raise ValueError('expected a file or module and a name in it, as in "support.py:agent"')
    return source


def prepare_frameworks(source: str, folder: Path) -> list[str]:
    """Set up the frameworks that a file, or one that it imports from beside it, names. Returns them."""
    home, first = _located(source, folder)
    # Beside an installed module lie all other packages, so only its own is searched.
    is_installed = home.name in ("site-packages", "dist-packages")
    own = home / first.relative_to(home).parts[0] if is_installed else Path(home.anchor)
    files, found = [first], set[str]()
    for file in files:
        for place, name in _imports(file, home):
            base = place.joinpath(*name.split("."))
            candidates = (base.with_suffix(".py"), base / "__init__.py")
            if local := [each for each in candidates if each.is_relative_to(own) and each.is_file()]:
                files += [each for each in local if each not in files]
            elif (package := name.partition(".")[0]) in frameworks() and not (home / f"{package}.py").exists():
                found.add(package)
    installed = sorted(each for each in found if (is_installed or not (home / each).is_dir()) and is_framework(each))
    for framework in installed:
        prepared(framework)
    return installed


def _located(source: str, folder: Path) -> tuple[Path, Path]:
    """Return the folder in which a source's imports are looked for, and its file, without importing anything."""
    if source.lower().endswith(".py"):
        return (file := folder / Path(source).expanduser()).parent, file
    path = Path(*source.split("."))
    homes = (folder, *(Path(each).absolute() for each in sys.path))
    files = ((home, end) for home in homes for end in (f"{path}.py", path / "__init__.py"))
    return next(((home, home / end) for home, end in files if (home / end).is_file()), (folder, folder / path))


def _imports(file: Path, home: Path) -> list[tuple[Path, str]]:
    """Each name that a file imports, with the folder in which to look for it. Loading it reports what is wrong."""
    found: list[tuple[Path, str]] = []
    with suppress(OSError, SyntaxError, ValueError, RecursionError, IndexError):
        for node in ast.walk(ast.parse(file.read_bytes() if file.stat().st_size <= MAX_SETTINGS_BYTES else b"")):
            if isinstance(node, ast.Import):
                found += [(home, each.name) for each in node.names]
            elif isinstance(node, ast.ImportFrom):
                place = file.parents[node.level - 1] if node.level else home
                names = [node.module, *(".".join(filter(None, (node.module, each.name))) for each in node.names)]
                found += [(place, name) for name in names if name]
    return found


def load_object(reference: str, folder: Path) -> tuple[tuple[str, str], Any]:
    """Import an object, and return its module's name and its own with it. Raises ValueError or RemitError."""
    source, name = source_of(reference), reference.rpartition(":")[2].strip()
    module, _ = load_source(source, folder.resolve())
    if name not in (found := vars(module)):
        hint = suggestion(name, [each for each in found if not each.startswith("_")])
        raise ValueError(f"{source} has nothing named {quoted(name)}; {hint}")
    assert sys.modules[module.__name__] is module
    return (module.__name__, name), found[name]


def describe_code(code: Any) -> AgentDescription:
    """Raises ValueError if the object cannot run as an agent."""
    if adapter := adapter_for(code):
        return adapter.describe(code)
    if inspect.iscoroutinefunction(code):
        with suppress(TypeError):
            inspect.signature(code).bind(None)
            return AgentDescription()
    given = "a function that is not" if inspect.isfunction(code) else f"a {type(code).__name__}"
    given = "a function with other parameters" if inspect.iscoroutinefunction(code) else given
    known = ", ".join(sorted(frameworks()))
    raise ValueError(f"expected an async function of one remit.Run, or an agent of {known}, and this is {given}")
