"""Imports tool files and modules, and collects their tools."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from ..base.errors import RemitError, suggestion
from ..base.files import MAX_SETTINGS_BYTES
from ..base.text import quoted
from .base import Tool
from .function_tool import FunctionTool, is_tool
from .guardrail import is_guardrail
from .guards import BUILT_IN
from .import_clashes import find_clash, origin
from .lifespan import is_lifespan
from .records.decorator import is_module, module_of
from .records.tools import tools_of

_homes: set[Path] = set()
"""The folders that sources were loaded from. Like `sys.path`, it belongs to the process."""


class MissingSourceError(RemitError):
    """An entry of `tools` in remit.toml names no Python file or installed module."""

    def __init__(self, message: str) -> None:
        super().__init__("config", message)


def load_tools(sources: Sequence[str], folder: Path) -> dict[str, Tool]:
    """Import the sources, and return their tools by name. Like any import, each source runs once in a process."""
    tools: dict[str, FunctionTool] = {}
    for source in sources:
        module, group = load_source(source.strip(), folder.resolve())
        for function in filter(is_tool, list(vars(module).values())):
            try:
                found = FunctionTool(function, group, _definition_place(function))
            except RemitError as error:
                raise _error(_definition_place(function), error.message) from error
            known = tools.setdefault(found.name, found)
            if known.function is not function:
                clash = f"tool '{found.name}' is also defined at {known.origin}"
                raise _error(_definition_place(function), f'{clash}; rename one, or give it @tool(name="...")')
            if function.__module__ == module.__name__:  # Its own file names its group, not one that imports it.
                tools[found.name] = found
    return _with_modules(dict(tools), sources, folder)


def _with_modules(tools: dict[str, Tool], sources: Sequence[str], folder: Path) -> dict[str, Tool]:
    files = [load_source(source.strip(), folder.resolve())[0] for source in sources]
    declared = {record: file for file in files for record in filter(is_module, list(vars(file).values()))}
    for record, file in declared.items():
        place = f"{Path(file.__file__ or file.__name__).name}, class {record.__name__}"
        try:
            found = tools_of(module_of(record), place)
        except (TypeError, NameError) as error:
            raise _error(place, str(error)) from error
        if taken := next((tools[name] for name in found if name in tools), None):
            raise _error(place, f"its tool '{taken.name}' is also defined at {taken.origin}; rename one")
        tools |= found
    return tools


def load_guardrails(sources: Sequence[str], folder: Path) -> dict[str, Callable[..., Any]]:
    found = dict(BUILT_IN)
    for source in sources:
        module, _ = load_source(source.strip(), folder.resolve())
        for function in filter(is_guardrail, list(vars(module).values())):
            if found.setdefault(function.__name__, function) is not function:
                raise _error(_definition_place(function), f"there already is a guardrail '{function.__name__}'")
    return found


def load_instructions(reference: str, folder: Path) -> tuple[str, Callable[..., Any]]:
    """Import the function that an agent's `instructions_from` names. Returns its source too. Raises RemitError."""
    source, _, name = (part.strip() for part in reference.rpartition(":"))
    if not (source and name):
        raise RemitError("config", 'expected a file or module and a function, as in "support.py:instructions"')
    module, _ = load_source(source, folder.resolve())
    found = {key: value for key, value in list(vars(module).items()) if inspect.isfunction(value)}
    if name not in found:
        raise RemitError("config", f"{source} has no function {quoted(name)}; {suggestion(name, found)}")
    if is_tool(found[name]):
        raise RemitError("config", f"'{name}' is a tool, which a model could call; remove its @tool")
    return source, found[name]


def lifespan_in(module: ModuleType, known: Callable[..., Any] | None) -> Callable[..., Any] | None:
    """The one lifespan of this module and of those before it, which had `known`. Raises RemitError for a second."""
    for function in filter(is_lifespan, list(vars(module).values())):
        if known not in (None, function):
            problem = f"there already is a lifespan, at {_definition_place(known or function)}"
            raise _error(_definition_place(function), f"{problem}; open all that tools share in one")
        known = function
    return known


