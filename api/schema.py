"""The JSON Schemas of replies. msgspec makes those of requests, but cannot describe a union of TypedDicts."""

import inspect
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

from ..base.json import Json
from .common import ChunkReply
from .verb import AnyVerb

REFERENCE = "#/components/schemas/"

_SIMPLE = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


class ReplySchemas:
    """Makes schemas, and collects in `components` those of the TypedDicts that they refer to.

    Published schemas allow unknown keys, since a later version may add some. `closed` ones, for tests, do not.
    """

    def __init__(self, *, closed: bool = False) -> None:
        self.components: dict[str, Json] = {}
        self._closed = closed

    def of_reply(self, verb: AnyVerb) -> Json:
        """The verb's whole reply, once any chunks are joined."""
        return self.of(verb.reply | verb.variant if verb.variant else verb.reply)

    def of_response(self, verb: AnyVerb) -> Json:
        """What one request is answered with: the reply, or a chunk of it."""
        offset = get_type_hints(verb.request).get("offset")
        if offset is None:
            return self.of_reply(verb)
        return self.of(ChunkReply) if offset is int else {"anyOf": [self.of_reply(verb), self.of(ChunkReply)]}

    def of(self, kind: Any) -> Json:
        origin, arguments = get_origin(kind), get_args(kind)
        if kind is Any:
            return {}
        if origin in (Union, UnionType):
            return {"anyOf": [self.of(member) for member in arguments]}
        if origin is Literal:
            return {"enum": list(arguments)}
        if origin is list:
            return {"type": "array", "items": self.of(arguments[0])}
        if origin is dict:
            return {"type": "object", "additionalProperties": self.of(arguments[1])}
        if not is_typeddict(kind):
            return {"type": _SIMPLE[kind]}
        if kind.__name__ not in self.components:
            self.components[kind.__name__] = self._object(kind)
        return {"$ref": REFERENCE + kind.__name__}

    def _object(self, kind: Any) -> Json:
        properties = {name: self.of(hint) for name, hint in get_type_hints(kind).items()}
        schema = {
            "title": kind.__name__,
            "description": inspect.getdoc(kind),
            "type": "object",
            "properties": properties,
            "required": [name for name in properties if name in kind.__required_keys__],
        }
        is_open = getattr(kind, "__extra_items__", None) is Any
        return schema | ({"additionalProperties": is_open} if is_open or self._closed else {})
