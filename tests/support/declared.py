"""Checks the replies that tests provoke against the declarations in `remit.api`."""

from functools import cache

import jsonschema_rs
from msgspec import json

from remit.api.catalog import VERBS
from remit.api.schema import ReplySchemas
from remit.base.errors import RemitError
from remit.gateway.dispatch import Api
from remit.gateway.verbs.binding import HANDLERS
from remit.gateway.verbs.paging import Document

mismatches = []
"""Collected and not raised, since the dispatcher would turn an exception into the error `internal`."""


def watch_dispatcher():
    """Covers every `serve` in this process. A handler's reply is checked before it is cut or chunked."""
    call = Api.call

    async def checked_call(api, caller, verb, *rest):
        try:
            reply = await call(api, caller, verb, *rest)
        except RemitError as error:
            _check_code(verb, error.code)
            raise
        if verb == "submit":
            check_response(verb, reply)
        return reply

    Api.call = checked_call
    HANDLERS.update({verb: _checked(verb, handler) for verb, handler in HANDLERS.items()})


def check_response(verb, response):
    """For what came over the wire."""
    if verb not in VERBS or response.get("cut"):
        return
    if set(response) == {"error"}:
        _check_code(verb, response["error"]["code"])
    else:
        _check(verb, ReplySchemas.of_response, {key: value for key, value in response.items() if key != "time_zone"})
        if verb == "submit" and response["state"] == "rejected":
            _check_code(verb, response["error"]["code"])


def _check_code(verb, code):
    if verb in VERBS and code not in VERBS[verb].errors:
        mismatches.append(f"{verb} failed with '{code}', which is not among its errors")


def _check(verb, schema_of, reply):
    validator = _validator(verb, schema_of)
    if not validator.is_valid(reply):
        mismatches.extend(f"{verb}: {cause}" for error in validator.iter_errors(reply) for cause in _causes(error))


def _causes(error):
    """A failed `anyOf` names no key, but the errors of its alternatives do."""
    below = [each for alternative in getattr(error.kind, "context", ()) for each in alternative]
    return [cause for each in below for cause in _causes(each)] or [f"{error.instance_path}: {error.message[-200:]}"]


@cache
def _validator(verb, schema_of):
    schemas = ReplySchemas(closed=True)
    return jsonschema_rs.validator_for(
        schema_of(schemas, VERBS[verb]) | {"components": {"schemas": schemas.components}}
    )


def _checked(verb, handler):
    async def handle(caller, request):
        reply = await handler(caller, request)
        if VERBS[verb].reply is not bytes:
            content = reply.content if isinstance(reply, Document) else json.encode(reply)
            _check(verb, ReplySchemas.of_reply, json.decode(content))
        return reply

    return handle
