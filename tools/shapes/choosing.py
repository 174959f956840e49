"""Chooses the library that checks a type."""

from inspect import Parameter
from typing import Any

from .base import Shape, UnsupportedTypeError
from .hints import is_field, is_for_msgspec, is_for_pydantic, parts_of
from .with_msgspec import MsgspecShape

_ADVICE = "use str, int, float, bool, date, Path, Literal, Enum, list, dict, a dataclass, a TypedDict or a BaseModel"


def shape_of(annotation: Any, default: Any = Parameter.empty) -> Shape:
    """The shape of a type, whose `default` may be a Pydantic `Field`. Raises UnsupportedTypeError."""
    parts = list(parts_of(annotation))
    has_msgspec, refusal = any(map(is_for_msgspec, parts)), ""
    if not (is_field(default) or any(map(is_for_pydantic, parts))):
        try:
            return MsgspecShape(annotation)
        except (TypeError, NameError) as error:
            refusal = _ADVICE if "schema_hook" in str(error) else str(error)
        # Pydantic tells apart the members of more unions, such as two dataclasses.
        if has_msgspec or "union" not in refusal.lower():
            raise UnsupportedTypeError(refusal)
    elif has_msgspec:
        raise UnsupportedTypeError(
            "it mixes msgspec with Pydantic or annotated-types, and neither applies the other's constraints; use one"
        )
    from .with_pydantic import PydanticShape

    try:
        return PydanticShape(annotation, default)
    except UnsupportedTypeError as error:
        is_unknown = "arbitrary_types_allowed" in str(error)
        raise UnsupportedTypeError(_ADVICE if is_unknown else refusal or str(error)) from error
