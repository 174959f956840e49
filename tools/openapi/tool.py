"""One operation as a tool."""

import mimetypes
import re
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from ...base.errors import RemitError, suggestion
from ...base.json import Json
from ...base.json_schema import violation
from ...base.text import quoted
from ...base.validation import MismatchError
from ..base import Tool, ToolFailedError, ToolInvocation, UnknownOutcomeError
from ..context import File, valid_unicode
from ..output import ToolOutput, to_output
from ..secrets import Secrets
from .client_credentials import ClientCredentials
from .exchange import MAX_REPLY_BYTES, HttpReply, exchange
from .operations import Operation
from .request import request_for

_TEXT = re.compile(r"text/.*|.*[/+-](json|ndjson|jsonl|xml|yaml|javascript|urlencoded)")
_ERROR_CHARS = 2000
_INCONCLUSIVE = {302, 303, *range(500, 600)} - {501, 503, 505, 511}
"""Many servers redirect after a write that worked, or fail after making it, and a proxy gives up on one that may still
work. The statuses left out say that the request was turned away."""
_LONGEST_GRACE_SECONDS = 300


@dataclass(frozen=True, repr=False)
class ApiEndpoint:
    """What the operations of one API share."""

    session: aiohttp.ClientSession
    base_url: str
    headers: dict[str, str]
    query: dict[str, str]
    secrets: Secrets
    oauth: ClientCredentials | None = None


@dataclass(eq=False, kw_only=True)
class ApiTool(Tool):
    """A tool that calls one operation of an HTTP API, and scrubs the API's secrets from the result."""

    operation: Operation
    endpoint: ApiEndpoint = field(repr=False)

    def validate(self, arguments: Json) -> Json:
        try:
            if isinstance(arguments, dict):
                arguments = {name: value for name, value in arguments.items() if self._is_meant(name, value)}
            arguments = super().validate(arguments)
            request_for(self.operation, arguments, self.endpoint.query)
        except MismatchError as error:
            raise RemitError("bad_arguments", f"bad arguments for {self.name}: {error}") from None
        return arguments

    def _is_meant(self, name: str, value: object) -> bool:
        """Whether to keep an argument. Models send null for an optional argument they mean to leave out."""
        schema = self.spec.parameters
        if name not in schema["properties"]:
            raise MismatchError((name,), f"unknown argument; {suggestion(name, schema['properties'])}")
        if value is not None or name in schema["required"]:
            return True
        is_in_body = self.operation.arguments[name].place == "body"
        return is_in_body and violation(schema | {"required": []}, {name: None}) is None

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        endpoint, context = self.endpoint, run.context
        request = request_for(self.operation, arguments, endpoint.query)
        query = urlencode(request.query, quote_via=quote)
        own = {"traceparent": context.traceparent, "Idempotency-Key": context.idempotency_key}
        headers = request.headers | {name: value for name, value in own.items() if value} | endpoint.headers

        async def send(token: str | None) -> HttpReply:
            return await exchange(
                endpoint.session,
                request.method,
                URL(f"{endpoint.base_url}{request.path}{'?' * bool(query)}{query}", encoded=True),
                headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}),
                fixed_query=endpoint.query,
                # The runtime never cancels a write, and records a result that comes after its limit.
                seconds=self.timeout_seconds + min(self.timeout_seconds, _LONGEST_GRACE_SECONDS),
                body=request.body,
            )

        try:
            reply = await send(token := await endpoint.oauth.token() if endpoint.oauth else None)
            if endpoint.oauth and reply.status == 401:  # It was turned away, so a write is safe to send again.
                reply = await send(await endpoint.oauth.token(rejected=token))
        except ToolFailedError as error:
            raise type(error)(endpoint.secrets.scrub(str(error))) from None
        if not reply.is_success:
            failure = UnknownOutcomeError if reply.status in _INCONCLUSIVE else ToolFailedError
            raise failure(_failure_of(reply, endpoint.secrets))
        return endpoint.secrets.scrub_output(self._output(reply))

    def _output(self, reply: HttpReply) -> ToolOutput:
        if len(reply.content) > MAX_REPLY_BYTES:
            dropped = f"HTTP {reply.status}, but the reply was dropped: it is larger than {MAX_REPLY_BYTES >> 20} MiB"
            if self.effect == "read":
                raise ToolFailedError(dropped)
            return ToolOutput(dropped)  # An error would tell the model that nothing was changed.
        if not reply.content:
            return to_output(f"HTTP {reply.status}" + (f", Location: {reply.location}" if reply.location else ""))
        if _TEXT.fullmatch(reply.media_type) or (not reply.media_type and b"\0" not in reply.content):
            return to_output(_decoded(reply))
        given = re.sub(r"[^\w .-]", "_", self.endpoint.secrets.scrub(reply.filename or "").rpartition("/")[2])
        name = given.strip(". ")[-100:] or self.name + (mimetypes.guess_extension(reply.media_type) or ".bin")
        return to_output(File(name, reply.content, reply.media_type))


def _failure_of(reply: HttpReply, secrets: Secrets) -> str:
    redirect = ""
    if reply.location and 300 <= reply.status < 400:
        redirect = f", a redirect to {quoted(secrets.scrub(reply.location))} that was not followed"
    # Scrubbed before it is cut, or the start of a secret could stay.
    start = secrets.scrub(_decoded(reply)).strip()[:_ERROR_CHARS]
    return valid_unicode(f"HTTP {reply.status}{redirect}{': ' * bool(start)}{start}")


def _decoded(reply: HttpReply) -> str:
    try:
        return reply.content.decode(reply.charset or "utf-8", "replace").removeprefix("\ufeff")
    except (LookupError, ValueError):
        return reply.content.decode(errors="replace")
