"""Reads the body of a mission, as published or submitted."""

from typing import Annotated, Any

from msgspec import Meta, Struct, json
from msgspec.structs import replace

from ...base.errors import RemitError
from ...base.json import Json, parse_json
from ...base.text import is_blank
from ...events.ids import checked_id, is_id
from ...events.policy.rights import Scope
from ..decisions.builtin_tools import AskedLimits, read_as
from .disguised import disguise_of

MAX_BODY_BYTES = 1_000_000
MAX_PRIVATE_BYTES = 16_000


class Body(Struct, frozen=True, forbid_unknown_fields=True):
    """A request to start a mission."""

    objective: str
    id: str | None = None
    agent: str | None = None
    title: str | None = None
    inputs: Any = None
    limits: AskedLimits | None = None
    conversation: str | None = None
    skill: str | None = None
    scope: Scope | None = None
    read_only: bool | None = None
    untrusted: bool = False
    via: Annotated[tuple[str, ...], Meta(max_length=200)] = ()
    private: Json | None = None


def text_of(data: bytes, what: str) -> str:
    if len(data) > MAX_BODY_BYTES:
        raise RemitError("too_large", f"{what} has {len(data)} bytes; the limit is {MAX_BODY_BYTES}")
    try:
        text = data.decode("utf-8-sig").strip().removeprefix("\ufeff").strip()
    except UnicodeDecodeError as error:
        raise RemitError("bad_request", f"{what} is not UTF-8 text (at byte {error.start})") from None
    if "\0" in text:
        raise RemitError("bad_request", f"{what} holds NUL characters, as UTF-16 does; send it as UTF-8")
    return text


def read_fields(data: bytes) -> dict[str, Any]:
    """Parse the body as an object. Its id can be looked at even if `check_fields` goes on to refuse it."""
    text = text_of(data, "the body")
    if text.startswith("{"):
        return parse_json(text, "the body")
    if cause := disguise_of(text, Body.__struct_fields__):
        advice = 'send one JSON object and nothing else, with any such text under "objective"'
        raise RemitError("bad_json", f"the body looks like a request, but {cause}; {advice}")
    return {"objective": text}


def objective_in(fields: dict[str, Any]) -> str:
    objective = fields.get("objective")
    return objective.replace("\r\n", "\n").strip() if isinstance(objective, str) else ""


def name_in(fields: dict[str, Any], key: str) -> str | None:
    value = fields.get(key)
    return value.strip() if isinstance(value, str) and is_id(value.strip()) else None


def field_in(data: bytes, key: str) -> str | None:
    try:
        return name_in(read_fields(data), key)
    except RemitError:
        return None


def check_fields(fields: dict[str, Any]) -> Body:
    if not isinstance(private := fields.get("private"), dict | None):  # Said here, where it is not quoted.
        raise RemitError("bad_request", "the body: 'private' must be a JSON object")
    if private and (size := len(json.encode(private))) > MAX_PRIVATE_BYTES:
        raise RemitError("too_large", f"'private' has {size} bytes; the limit is {MAX_PRIVATE_BYTES}")
    body = read_as(Body, fields, "bad_request", "the body")
    if is_blank(objective := objective_in(fields)):
        raise RemitError("bad_request", "the objective is empty")
    return replace(
        body,
        objective=objective,
        id=None if body.id is None else checked_id(body.id),
        title=(body.title or "").strip(),
        conversation=checked_id(body.conversation, "conversation") if body.conversation else "",
    )
