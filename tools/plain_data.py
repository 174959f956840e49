"""Turns the objects in a tool's result into data for JSON: whole, with their labels, and with pictures as files.

It imports none of the libraries whose objects it knows.
"""

import hashlib
import io
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping, MappingView, Set
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec

from .context import File

_ENCODED_AS_THEY_ARE = frozenset((str, int, float, bool, type(None), bytes, bytearray, memoryview, Decimal, UUID))
_CONVERTERS = ("model_dump", "to_dicts", "to_pylist", "tolist", "to_list", "toarray", "_asdict", "to_dict")
"""Those of Pydantic, Polars, Arrow, NumPy, SciPy, named tuples and database rows, and many other classes."""
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")


class PlainData:
    """Converts one result, and collects the files in it."""

    def __init__(self) -> None:
        self.files: list[File] = []
        self._figures: dict[Any, Any] = {}

    def of(self, value: Any) -> Any:
        if (kind := type(value)) in _ENCODED_AS_THEY_ARE:
            return value
        if isinstance(value, Mapping):
            return self._mapping(list(value.items()))
        if kind in (list, tuple) or isinstance(value, Iterator | MappingView | Set | deque | range):
            return [self.of(item) for item in value]  # pyright: ignore[reportGeneralTypeIssues]
        if isinstance(value, File):
            self.files.append(value)
            return {"file": value.name, "media_type": value.media_type, "size": len(value.content)}
        if isinstance(value, msgspec.Struct | msgspec.Raw | Enum) or hasattr(kind, "__attrs_attrs__"):
            return value
        if (figure := _figure_of(value)) is not None:
            if figure not in self._figures:
                self._figures[figure] = self.of(_drawn(figure))
            return self._figures[figure]
        return _time(value) if isinstance(value, date | time | timedelta) else self.of(_simpler(value))

    def _mapping(self, items: list[tuple[Any, Any]]) -> Any:
        """An object, or pairs where two keys would be spelled alike."""
        pairs = [(key if type(key) is str else self._key(key), self.of(item)) for key, item in items]
        return found if len(found := dict(pairs)) == len(pairs) else pairs

    def _key(self, key: Any) -> str:
        plain = msgspec.to_builtins(self.of(key), enc_hook=self.of)
        return plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()


def marked_if_shortened(value: object, text: str) -> str:
    """An object's own text, with a note if that may not hold all of it."""
    name = type(value).__name__
    if _ADDRESS.search(text):
        return f"{_ADDRESS.sub('', text)} [The content of this {name} cannot be shown; the tool must return data.]"
    if "..." in text or "\u2026" in text:
        return f"{text} [This is how the {name} prints itself, which may leave parts out.]"
    return text


def _simpler(value: Any) -> Any:
    """One step towards plain data."""
    kind = type(value)
    if is_dataclass(kind):
        return {each.name: getattr(value, each.name) for each in fields(kind) if hasattr(value, each.name)}
    if _is_a(value, "PIL.Image", "Image"):
        (value if value.mode in _PNG_MODES else value.convert("RGB")).save(png := io.BytesIO(), "PNG")
        return _picture("image", png.getvalue())
    if _is_a(value, "pandas", "DataFrame"):
        return _table(value)
    if _is_a(value, "pandas", "Series"):
        is_labeled = value.index.is_unique and value.index.nlevels == 1
        return dict(value.items()) if is_labeled else _table(value.to_frame(value.name or "value"))
    if (pandas := sys.modules.get("pandas")) and value is pandas.NA:
        return None
    if _is_a(value, "numpy", "ndarray") or _is_a(value, "numpy", "generic"):
        if value.dtype.names:
            return list(value) if value.ndim else {name: value[name] for name in value.dtype.names}
        if value.dtype.kind in "Mm":  # `tolist` gives bare nanoseconds for these.
            return list(value) if value.ndim else str(value)
        return str(value) if type(plain := value.tolist()) is kind else plain
    if _is_a(value, "sqlite3", "Row"):
        return dict(value) if len({*value.keys()}) == len(value) else list(zip(value.keys(), value, strict=True))
    if method := next((name for name in _CONVERTERS if callable(getattr(kind, name, None))), None):
        return getattr(value, method)()
    if isinstance(value, list | tuple):
        return list(value)
    text = str.__str__(str(value))
    if isinstance(value, str | PurePath | BaseException):
        return text
    if _ADDRESS.search(text) or _is_a(value, "types", "SimpleNamespace"):
        slots = [name for base in kind.__mro__ for name in getattr(base, "__slots__", ())]
        names = [name for name in (*getattr(value, "__dict__", ()), *slots) if not name.startswith("_")]
        if public := {name: getattr(value, name) for name in names if hasattr(value, name)}:
            return public
    return marked_if_shortened(value, text)


def _is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _time(value: Any) -> Any:
    if type(value).__module__ == "datetime":
        return value
    if value != value:  # pandas's NaT.
        return None
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _table(frame: Any) -> Any:
    """A pandas DataFrame's rows, each with its labels unless those only count the rows."""
    index, columns = frame.index, list(frame.columns)
    rows = list(frame.itertuples(index=False, name=None)) or [()] * len(index)
    if index.names != [None] or list(index) != list(range(len(index))):
        names = [name or ("index" if index.nlevels == 1 else f"level_{at}") for at, name in enumerate(index.names)]
        labels = index if _is_a(index, "pandas", "MultiIndex") else zip(index)
        columns, rows = names + columns, [(*label, *row) for label, row in zip(labels, rows, strict=True)]
    if rows and len(set(columns)) == len(columns):
        return [dict(zip(columns, row, strict=True)) for row in rows]
    return {"columns": columns, "rows": rows}


def _figure_of(value: Any) -> Any:
    """The matplotlib figure that this is or is part of, as what `plot` returns is."""
    if _is_a(value, "matplotlib.artist", "Artist") or _is_a(value, "seaborn.axisgrid", "_BaseGrid"):
        return value.figure and value.figure.figure
    return None


def _drawn(figure: Any) -> File:
    figure.savefig(png := io.BytesIO(), format="png", bbox_inches="tight")
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close(figure)  # It would keep the figure, and draw the next call's plot into it.
    return _picture("figure", png.getvalue())


def _picture(kind: str, png: bytes) -> File:
    """Named after its content, since an artifact replaces an earlier one of its name."""
    return File(f"{kind}-{hashlib.sha256(png).hexdigest()[:8]}.png", png, "image/png")
