"""The verb `agents`: the directory's entries, with the workers that serve them now."""

from typing import cast

from ...api.agents import AgentPage, AgentReply, AgentsRequest, AgentVerbs, McpAgentReply, ToolRuleReply, WorkerReply
from ...base.errors import RemitError, suggestion
from ...base.text import quoted, unaccented
from ...broker.presence import Presence, call_roll
from ...config.mcp import DIRECT_AGENT
from ...events.definition import Card, OfferedTool, matches
from ...events.policy.rights import EVERYTHING, Rights
from ...projections.replies import plain, timestamp
from ...tools.memory.names import GROUP, READ_NOTES
from .binding import handles
from .caller import Caller


@handles(AgentVerbs.agents)
async def agents(caller: Caller, request: AgentsRequest) -> AgentPage:
    rights = Rights(caller.id, caller.user, ())
    cards = [card for card in await caller.deployment.directory.cards() if rights.has_agent(card.name)]
    if request.name:
        cards = _named(cards, request.name)
    cards = [card for card in cards if card.name > (request.after or "") and matches(card, request.skill)]
    if words := unaccented(request.query).split():
        cards = [card for card in cards if _holds(card, await _tools(caller, card), words)]
    if request.mcp:
        cards = [card for card in cards if card.mcp or card.name == DIRECT_AGENT]
        items = cast(list[AgentReply], [await _offer(caller, card, rights) for card in cards[: request.limit]])
    else:
        present = await call_roll(caller.deployment.streams.connection) if cards else []
        items = [
            _entry(card, await _tools(caller, card), present, rights, has_rules=bool(request.name))
            for card in cards[: request.limit]
        ]
    return {"agents": items, "next": items[-1]["cursor"] if len(cards) > len(items) else None}


def _named(cards: list[Card], name: str) -> list[Card]:
    exact = [card for card in cards if card.name == name]
    if alike := exact or [card for card in cards if card.name.casefold() == name.casefold()]:
        return alike
    raise RemitError("not_found", f"there is no agent {quoted(name)}; {suggestion(name, (c.name for c in cards))}")


async def _tools(caller: Caller, card: Card) -> list[OfferedTool]:
    """The tools on its card, and those for memory. None are known until a worker has served it."""
    try:
        offered = (await caller.deployment.directory.definition(card.version)).tools if card.version else ()
    except RemitError as error:
        if error.code not in ("damaged", "newer_format"):
            raise
        return []  # One agent's definition must not keep the others from being listed.
    return [tool for tool in offered if not tool.is_part_of_agent or tool.group == GROUP]


def _holds(card: Card, tools: list[OfferedTool], words: list[str]) -> bool:
    parts = [card.name, card.description, card.responsible, card.contact, *card.tools]
    parts += [f"{skill.name} {skill.description}" for skill in card.skills]
    parts += [name for tool in tools for name in (tool.spec.name, *_rule(tool)["approvers"])]
    text = unaccented(" ".join(parts))
    return all(word in text for word in words)


def _rule(tool: OfferedTool) -> ToolRuleReply:
    rule = tool.rule
    return {
        "tool": tool.spec.name,
        "effect": tool.effect,
        "policy": rule.policy,
        "propose_if": [*map(str, rule.propose_if)],
        "deny_if": [*map(str, rule.deny_if)],
        "approvers": list(rule.approvers.who),
        "owner_approves": rule.approvers.owner,
    }


def _entry(
    card: Card, tools: list[OfferedTool], present: list[Presence], rights: Rights, *, has_rules: bool
) -> AgentReply:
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
    for_memory = [tool.spec.name for tool in tools if tool.group == GROUP]
    shown |= {"memory": bool(for_memory), "reads_notes": READ_NOTES in for_memory}
    if has_rules:
        shown["rules"] = [*map(_rule, tools)]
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
