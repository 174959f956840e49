"""Notes what a tool changes in a run's own objects, and makes the same changes in a later run, which skips the tool.

A value is stored as JSON. All but a scalar is a pair of a kind and its content, so that it comes back with its type.
"""

import dataclasses
import math
import sys
from collections import deque
from collections.abc import Callable, Container, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PosixPath
from typing import Any
from uuid import UUID

from msgspec import Struct, convert, json, to_builtins

from ..context import ToolContext

Path = tuple[str | int, ...]
Changes = tuple[tuple[Path, Any], ...]

MAX_CHANGE_BYTES = 1_000_000
_MAX_DEPTH = 24
_AS_TEXT: dict[str, type] = {k.__name__: k for k in (bytes, date, datetime, time, timedelta, Decimal, UUID)}
_SEQUENCES: dict[str, Callable[[Any], Any]] = {k.__name__: k for k in (list, tuple, set, frozenset, deque)}
_OPAQUE, _GONE = "opaque", ["gone", None]


class LostChangeError(Exception):
    """A change that no record can bring back. The message names the field."""


class Tracker:
    """The objects that one run tracks. Those in `shared` belong to other runs too, and are never looked into."""

    def __init__(self, shared: Container[int]) -> None:
        self.roots: list[Any] = []
        self._shared = shared

    def snapshot(self) -> list[Any]:
        return [self._encoded(root, ()) for root in self.roots]

    def changes_since(self, before: list[Any]) -> Changes:
        """Raises LostChangeError."""
        pairs = enumerate(zip(before, self.snapshot(), strict=False))
        changes = tuple(change for index, (old, new) in pairs for change in _differences(old, new, (index,)))
        for path, value in changes:
            name = ".".join(map(str, (type(self.roots[int(path[0])]).__name__, *path[1:])))
            if kind := _opaque_in(value):
                raise LostChangeError(f"{name}, which holds a {kind}")
            if len(json.encode(value)) > MAX_CHANGE_BYTES:
                raise LostChangeError(f"{name}, which has more than {MAX_CHANGE_BYTES} bytes")
        return changes

    def apply(self, changes: Changes) -> None:
        """Raises LostChangeError if the objects no longer have that shape."""
        for (index, *path), value in changes:
            try:
                owner, target = None, self.roots[int(index)]
                for name in path:
                    owner, target = target, _get(target, name)
                if value == _GONE:
                    _remove(owner, path[-1])
                elif not _refilled(target, new := _decoded(value)):
                    _put(owner, path[-1], new)
            except Exception as error:
                raise LostChangeError(".".join(map(str, path)) or "a tracked object") from error

    def _encoded(self, value: Any, above: tuple[int, ...]) -> Any:
        kind = type(value)
        if value is None or kind in (str, int, bool):
            return value
        if kind is float:
            return ["float", repr(value)] if not math.isfinite(value) or value.is_integer() else value
        if _AS_TEXT.get(kind.__name__) is kind:
            return [kind.__name__, to_builtins(value)]
        if kind is PosixPath:
            return ["path", str(value)]
        if isinstance(value, Enum):
            return ["enum", [_name_of(kind), value.name]]
        is_closed = above and (id(value) in self._shared or id(value) in above or len(above) > _MAX_DEPTH)
        if not (is_closed or isinstance(value, ToolContext | type)):
            inner = (*above, id(value))
            if _SEQUENCES.get(kind.__name__) is kind:
                items = [self._encoded(each, inner) for each in list(value)]
                return [kind.__name__, sorted(items, key=repr) if isinstance(value, set | frozenset) else items]
            if isinstance(value, dict):
                if all(type(key) is str for key in list(value)):
                    return ["dict", {key: self._encoded(each, inner) for key, each in list(value.items())}]
                return ["pairs", [[self._encoded(part, inner) for part in pair] for pair in list(value.items())]]
            if (names := _fields(value, is_root=not above)) is not None:
                fields = {name: self._encoded(getattr(value, name), inner) for name in names if hasattr(value, name)}
                return [f"object {_name_of(kind)}", fields]
        return [_OPAQUE, [kind.__name__, id(value)]]


