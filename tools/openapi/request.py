"""From arguments to a request. Whatever a value holds, it stays one value in its own place."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from msgspec import json

from ...base.json import Json
from ...base.text import quoted
from ...base.validation import MismatchError
from .operations import FORM, PLACEHOLDER, Argument, Operation

_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|"}


class HttpRequest(NamedTuple):
    """A call's arguments as an HTTP request, before the API's address and configured values are added."""

    method: str
    path: str
    """Percent-encoded."""
    query: list[tuple[str, str]]
    headers: dict[str, str]
    body: bytes | None


def request_for(operation: Operation, arguments: Json, fixed_query: Collection[str]) -> HttpRequest:
    """Put each argument in its place in a request. Raises MismatchError for a value that cannot go there."""
    in_path, query, headers = dict[str, str](), list[tuple[str, str]](), dict[str, str]()
    has_fields = any(each.place == "body" for each in operation.arguments.values())
    body: Any = {} if operation.needs_body and has_fields else None
    taken = {*fixed_query, *(each.name for each in operation.arguments.values() if each.place == "query")}
    for name, value in arguments.items():
        argument = operation.arguments[name]
        if argument.place == "whole":
            body = value
        elif argument.place == "body":
            body = (body or {}) | {argument.name: value}
        elif argument.place == "path":
            in_path[argument.name] = _segment(name, _joined(argument, value))
        elif value is None:
            continue
        elif argument.place == "header":
            if not (text := _joined(argument, value)).isprintable():
                raise MismatchError((name,), "a header cannot hold line breaks or control characters")
            headers[argument.name] = text
        else:
            pairs = list(_pairs(argument, value))
            if other := {key.lower() for key, _ in pairs} & {each.lower() for each in taken - {argument.name}}:
                raise MismatchError((name,), f"its key {quoted(min(other))} is another parameter's name")
            query += pairs
    # Every second part is a placeholder's name.
    parts = enumerate(PLACEHOLDER.split(operation.path))
    path = "".join(in_path[part] if index % 2 else quote(part, safe="/%:@!$&'()*+,;=") for index, part in parts)
    if body is None:
        return HttpRequest(operation.method, path, query, headers, None)
    content = _form(body) if operation.media_type == FORM else json.encode(body)
    return HttpRequest(operation.method, path, query, headers | {"Content-Type": operation.media_type}, content)


def _segment(name: str, text: str) -> str:
    # Encoding is not enough: many servers and proxies decode a path before they route it.
    climbs = any(not part.partition(";")[0].strip(". ") for part in text.split("/"))
    if climbs or "\\" in text or not text.isprintable():
        problem = "it goes in a path, so no part of it can be empty or only dots, or hold \\ or control characters"
        raise MismatchError((name,), f"{problem} (given: {quoted(text)})")
    return quote(text, safe=",")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.encode(value).decode()


def _joined(argument: Argument, value: Any) -> str:
    if argument.style == "json":
        return json.encode(value).decode()
    if isinstance(value, dict):
        value = [f"{key}{'=' if argument.explodes else ','}{_text(each)}" for key, each in value.items()]
    return _SEPARATORS.get(argument.style, ",").join(map(_text, value if isinstance(value, list) else [value]))


def _pairs(argument: Argument, value: Any) -> Iterator[tuple[str, str]]:
    if argument.style == "deepObject":
        yield from _bracketed(argument.name, value)
    elif argument.explodes and isinstance(value, dict):
        yield from ((key, _text(each)) for key, each in value.items())
    elif argument.explodes and isinstance(value, list):
        yield from ((argument.name, _text(each)) for each in value)
    else:
        yield argument.name, _joined(argument, value)


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _bracketed(f"{name}[{key}]", each)
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _bracketed(f"{name}[{index}]" if isinstance(each, dict | list) else name, each)
    elif value is not None:
        yield name, _text(value)


def _form(body: Any) -> bytes:
    if not isinstance(body, dict):
        raise MismatchError(("body",), "a form is an object")
    return urlencode([pair for name, value in body.items() for pair in _bracketed(name, value)]).encode()
