"""The operations of a description, each with one flat set of arguments."""

import hashlib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...base.json import Json
from .description import DescriptionError, items, mapping, resolved
from .schemas import SchemaConverter
from .settings import HEADER_NAME

FORM = "application/x-www-form-urlencoded"
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options")
_OWN_HEADERS = {"accept", "authorization", "connection", "cookie", "expect", "host", "idempotency-key", "traceparent"}
_OWN_HEADERS |= {"accept-encoding", "content-encoding", "content-length", "content-type", "transfer-encoding"}
_OWN_HEADERS |= {"upgrade", "x-forwarded-host", "x-http-method", "x-http-method-override", "x-method-override"}
_DESCRIPTION_CHARS = 2000


class ListedOperation(NamedTuple):
    """An operation before its arguments are worked out."""

    name: str
    id: str
    method: str
    path: str
    node: Json
    shared: Json
    """Its path item."""


class Argument(NamedTuple):
    """Where one of a tool's arguments goes in the HTTP request, and how it is written there."""

    place: str
    """`path`, `query` or `header`; `body` for one field of the body, and `whole` for all of it."""
    name: str
    """As the API knows it."""
    style: str = "form"
    explodes: bool = True


@dataclass(frozen=True)
class Operation:
    """One API operation as a tool needs it: its method and path, and its arguments with their schema."""

    method: str
    path: str
    description: str
    arguments: dict[str, Argument]
    schema: Json
    size: int
    media_type: str
    needs_body: bool


def listed_in(document: Json, longest: int) -> Iterator[ListedOperation]:
    names: set[str] = set()
    for path, item in mapping(document.get("paths")).items():
        shared = resolved(document, item) if path.startswith("/") else {}
        for method in (each for each in _METHODS if isinstance(shared.get(each), dict)):
            id = str(shared[method].get("operationId") or "")
            name = _plain(id) or _plain(f"{method} {path}")
            if name in names or len(name) > longest:
                name = f"{name[: longest - 9]}_{hashlib.sha256(ascii((method, path)).encode()).hexdigest()[:8]}"
            names.add(name)
            yield ListedOperation(name, id, method.upper(), path, shared[method], shared)


def operation_of(
    document: Json, schemas: SchemaConverter, listed: ListedOperation, filled: Collection[tuple[str, str]]
) -> Operation:
    """Work out an operation's arguments.

    `filled` has the place and lower-case name of each parameter that the configuration sets. Raises DescriptionError.
    """
    arguments: dict[str, Argument] = {}
    described: Json = {}
    required: list[str] = []

    def add(argument: Argument, schema: Any, is_required: bool) -> None:
        name = argument.name
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name):  # What every model provider accepts.
            name = _plain(name)[:50] or "value"
        if name in arguments:
            name = f"{'request' if argument.place == 'whole' else argument.place}_{name}"[:58]
        while name in arguments:
            name += f"_{len(arguments)}"
        arguments[name], described[name] = argument, schema
        required.extend([name] * is_required)

    for parameter in _parameters(document, listed, filled):
        place, content = parameter["in"], mapping(parameter.get("content"))
        style = "json" if content else str(parameter.get("style", "form" if place == "query" else "simple"))
        if place == "path" and style in ("label", "matrix"):
            raise DescriptionError(f"path parameters of style {style} are not supported")
        schema = _with_description(mapping(next(iter(content.values()), parameter)).get("schema"), parameter)
        argument = Argument(place, parameter["name"], style, parameter.get("explode", style == "form") is True)
        add(argument, schema, place == "path" or parameter.get("required") is True)

    body = resolved(document, listed.node.get("requestBody"))
    media_type, needs_body = _media_type(body), body.get("required") is True
    if media_type:
        schema = mapping(body["content"][media_type]).get("schema")
        if fields := schemas.fields_of(schema):
            for name, each in fields[0].items():
                add(Argument("body", name), each, needs_body and name in fields[1])
        else:
            add(Argument("whole", "body"), _with_description(schema, body), needs_body)

    texts = (str(listed.node.get(key) or "").strip() for key in ("summary", "description"))
    description = "\n\n".join(dict.fromkeys(filter(None, texts))) or f"{listed.method} {listed.path}"
    schema, size = schemas.of_arguments(described, required)
    sent_type = _bare(media_type) if "*" not in media_type else "application/json"
    path = listed.path.partition("#")[0]
    return Operation(
        listed.method, path, description[:_DESCRIPTION_CHARS], arguments, schema, size, sent_type, needs_body
    )


def _parameters(document: Json, listed: ListedOperation, filled: Collection[tuple[str, str]]) -> Iterator[Json]:
    in_path = PLACEHOLDER.findall(listed.path)
    found = {("path", name): {"in": "path", "name": name, "schema": {"type": "string"}} for name in in_path}
    for each in (*items(listed.shared.get("parameters")), *items(listed.node.get("parameters"))):
        parameter: Json = resolved(document, each)
        if not (isinstance(parameter.get("in"), str) and isinstance(parameter.get("name"), str)):
            raise DescriptionError("a parameter lacks 'name' or 'in'")
        found[parameter["in"], parameter["name"]] = parameter
    for (place, name), parameter in found.items():
        if (place, name.lower()) in filled:
            continue
        if place == "cookie" and parameter.get("required") is True and ("header", "cookie") not in filled:
            raise DescriptionError("it needs a cookie; set one in `headers`")
        is_header = place == "header" and HEADER_NAME.fullmatch(name) and name.lower() not in _OWN_HEADERS
        if is_header or place == "query" or (place == "path" and name in in_path):
            yield parameter


def _media_type(body: Json) -> str:
    offered = mapping(body.get("content"))
    for wanted in (r"application/json", r".*[/+]json|(\*|application)/\*", FORM):
        if found := next((each for each in offered if re.fullmatch(wanted, _bare(each))), None):
            return found
    if offered:
        raise DescriptionError(f"its body is {', '.join(offered)[:100]}, and only JSON and URL-encoded forms are sent")
    return ""


def _bare(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def _with_description(schema: Any, owner: Json) -> Json:
    return mapping(schema) | ({"description": owner["description"]} if owner.get("description") else {})


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_")
