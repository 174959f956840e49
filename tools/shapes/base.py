"""What Remit needs of a user's type, whichever library checks it."""

from abc import ABC, abstractmethod
from typing import Any

from ...base.json import Json


class UnsupportedTypeError(Exception):
    """The type has no JSON form, or some of its constraints would not count."""


class Shape(ABC):
    """A type's JSON Schema, and the way between its objects and JSON data."""

    annotation: Any
    schema: Json
    """It has references, and `$defs`, only where the type is recursive."""

    @abstractmethod
    def build(self, data: Any) -> Any:
        """The object for this data. It runs the type's own validators. Raises MismatchError."""

    @abstractmethod
    def plain(self, value: Any) -> Any:
        """An object as JSON data."""

    @abstractmethod
    def conform(self, data: Any) -> Any:
        """The data in a spelling that conforms to itself, with no defaults filled in. Raises MismatchError."""
