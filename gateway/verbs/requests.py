"""Reads the body of a request into its verb's struct, forgiving stray spaces and letter case."""

import codecs
import re
from typing import Any

from ...api.verb import RequestT
from ...base.errors import RemitError
from ...base.json import parse_json
from ...base.validation import MismatchError, build, conform

_VERBATIM = ("text", "feedback", "objective", "title")


def read_request(body: bytes, kind: type[RequestT]) -> RequestT:
    given = parse_json(body.removeprefix(codecs.BOM_UTF8).strip() or b"{}", "the request")
    if not isinstance(given, dict):
        raise RemitError("bad_request", "the request must be a JSON object")
    try:
        return build(conform({key: _tidied(key, value) for key, value in given.items()}, kind), kind)
    except MismatchError as error:
        raise RemitError("bad_request", str(error)) from None


def _tidied(key: str, value: Any) -> Any:
    if not isinstance(value, str) or key in _VERBATIM:
        return value
    value = value.strip()
    if key in ("state", "type"):
        value = re.sub(r"[ -]", "_", value.lower()).replace("cancelled", "canceled")
    elif key in ("task", "proposal", "question"):
        value = value.lower()
    elif key in ("by", "proposals"):
        value = value.replace(",", " ").split()
    return value or None
