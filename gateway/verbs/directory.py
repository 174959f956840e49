"""The verb `agents`: the directory's entries, with the workers that serve them now."""

from typing import cast

from ...api.agents import AgentPage, AgentReply, AgentsRequest, AgentVerbs, McpAgentReply, WorkerReply
from ...base.errors import RemitError, suggestion
from ...base.text import quoted
from ...broker.presence import Presence, call_roll
from ...config.mcp import DIRECT_AGENT
from ...events.definition import Card, OfferedTool, matches
from ...events.policy.rights import EVERYTHING, Rights
from ...projections.replies import plain, timestamp
from .binding import handles
from .caller import Caller


@handles(AgentVerbs.agents)
async def agents(caller: Caller, request: AgentsRequest) -> AgentPage:
    rights = Rights(caller.id, caller.user, ())
    cards = [card for card in await caller.deployment.directory.cards() if rights.has_agent(card.name)]
    if request.name:
        cards = _named(cards, request.name)
    cards = [card for card in cards if card.name > (request.after or "") and matches(card, request.skill)]
    if request.mcp:
        cards = [card for card in cards if card.mcp or card.name == DIRECT_AGENT]
        items = cast(list[AgentReply], [await _offer(caller, card, rights) for card in cards[: request.limit]])
    else:
        present = await call_roll(caller.deployment.streams.connection) if cards else []
        items = [_entry(card, present, rights) for card in cards[: request.limit]]
    return {"agents": items, "next": items[-1]["cursor"] if len(cards) > len(items) else None}


def _named(cards: list[Card], name: str) -> list[Card]:
    exact = [card for card in cards if card.name == name]
    if alike := exact or [card for card in cards if card.name.casefold() == name.casefold()]:
        return alike
    raise RemitError("not_found", f"there is no agent {quoted(name)}; {suggestion(name, (c.name for c in cards))}")


def _entry(card: Card, present: list[Presence], rights: Rights) -> AgentReply:
    workers: list[WorkerReply] = [
        {
            "id": each.worker,
            "host": each.host,
            "started": timestamp(each.started),
            "version": each.versions[card.name],
            "file": each.file,
            "file_version": each.file_version,
        }
        for each in present
        if card.name in each.versions
    ]
    disagree = len({worker["version"] for worker in workers}) > 1
    delegates = [name for name in card.delegates if name.startswith("skill:") or rights.has_agent(name)]
    shown = plain(card)
    del shown["checked_handoffs"]  # Only follow-ups need it.
    return shown | {"delegates": delegates, "workers": workers, "workers_disagree": disagree, "cursor": card.name}


async def _offer(caller: Caller, card: Card, rights: Rights) -> McpAgentReply:
    """What an MCP server needs of an entry. That of the direct agent describes the tools that the caller may use."""
    is_direct = card.name == DIRECT_AGENT and card.version
    tools = (await caller.deployment.directory.definition(card.version)).tools if is_direct else ()
    offered = [
        plain(tool.spec) | {"effect": tool.effect, "output_schema": tool.output_schema}
        for tool in tools
        if _may_use(tool, rights)
    ]
    return {
        "name": card.name,
        "description": card.description,
        "input_schema": card.input_schema,
        "output_schema": card.output_schema,
        "tools": list(card.tools),
        "offered": offered,
        "cursor": card.name,
    }


def _may_use(tool: OfferedTool, rights: Rights) -> bool:
    try:
        rights.check_tool(tool.spec.name, tool.group)
        if tool.effect != "read":
            rights.check_write(tool.spec.name)
    except RemitError:
        return False
    scopes = rights.data_scopes(None)
    return EVERYTHING in scopes or scopes.issuperset(tool.scopes)