def unmarked_functions(sources: Sequence[str], folder: Path) -> set[str]:
    return {
        name
        for source in sources
        for name, value in list(vars(load_source(source.strip(), folder.resolve())[0]).items())
        if inspect.isfunction(value) and not is_tool(value)
    }


def load_source(source: str, folder: Path) -> tuple[ModuleType, str]:
    """Import one file or module. Returns it with the name of its group."""
    is_import = not source.lower().endswith(".py") and all(part.isidentifier() for part in source.split("."))
    path = (folder / Path(source).expanduser()).resolve()
    if not is_import and not (path.suffix.lower() == ".py" and path.is_file()):
        nearby = [str(Path(source).parent / file.name) for file in path.parent.glob("*.py")]
        hint = f"; {suggestion(source, nearby)}" if nearby else ""
        raise MissingSourceError(f"there is no Python file {quoted(source)} in {folder}{hint}")
    home = folder if is_import else path.parent
    # Last on the path, so that a user's email.py or queue.py cannot replace a module that Remit needs.
    if str(home) not in sys.path:
        sys.path.append(str(home))
    _homes.add(home)
    importlib.invalidate_caches()
    file = folder.joinpath(*source.split(".")).with_suffix(".py") if is_import else path
    if file.is_file() and file.stat().st_size > MAX_SETTINGS_BYTES:
        raise RemitError("config", f"{source} is larger than the limit of {MAX_SETTINGS_BYTES // 2**20} MiB")
    if clash := find_clash(file, home, _homes):
        problem = f"importing '{clash.name}' would give {clash.given}, and not {clash.meant}; rename one of them"
        raise _error(_place(str(clash.file), clash.line), problem)
    try:
        if is_import:
            return importlib.import_module(source), source.rpartition(".")[2]
        return _import_file(path), Path(source).stem
    except (Exception, SystemExit) as error:
        if is_import and isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            nearby = [file.name for file in folder.glob("*.py")]
            hint = f"; {suggestion(source, nearby)}" if nearby else ""
            raise MissingSourceError(f"no module {quoted(source)} is installed{hint}") from error
        if not is_import and isinstance(error, SyntaxError | ValueError) and _is_utf_16(path):
            raise RemitError("config", f"{source} is not UTF-8 text; save it as UTF-8") from error
        raise _import_error(error, source, home) from error


def _is_utf_16(path: Path) -> bool:
    return b"\0" in path.read_bytes()


def _import_file(path: Path) -> ModuleType:
    # Under its own name where that is free, so a sibling that imports it shares its state.
    if path.stem.isidentifier() and origin(path.stem) == path:
        return importlib.import_module(path.stem)
    name = f"_remit_tools_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path, loader=SourceFileLoader(name, str(path)))
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _import_error(error: BaseException, source: str, home: Path) -> RemitError:
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        hint = "; save it as UTF-8" if "'utf-8' codec" in error.msg else ""
        return _error(_place(error.filename, error.lineno), f"{type(error).__name__}: {error.msg}{hint}")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    own = [frame for frame in frames if _is_users_file(Path(frame.filename), home)]
    frame = own[-1] if own else frames[0] if frames else None
    problem = f"{type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError):
        problem += f"; install it for {sys.executable}"
    return _error(_place(frame.filename, frame.lineno) if frame else source, problem)


def _is_users_file(path: Path, home: Path) -> bool:
    return path.is_relative_to(home) and "site-packages" not in path.relative_to(home).parts


def _definition_place(function: Callable[..., Any]) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return _place(code.co_filename, code.co_firstlineno) if code else function.__name__


def _place(filename: str, line: int | None) -> str:
    path = Path(filename)
    return f"{path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}, line {line}"


def _error(place: str, problem: str) -> RemitError:
    return RemitError("config", f"{place}: {' '.join(problem.split())}")
