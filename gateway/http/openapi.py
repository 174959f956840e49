"""The OpenAPI document, made from the types that the verbs read their requests with."""

import inspect
from functools import cache
from importlib.metadata import version
from typing import Any

from msgspec import defstruct, json

from ...actors.intake.body import Body
from ...base.json import Json
from ..verbs.registry import HANDLERS
from .session import Session, SignIn

_SCHEMAS = "#/components/schemas/"
_OBJECT = {"type": "object"}
_TEXT = {"type": "string"}
_ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {"type": "object", "required": ["code", "message"], "properties": {"code": _TEXT, "message": _TEXT}}
    },
}
_EVENT = {
    "type": "object",
    "required": ["event", "data"],
    "properties": {
        "event": _TEXT,
        "id": _TEXT,
        "data": _TEXT | {"contentMediaType": "application/json", "contentSchema": _OBJECT},
    },
}
_ABOUT = (
    "Every verb takes POST, with the same JSON as on NATS. Clients must ignore keys that they do not know. "
    "An unusable `submit` is answered with a 4xx and the `rejected` mission."
)


@cache
def document() -> Json:
    # Several verbs' types share a name.
    kinds: dict[str, Any] = {"submit": Body} | {verb: kind for verb, (kind, _) in HANDLERS.items()}
    named = [defstruct(f"{verb}_request", [], bases=(kind,), frozen=True) for verb, kind in kinds.items()]
    (*requests, sign_in, session), schemas = json.schema_components(
        [*named, SignIn, Session], ref_template=_SCHEMAS + "{name}"
    )
    summaries = {verb: inspect.getdoc(handler) for verb, (_, handler) in HANDLERS.items()}
    paths: Json = {
        f"/api/{verb}": {"post": _operation(verb, summaries.get(verb), request)}
        for verb, request in zip(kinds, requests, strict=True)
    }
    paths["/api/session"] = {
        "post": _operation("sign_in", "Exchanges a one-time code for a token.", sign_in) | {"security": []},
        "get": _operation("session", "Whose token this is.", reply=session),
        "delete": _operation("sign_out", "Revokes the token, if it came from a one-time code."),
    }
    places = [("id", "query"), ("owner", "query"), ("after", "query"), ("Last-Event-ID", "header")]
    events = _operation("events", "One mission as server-sent events.", reply=_EVENT, media_type="text/event-stream")
    parameters = [{"name": name, "in": place, "required": name == "id", "schema": _TEXT} for name, place in places]
    paths["/api/events"] = {"get": events | {"parameters": parameters}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Remit", "version": version("remit"), "description": _ABOUT},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas | {"Error": _ERROR},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(
    id: str, about: str | None, request: Json | None = None, reply: Json = _OBJECT, media_type: str = "application/json"
) -> Json:
    failure = {"description": "A failure.", "content": {"application/json": {"schema": {"$ref": f"{_SCHEMAS}Error"}}}}
    responses = {"200": {"description": "The reply.", "content": {media_type: {"schema": reply}}}, "default": failure}
    body = {"requestBody": {"required": True, "content": {"application/json": {"schema": request}}}} if request else {}
    return {"operationId": id, "responses": responses} | body | ({"description": about} if about else {})
