"""The OpenAPI document, made from the declarations of the verbs."""

from collections import defaultdict
from functools import cache
from importlib.metadata import version
from typing import Any

from msgspec import json

from ...api.catalog import VERBS
from ...api.common import FailureReply
from ...api.schema import REFERENCE, ReplySchemas
from ...api.uploads import UploadReply
from ...api.verb import AnyVerb
from ...base.errors import http_status
from ...base.json import Json
from .session import Session, SignIn

_OBJECT = {"type": "object"}
_TEXT = {"type": "string"}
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
    "An unusable `submit` is answered with a 4xx and the `rejected` mission. "
    "A reply over 1 MiB is shortened and has `cut`; repeat the request with `offset` to get all of it in chunks."
)


@cache
def document() -> Json:
    kinds: list[Any] = [verb.request for verb in VERBS.values()]
    (*requests, sign_in, session), schemas = json.schema_components(
        [*kinds, SignIn, Session], ref_template=REFERENCE + "{name}"
    )
    replies = ReplySchemas()
    replies.of(FailureReply)
    paths: Json = {
        f"/api/{name}": {"post": _verb_operation(verb, request, replies)}
        for (name, verb), request in zip(VERBS.items(), requests, strict=True)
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
    upload = _operation("upload_file", "Takes the body as a file, ahead of its mission.", reply=replies.of(UploadReply))
    upload |= {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}
    paths["/api/uploads"] = {"post": upload | {"parameters": _query(name=True, media_type=False)}}
    download = _operation("download", "An artifact or input file, as an attachment.", reply={}, media_type="*/*")
    paths["/api/download"] = {"get": download | {"parameters": _query(id=True, name=True, owner=False)}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Remit", "version": version("remit"), "description": _ABOUT},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": replies.components | schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _query(**required: bool) -> list[Json]:
    return [{"name": name, "in": "query", "required": each, "schema": _TEXT} for name, each in required.items()]


def _verb_operation(verb: AnyVerb, request: Json, replies: ReplySchemas) -> Json:
    operation = _operation(verb.name, verb.summary, request, replies.of_response(verb))
    codes = defaultdict[int, list[str]](list)
    for code in verb.errors:
        codes[http_status(code)].append(code)
    for status, found in sorted(codes.items()):
        operation["responses"][str(status)] = _failure(f"Error codes: {', '.join(found)}.") | {"x-codes": found}
    if verb.in_chunks and verb.reply is not bytes:
        operation["x-joined-chunks"] = replies.of_reply(verb)
    return operation


def _operation(
    id: str, summary: str, request: Json | None = None, reply: Json = _OBJECT, media_type: str = "application/json"
) -> Json:
    success = {"description": "The reply.", "content": {media_type: {"schema": reply}}}
    body = {"requestBody": {"required": True, "content": {"application/json": {"schema": request}}}} if request else {}
    return {
        "operationId": id,
        "summary": summary,
        "responses": {"200": success, "default": _failure("A failure.")},
    } | body


def _failure(description: str) -> Json:
    schema = {"$ref": REFERENCE + FailureReply.__name__}
    return {"description": description, "content": {"application/json": {"schema": schema}}}
