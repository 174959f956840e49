"""Builds an agent, its card and its definition from the settings."""

from collections.abc import Mapping

from msgspec.structs import replace

from ...base.json import Json
from ...config.rules import approvers_of, rule_for_tool, rule_of, rules_for_delegates, rules_for_handoffs
from ...config.settings import LimitSettings, Settings
from ...config.users import cleaned, narrowing
from ...events.content import Skill
from ...events.definition import Card, Definition, FileReading, OfferedTool, version_of
from ...events.policy.rules import DENY, Rule
from ...events.values import INSTRUCTIONS, MILLIONTHS, Limits
from ...llm.media import accepts
from ...llm.model import Model
from ...llm.output_limit import within_listed_window
from ...llm.prices import listed_window, price_of
from ...llm.settings import ModelSettings
from ...tools.base import Tool
from ...tools.guardrail import Guard
from ...tools.reading.spec import reader_spec
from .builtin_tools import ASK, DELEGATE, FIND_AGENTS, HANDOFF
from .context import Agent, Planner
from .tool_offer import search_for

_WHOLE_RESULT = 10_000_000


def describe(name: str, settings: Settings) -> Card:
    """Return the agent's card, without its version and tools: those need its code loaded."""
    agent = settings.agents[name]
    return Card(
        name=name,
        version="",
        description=agent.description,
        limits=_limits(settings.limits),
        input_schema=_known(agent.input_schema),
        output_schema=_known(agent.output_schema),
        delegates=tuple(name for name, rule in rules_for_delegates(agent).items() if rule.policy != "deny"),
        skills=tuple(
            Skill(name, s.description, _known(s.input_schema), _known(s.output_schema))
            for name, s in agent.skills.items()
        ),
        responsible=agent.responsible.strip(),
        contact=agent.contact.strip(),
        scopes=narrowing(agent.scopes),
        handoffs=tuple(rules_for_handoffs(agent)),
        a2a=agent.a2a,
        mcp=agent.mcp,
        synadia=agent.synadia,
    )


def assemble(
    name: str,
    settings: Settings,
    tools: Mapping[str, Tool],
    guards: tuple[Guard, ...],
    model: Model | None,
    planner: Planner | None = None,
    preamble: str = "",
) -> Agent:
    """Build the agent that a worker runs. Its planner chooses its steps, or else its model does."""
    agent, card = settings.agents[name], describe(name, settings)
    if planner:
        card, tools = planner.describe(card), {**tools, **{tool.name: tool for tool in planner.tools_beside(tools)}}
    used = [settings.models[each] for each in (agent.model, *settings.models[agent.model].fallbacks)] if model else []
    models = [(f"{each.provider}/{each.model}", price_of(each)) for each in used]
    rules = {name: DENY if name == INSTRUCTIONS else rule_for_tool(agent, tool) for name, tool in tools.items()}
    distrusted = set(cleaned(agent.untrusted))

    def offer(tool: Tool) -> OfferedTool:
        untrusted = tool.untrusted or not distrusted.isdisjoint(("*", tool.name, f"group:{tool.group}"))
        return OfferedTool(
            tool.spec,
            tool.effect,
            rules[tool.name],
            untrusted,
            tool.scopes,
            tool.output_schema,
            tool.group,
            tool.cites,
            tool.is_part_of_agent,
        )

    offered = tuple(tool for tool in dict.fromkeys([*agent.tools, *tools]) if rules.get(tool, DENY).policy != "deny")
    definition = Definition(
        name=name,
        system=f"{preamble}\n\n{agent.instructions}".replace("\r\n", "\n").strip(),
        models=tuple(model for model, _ in models),
        max_output_tokens=model.max_output_tokens if model else 0,
        result_chars=_WHOLE_RESULT if agent.workflow or agent.code else agent.result_chars,
        tools=tuple(offer(tools[tool]) for tool in offered),
        ask=ASK,
        delegate=DELEGATE if card.delegates else None,
        find_agents=FIND_AGENTS if any(target.startswith("skill:") for target in card.delegates) else None,
        delegates=rules_for_delegates(agent),
        output_schema=_known(agent.output_schema),
        skills=card.skills,
        proposal_seconds=agent.proposal_seconds,
        prices={model: price for model, price in models if price},
        scopes=card.scopes,
        approvers=approvers_of(agent),
        after_untrusted=agent.after_untrusted,
        guardrails={guard.name: guard.options for guard in guards},
        daily_tokens=agent.daily_tokens,
        planner=planner.identity if planner else None,
        handoff=HANDOFF if card.handoffs else None,
        handoffs=rules_for_handoffs(agent),
        research_first=agent.research_first,
        instructions_from=agent.instructions_from.strip() if INSTRUCTIONS in tools else "",
    )
    if model:
        first = within_listed_window(used[0])
        definition = replace(definition, context_window=model.context_window or _window(first))
        if definition.context_window and first.max_output_tokens < model.max_output_tokens:
            definition = replace(definition, first_output_tokens=first.max_output_tokens)
        search = None if planner else search_for(definition.tools, agent.tools, definition.prompt_room)
        definition = replace(definition, tool_search=search)
        reading = FileReading(reader_spec({*tools, *agent.tools}), tuple(sorted(accepts(used[0]))))
        definition, rules[reading.spec.name] = replace(definition, reading=reading), rule_of(agent, "auto")
    listed = tuple(tool for tool in offered if not tools[tool].is_part_of_agent)
    is_guarded = any("before_tool" in guard.phases for guard in guards)
    checked = tuple(name for name, rule in definition.handoffs.items() if is_guarded or not _always_allows(rule))
    card = replace(card, version=version_of(definition), tools=listed, checked_handoffs=checked)
    return Agent(definition, card, tools, rules, guards, model, planner)


def _always_allows(rule: Rule) -> bool:
    return rule.policy == "auto" and not (rule.propose_if or rule.deny_if)


def _known(schema: Json | str | None) -> Json | None:
    """A class's schema is not known until its code is loaded."""
    return None if isinstance(schema, str) else schema


def _limits(given: LimitSettings) -> Limits:
    cost = None if given.cost is None else round(given.cost * MILLIONTHS)
    return Limits(given.hops, given.tasks, given.steps, given.tokens, cost, given.seconds, given.on_budget == "wait")


def _window(first: ModelSettings) -> int | None:
    """A listed window that leaves a prompt no room is left to the provider, whose refusal names the cause."""
    window = listed_window(first)
    return window if window and window > first.max_output_tokens else None