def _fields(value: Any, *, is_root: bool) -> list[str] | None:
    """The fields of a class that holds data. Any other object, such as a client, is opaque unless it is the root."""
    if isinstance(value, Struct):
        return [*value.__struct_fields__]
    own = [*getattr(value, "__dict__", ())]
    if dataclasses.is_dataclass(value):
        return [*dict.fromkeys([*(each.name for each in dataclasses.fields(value)), *own])]
    if hasattr(type(value), "model_fields"):
        return [*own, *(getattr(value, "__pydantic_private__", None) or ())]
    return [*own, *getattr(type(value), "__slots__", ())] if is_root else None


def _differences(old: Any, new: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if type(old) is type(new) and old == new:
        return
    if isinstance(old, list) and isinstance(new, list) and old[0] == new[0] and isinstance(new[1], dict):
        for name in old[1] | new[1]:
            yield from _differences(old[1].get(name, _GONE), new[1].get(name, _GONE), (*path, name))
    else:
        yield path, new


def _opaque_in(value: Any) -> str:
    """The name of a class within an encoded value that cannot be stored, if there is one."""
    if not isinstance(value, list):
        return ""
    kind, content = value
    if kind == _OPAQUE:
        return content[0]
    if "<locals>" in (name := content[0] if kind == "enum" else kind):
        return name.rpartition(".")[2]
    if isinstance(content, dict):
        inner = [*content.values()]
    else:
        inner = (
            [part for pair in content for part in pair] if kind == "pairs" else content if kind in _SEQUENCES else []
        )
    return next(filter(None, map(_opaque_in, inner)), "")


def _decoded(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    match value:
        case ["float", text]:
            return float(text)
        case ["path", text]:
            return PosixPath(text)
        case ["enum", [kind, name]]:
            return _class_named(kind)[name]
        case ["dict", fields]:
            return {name: _decoded(each) for name, each in fields.items()}
        case ["pairs", pairs]:
            return {_decoded(key): _decoded(each) for key, each in pairs}
        case [kind, items] if kind in _SEQUENCES:
            return _SEQUENCES[kind](map(_decoded, items))
        case [kind, text] if kind in _AS_TEXT:
            return convert(text, _AS_TEXT[kind])
        case _:
            return _made(_class_named(value[0].removeprefix("object ")), _decoded(["dict", value[1]]))


def _made(kind: Any, fields: dict[str, Any]) -> Any:
    if issubclass(kind, Struct):
        return kind(**fields)
    made = kind.model_construct() if hasattr(kind, "model_fields") else object.__new__(kind)
    for name, value in fields.items():
        _put(made, name, value)
    return made


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _class_named(name: str) -> Any:
    """Only a class that is loaded already: a record imports nothing."""
    module, _, path = name.partition(":")
    found: Any = sys.modules[module]
    for part in path.split("."):
        found = getattr(found, part)
    return found


def _refilled(target: Any, new: Any) -> bool:
    """Change a collection in place, as the tool did, so that other references to it see the change."""
    if not (isinstance(target, list | set | dict | deque) and isinstance(target, type(new))):
        return False
    target.clear()
    if isinstance(target, list | deque):
        target.extend(new)
    else:
        target.update(new)
    return True


def _get(owner: Any, name: str | int) -> Any:
    return owner.get(name) if isinstance(owner, dict) else getattr(owner, str(name), None)


def _put(owner: Any, name: str | int, value: Any) -> None:
    if isinstance(owner, dict):
        owner[name] = value
    elif isinstance(owner, Struct) or name in (getattr(owner, "__pydantic_private__", None) or ()):
        setattr(owner, str(name), value)
    else:
        object.__setattr__(owner, str(name), value)


def _remove(owner: Any, name: str | int) -> None:
    if isinstance(owner, dict):
        owner.pop(name, None)
    elif hasattr(owner, str(name)):
        delattr(owner, str(name))
