"""The tools that one user is offered, and notifications when they change."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import cast

from mcp import types
from mcp.server.subscriptions import InMemorySubscriptionBus, ToolsListChanged

from ...api.agents import McpAgentPage, McpAgentReply, McpToolReply
from ...base.errors import RemitError
from ...base.json import Json
from ...config.mcp import DIRECT_AGENT, RESULT_TOOL
from .backend import Backend

_POLL_SECONDS = 1
_ABSENCE_SECONDS = 30

FETCH = types.Tool(
    name=RESULT_TOOL,
    description="Waits for a call that had not finished, and gives its result. It starts and approves nothing.",
    input_schema={
        "type": "object",
        "properties": {"mission": {"type": "string", "description": "The id that the unfinished call gave."}},
        "required": ["mission"],
        "additionalProperties": False,
    },
    annotations=types.ToolAnnotations(read_only_hint=True),
)
ASSIGNMENT: Json = {
    "type": "object",
    "properties": {
        "objective": {"type": "string", "description": "What the agent is to do, with all it needs to know."},
        "inputs": {"type": "object", "description": "Data for it to work on."},
    },
    "required": ["objective"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class ToolOffer:
    """The MCP tools that a user has now, and the names of those that call a tool directly and not an agent."""

    tools: dict[str, types.Tool]
    direct: frozenset[str]
    """Also those that the user has no right to: the refusal of such a call belongs in the journal."""


class Catalog:
    """Reads a user's tools from the directory, and publishes on `changes` when they differ from before."""

    def __init__(self, backend: Backend, *, expects_direct: bool) -> None:
        self.changes = InMemorySubscriptionBus()
        self._backend, self._expects_direct = backend, expects_direct
        self._last: ToolOffer | None = None
        self._worker_seen = -math.inf
        self._watchers = 0
        self._polling: asyncio.Task[None] | None = None

    async def offer(self) -> ToolOffer:
        entries = await self._entries()
        own = entries.pop(DIRECT_AGENT, None)
        tools, direct = {name: _agent_tool(entry) for name, entry in entries.items()}, frozenset[str]()
        if own and await self._is_direct_served():
            direct = frozenset(own["tools"])
            tools = {name: tool for name, tool in tools.items() if name not in direct}
            tools |= {each["name"]: _direct_tool(each) for each in own["offered"]}
        before, self._last = self._last, (offer := ToolOffer(tools | {RESULT_TOOL: FETCH}, direct))
        if before and before.tools != offer.tools:
            await self.changes.publish(ToolsListChanged())
        return offer

    @asynccontextmanager
    async def watched(self) -> AsyncIterator[None]:
        """Poll the directory for changes while at least one client is inside this block."""
        with suppress(RemitError):
            await self.offer()
        self._polling = polling = self._polling or asyncio.create_task(self._poll())
        self._watchers += 1
        try:
            yield
        finally:
            self._watchers -= 1
            if not self._watchers:
                polling.cancel()
                self._polling = None

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(RemitError):
                await self.offer()

    async def _entries(self) -> dict[str, McpAgentReply]:
        entries, after = dict[str, McpAgentReply](), None
        while True:
            page = cast(McpAgentPage, await self._backend.client.agents(mcp=True, after=after))
            entries |= {entry["name"]: entry for entry in page["agents"]}
            if not (after := page["next"]):
                return entries

    async def _is_direct_served(self) -> bool:
        """Whether direct tools are offered.

        Their entry outlives an emptied [mcp] table, so without one here a worker must run.
        """
        if self._expects_direct:
            return True
        if time.monotonic() - self._worker_seen > _ABSENCE_SECONDS / 2:
            (entry,) = (await self._backend.client.agents(name=DIRECT_AGENT))["agents"]
            if entry["workers"]:
                self._worker_seen = time.monotonic()
        return time.monotonic() - self._worker_seen < _ABSENCE_SECONDS


def _direct_tool(tool: McpToolReply) -> types.Tool:
    return types.Tool(
        name=tool["name"],
        description=tool["description"] or tool["name"],
        input_schema=tool["parameters"],
        output_schema=_if_object(tool["output_schema"]),
        annotations=types.ToolAnnotations(
            read_only_hint=tool["effect"] == "read", idempotent_hint=tool["effect"] != "write"
        ),
    )


def _agent_tool(agent: McpAgentReply) -> types.Tool:
    schema = ASSIGNMENT
    if (inputs := agent["input_schema"]) is not None:
        # With an id of its own, its references still start from itself.
        nested = {"$id": "urn:remit:inputs"} | inputs if "$ref" in str(inputs) else inputs
        required = ["objective", "inputs"] if inputs.get("required") else ["objective"]
        schema = schema | {"properties": schema["properties"] | {"inputs": nested}, "required": required}
    return types.Tool(
        name=agent["name"],
        description=agent["description"] or f"Gives the agent {agent['name']} a task.",
        input_schema=schema,
        output_schema=_if_object(agent["output_schema"]),
    )


def _if_object(schema: Json | None) -> Json | None:
    """The schema, if it describes an object. Clients of 2025 refuse a whole list over one of any other type."""
    return schema if schema and schema.get("type") == "object" else None
