"""Imports a class that remit.toml names."""

from pathlib import Path

from ..base.errors import RemitError, suggestion
from ..base.text import quoted
from .loading import load_source
from .shapes.base import Shape, UnsupportedTypeError
from .shapes.classes import class_named, class_shape


def load_class(reference: str, folder: Path) -> Shape:
    """The shape of the class that `reference` names, as in "models.py:Invoice". Raises RemitError."""
    if (named := class_named(reference)) is None:
        raise RemitError("config", f'{quoted(reference)} names no class; write it as "models.py:Invoice"')
    source, name = named
    found = vars(load_source(source, folder.resolve())[0])
    if name not in found:
        classes = [key for key, value in found.items() if isinstance(value, type)]
        raise RemitError("config", f"{source} has no class {quoted(name)}; {suggestion(name, classes)}")
    try:
        return class_shape(found[name])
    except (UnsupportedTypeError, TypeError) as error:
        raise RemitError("config", f"{name} in {source} cannot be a schema: {error}") from error
