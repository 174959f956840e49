"""The text of the user's modules as the worker loaded them.

A tool process may start days later. It must not run an edit that the worker has not taken up, or fail on a broken one.
"""

import sys
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType

Texts = dict[str, tuple[str, bytes]]


def take_snapshot(folders: Iterable[Path]) -> Texts:
    """The path and text of each loaded module under these folders that is neither Remit's nor installed."""
    inside, library = tuple(f"{folder}/" for folder in folders), sysconfig.get_path("stdlib")
    texts: Texts = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not (isinstance(file, str) and file.startswith(inside) and file.lower().endswith(".py")):
            continue
        is_installed = library in file or "/site-packages/" in file or "/dist-packages/" in file
        if name.partition(".")[0] not in ("remit", "__main__") and not is_installed:
            with suppress(OSError):
                texts[name] = file, Path(file).read_bytes()
    return texts


class SnapshotFinder:
    """An entry of `sys.meta_path` that imports those modules from their snapshot."""

    def __init__(self, texts: Mapping[str, tuple[str, bytes]]) -> None:
        self._texts = texts

    def find_spec(self, name: str, path: object = None, target: object = None, /) -> ModuleSpec | None:
        if name not in self._texts:
            return None
        file, text = self._texts[name]
        return spec_from_file_location(name, file, loader=_Loader(name, file, text))


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, text: bytes) -> None:
        super().__init__(name, path)
        self._text = text

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._text, self.path, "exec", dont_inherit=True)
