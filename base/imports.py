"""Importing a library without the optional ones that it would load and Remit does not use."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any, cast


def import_without(name: str, *unwanted: str) -> ModuleType:
    """Import `name` as if the `unwanted` modules were not installed. They can be imported afterwards."""
    hidden = [each for each in unwanted if each not in sys.modules]
    sys.modules.update(cast(Any, dict.fromkeys(hidden)))  # None makes an import fail.
    try:
        return import_module(name)
    finally:
        for each in hidden:
            del sys.modules[each]
