"""`tools/call`: each call is a mission of its caller."""

import asyncio
import hashlib
import secrets
from contextlib import suppress
from typing import Any, cast

import anyio
from cachetools import TTLCache
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from msgspec import json

from ...api.mission_replies import Mission
from ...base.errors import TRANSIENT, RemitError, suggestion
from ...base.json import Json
from ...base.json_schema import violation
from ...base.text import quoted
from ...config.mcp import DIRECT_AGENT, RESULT_TOOL
from ...events.policy.addresses import addresses_used
from ...events.values import FINAL_STATES
from .asking import mission_in
from .backend import Backend
from .catalog import ASSIGNMENT, FETCH, Catalog
from .following import Following, was_called_off
from .results import ended, failure, standing, unfinished

Result = types.CallToolResult | types.InputRequiredResult

_ADDRESS_CHARS, _MOST_ADDRESSES = 2000, 100
_ENVELOPE = ASSIGNMENT | {"properties": ASSIGNMENT["properties"] | {"inputs": {}}}
"""Intake checks the inputs."""


class Calls:
    """Runs one user's tool calls as missions, and remembers the unfinished ones so that a repeat joins them."""

    def __init__(self, backend: Backend, catalog: Catalog, wait_seconds: float) -> None:
        self._backend, self._catalog, self._wait_seconds = backend, catalog, wait_seconds
        self._uncollected: TTLCache[bytes, str] = TTLCache(1000, ttl=3600)
        """The missions of calls that were left unfinished. A model that repeats one gets the same mission."""

    async def call(self, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams) -> Result:
        name, arguments, offer = params.name, params.arguments or {}, await self._catalog.offer()
        if name not in offer.tools and name not in offer.direct:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {quoted(name)}; {suggestion(name, offer.tools)}")
        if name in offer.direct:
            inputs = {"tool": name, "arguments": json.encode(arguments).decode()}
            body = {"agent": DIRECT_AGENT, "objective": f"Call {name}", "inputs": inputs}
        elif problem := violation(FETCH.input_schema if name == RESULT_TOOL else _ENVELOPE, arguments):
            return failure(f"bad arguments for {name}: {problem}")
        else:
            body = None if name == RESULT_TOOL else {"agent": name, **arguments}

        digest = hashlib.sha256(json.encode([name, arguments], order="sorted")).digest()
        earlier, resumed = self._uncollected.get(digest), mission_in(params.request_state)
        known = arguments["mission"].strip() if body is None else resumed or earlier
        id = secrets.token_hex(6) if known is None else known
        following = Following(self._backend, ctx, self._wait_seconds)
        await following.report(f"Calling {name}")
        opening = asyncio.ensure_future(
            self._submit(ctx, id, body, arguments) if body and known is None else self._backend.client.get(id=id)
        )
        try:
            outcome = await following.follow(await asyncio.shield(opening), params.input_responses or {})
            await self._backend.client.exposure(shown=id)
            if isinstance(outcome, types.InputRequiredResult):
                return outcome
            if outcome["state"] in FINAL_STATES:
                needs_data = name in offer.tools and offer.tools[name].output_schema is not None
                result = await ended(self._backend, outcome, needs_data=needs_data)
                if id == earlier:
                    note = f"This is the result of the same call made earlier, mission {id}. It did not run again."
                    result.content.append(types.TextContent(text=note))
                self._forget(id)
                return result
            result = unfinished(id, outcome["state"], standing(outcome))
        except RemitError as error:
            has_begun = not opening.exception()
            if not has_begun and error.code not in TRANSIENT:
                self._forget(id)
                if resumed:
                    raise
                return failure(error.message)
            result = unfinished(id, "unknown", f"cannot be followed now: {error.message}")
        except asyncio.CancelledError:
            if body:
                await self._interrupted(digest, id, opening, called_off=was_called_off(ctx))
            raise
        if body:
            self._uncollected[digest] = id
        return result

    async def _submit(self, ctx: ServerRequestContext[Any], id: str, body: Json, arguments: Json) -> Mission:
        """Submit the call, marked as untrusted if the client's model, which wrote it, was shown untrusted content."""
        is_direct = body["agent"] == DIRECT_AGENT
        used = [each for each in addresses_used(arguments) if len(each) <= _ADDRESS_CHARS] if is_direct else []
        exposure = await self._backend.client.exposure(addresses=tuple(used[:_MOST_ADDRESSES]))
        if exposure["given"]:
            body = body | {"inputs": body["inputs"] | {"given": exposure["given"]}}
        fields = {"id": id, "untrusted": exposure["untrusted"]} | body
        return cast(Mission, await self._backend.client.request("submit", _trace_headers(ctx), **fields))

    async def _interrupted(self, digest: bytes, id: str, opening: asyncio.Future[Mission], *, called_off: bool) -> None:
        self._uncollected[digest] = id
        if called_off:
            with anyio.CancelScope(shield=True), suppress(RemitError):
                await opening
                await self._backend.client.cancel(id=id)
            self._forget(id)

    def _forget(self, id: str) -> None:
        for digest in [digest for digest, mission in self._uncollected.items() if mission == id]:
            self._uncollected.pop(digest, None)


def _trace_headers(ctx: ServerRequestContext[Any]) -> dict[str, str]:
    given = {name: (ctx.meta or {}).get(name) for name in ("traceparent", "tracestate")}
    return {
        name: value
        for name, value in given.items()
        if isinstance(value, str) and len(value) <= 512 and value.isascii() and value.isprintable()
    }
