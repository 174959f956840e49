"""Turns the tools and resources that an MCP server lists into Remit's tools."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from mcp import Client, types
from mcp.shared.exceptions import MCPError
from msgspec import json

from ...base.errors import RemitError
from ...base.json import Json, parse_json
from ...base.json_schema import check_schema
from ...events.values import Effect, ToolSpec
from ..base import Tool, ToolFailedError, ToolInvocation, is_tool_name
from ..output import ToolOutput
from ..secrets import Secrets
from .contents import output_of
from .settings import McpServerSettings

MAX_TOOLS = 1000
MAX_DEFINITION_BYTES = 100_000
_MAX_PAGES = 200

Act = Callable[[Json, Client], Awaitable[tuple[ToolOutput, bool]]]
"""Makes one request. Returns the output, and whether it describes a failure."""
Request = Callable[[Callable[[Client], Awaitable[Any]], ToolInvocation], Awaitable[Any]]


@dataclass(eq=False, kw_only=True)
class McpTool(Tool):
    """A tool that calls an MCP server, and scrubs that server's secrets from the result."""

    act: Act
    request: Request
    secrets: Secrets

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        output, has_failed = await self.request(partial(self.act, arguments), run)
        output = self.secrets.scrub_output(output)
        if has_failed:
            raise ToolFailedError(output.text or "the server gave no reason")
        return output


async def list_tools(client: Client) -> list[types.Tool]:
    """Fetch every page of the server's tools. Raises RemitError for a list without end."""
    tools, cursor = list[types.Tool](), None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += [tool for tool in page.tools if len(tool.model_dump_json()) <= MAX_DEFINITION_BYTES]
        if len(tools) > MAX_TOOLS:
            break
        if not (cursor := page.next_cursor):
            return tools
    raise RemitError("too_large", f"it lists more than {MAX_TOOLS} tools, or {_MAX_PAGES} pages")


class McpToolBuilder:
    """Builds tools from one server's list, with the names, effects and trust that its settings give."""

    def __init__(self, server: str, settings: McpServerSettings, secrets: Secrets, request: Request) -> None:
        self._server, self._settings, self._secrets = server, settings, secrets
        self._effects: dict[str, Effect] = {name.strip(): effect for name, effect in settings.effects.items()}
        self._tool = partial(
            McpTool,
            group=server,
            origin=f"the MCP server {server}",
            timeout_seconds=settings.timeout_seconds,
            request=request,
            secrets=secrets,
        )

    def tools(self, listed: Sequence[types.Tool], *, has_resources: bool) -> tuple[list[Tool], list[str]]:
        """The tools, and the names of those left out.

        They are sorted, so that a server's order does not change an agent's version.
        """
        found, left_out = {tool.name: tool for tool in self._for_resources() if has_resources}, list[str]()
        distinct = {tool.name: tool for tool in listed if self._settings.offers(tool.name)}.values()
        for tool in sorted(distinct, key=lambda tool: (not is_tool_name(tool.name), tool.name)):
            name = re.sub(r"[^A-Za-z0-9_-]", "_", self._settings.prefix + self._secrets.scrub(tool.name))
            if name in found or not is_tool_name(name):
                name = f"{name[:55]}_{hashlib.sha256(tool.name.encode()).hexdigest()[:8]}"
            try:
                found[name] = self._own(name, tool)
            except RemitError:
                left_out.append(name)
        return list(found.values()), left_out

    def unknown_effects(self, listed: Sequence[types.Tool], tools: Sequence[Tool]) -> list[str]:
        return sorted(self._effects.keys() - {tool.name for tool in (*listed, *tools)})

    def _own(self, name: str, tool: types.Tool) -> Tool:
        schema = parse_json(self._secrets.scrub(json.encode(tool.input_schema).decode()), "the schema")
        check_schema(schema := {"properties": {}} | schema)
        hints = tool.annotations or types.ToolAnnotations()
        effect: Effect = "write"
        if self._settings.trust_hints:
            effect = "read" if hints.read_only_hint else "idempotent" if hints.idempotent_hint else "write"
        return self._tool(
            spec=ToolSpec(name, self._secrets.scrub(tool.description or tool.title or ""), schema),
            effect=self._effects.get(tool.name) or self._effects.get(name) or effect,
            untrusted=self._is_untrusted(reaches_out=hints.open_world_hint is not False),
            act=partial(_call, tool.name),
        )

    def _for_resources(self) -> Iterator[Tool]:
        server, text = self._server, {"type": "string"}
        for name, act, description, parameters in (
            (
                "read_resource",
                _read,
                f"Read a resource of {server}.",
                {"properties": {"uri": text}, "required": ["uri"]},
            ),
            ("list_resources", _list, f"List the resources of {server}.", {"properties": {"cursor": text}}),
        ):
            spec = ToolSpec(f"{server}_{name}", description, {"type": "object", **parameters})
            effect = self._effects.get(spec.name, "read")
            yield self._tool(spec=spec, effect=effect, untrusted=self._is_untrusted(reaches_out=True), act=act)

    def _is_untrusted(self, *, reaches_out: bool) -> bool:
        given = self._settings.untrusted
        return bool(self._settings.url) or reaches_out if given is None else given


async def _call(name: str, arguments: Json, client: Client) -> tuple[ToolOutput, bool]:
    result = await client.call_tool(name, arguments)
    return output_of(result.content, result.structured_content), result.is_error


async def _read(arguments: Json, client: Client) -> tuple[ToolOutput, bool]:
    return output_of((await client.read_resource(arguments["uri"])).contents), False


async def _list(arguments: Json, client: Client) -> tuple[ToolOutput, bool]:
    def described(entries: Sequence[types.Resource | types.ResourceTemplate]) -> list[Json]:
        shown = {"uri", "uri_template", "name", "description", "mime_type"}
        return [entry.model_dump(mode="json", include=shown, exclude_none=True) for entry in entries]

    page = await client.list_resources(cursor=arguments.get("cursor") or None)
    listing: Json = {"resources": described(page.resources)}
    if page.next_cursor:
        listing["cursor"] = page.next_cursor
    if not arguments.get("cursor"):
        with suppress(MCPError):  # Many servers do not know this method.
            listing["templates"] = described((await client.list_resource_templates()).resource_templates)
    return ToolOutput(json.encode(listing).decode()), False
