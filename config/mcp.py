"""The `[mcp]` table. Direct calls are missions of an agent that the table stands for."""

import re
from typing import Annotated

from msgspec import Meta

from ..base.json import Json
from ..base.text import quoted
from ..base.validation import MismatchError
from ..events.values import Policy
from .agents import YEAR_SECONDS, AgentSettings, RuleSettings, Section

DIRECT_AGENT = "mcp"
RESULT_TOOL = "remit_result"
_RESULT_CHARS = 1_000_000


class McpSettings(Section, frozen=True):
    """The `[mcp]` table: the tools that Remit's own MCP server offers for direct calls, and their rules."""

    tools: dict[str, Policy | RuleSettings] = {}
    approvers: tuple[str, ...] = ()
    owner_approves: bool = True
    proposal_seconds: Annotated[float, Meta(gt=0, le=YEAR_SECONDS)] | None = None
    guardrails: tuple[str, ...] | dict[str, Json] = ()
    after_untrusted: Policy = "propose"
    wait_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 45
    """How long a call stays open. Many clients give up, and cancel, after 60."""
    origins: tuple[str, ...] = ()
    """The origins of web pages that may call, beside those on loopback."""

    @property
    def clean_origins(self) -> list[str]:
        return [origin.strip().rstrip("/").lower() for origin in self.origins]


def with_direct_agent(agents: dict[str, AgentSettings], mcp: McpSettings) -> dict[str, AgentSettings]:
    """The agents, plus the one that runs direct calls if `[mcp]` lists tools. Raises MismatchError."""
    _check(agents, mcp)
    direct = AgentSettings(
        description="Runs the tool calls of MCP clients.",
        tools=mcp.tools,
        approvers=mcp.approvers,
        owner_approves=mcp.owner_approves,
        proposal_seconds=mcp.proposal_seconds,
        guardrails=mcp.guardrails,
        after_untrusted=mcp.after_untrusted,
        result_chars=_RESULT_CHARS,
    )
    return agents | {DIRECT_AGENT: direct} if mcp.tools else agents


def _check(agents: dict[str, AgentSettings], mcp: McpSettings) -> None:
    if DIRECT_AGENT in agents:
        raise MismatchError(("agents", DIRECT_AGENT), "this name is kept for the direct calls of [mcp]")
    if RESULT_TOOL in mcp.tools:
        raise MismatchError(("mcp", "tools", RESULT_TOOL), "the MCP server has a tool of its own by this name")
    for name, agent in agents.items():
        if agent.mcp and name in (*mcp.tools, RESULT_TOOL):
            raise MismatchError(("agents", name, "mcp"), "the MCP server has a tool by this name; rename one of them")
    for origin in mcp.clean_origins:
        if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/\s*]+", origin):
            raise MismatchError(("mcp", "origins"), f"{quoted(origin)} is no origin, such as https://chat.example.com")
