"""The shape of a type that is made of Python's own types and msgspec's."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import msgspec

from ...base.json import Json
from ...base.validation import MismatchError, build, conform
from .base import Shape
from .schemas import add_descriptions, inlined


class MsgspecShape(Shape):
    """Raises TypeError or NameError for a type that msgspec does not take."""

    def __init__(self, annotation: Any) -> None:
        (schema,), definitions = schemas_of([annotation])
        self.annotation, self.schema = annotation, schema | ({"$defs": definitions} if definitions else {})

    def build(self, data: Any) -> Any:
        try:
            return build(data, self.annotation)
        except msgspec.ValidationError as error:
            raise MismatchError((), str(error).replace("`", "")) from None

    def plain(self, value: Any) -> Any:
        return msgspec.json.decode(msgspec.json.encode(value, enc_hook=str))

    def conform(self, data: Any) -> Any:
        return conform(data, self.annotation)


def schemas_of(annotations: Sequence[Any]) -> tuple[list[Json], Json]:
    """A schema for each type, and the definitions that they share."""
    schemas, definitions = msgspec.json.schema_components(annotations, schema_hook=_path_schema)
    add_descriptions(definitions, annotations)
    return inlined(schemas, definitions)


def _path_schema(kind: type) -> Json:
    if not issubclass(kind, PurePath):
        raise NotImplementedError
    return {"type": "string"}
