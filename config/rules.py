"""From an agent's table to its one rule for each tool and delegate."""

from ..base.errors import suggestion
from ..base.text import quoted
from ..base.validation import Location, MismatchError
from ..events.policy.rights import Approvers
from ..events.policy.rules import Condition, Rule, parse_condition
from ..events.values import Policy
from ..tools.base import Tool
from ..tools.records.tools import RecordTool
from .agents import AgentSettings, RuleSettings
from .modules import modules_named
from .users import cleaned


def rule_for_tool(agent: AgentSettings, tool: Tool) -> Rule:
    """The agent's rule for a tool. A rule for the tool beats one for its group, which beats the agent's default."""
    if tool.is_memory and not agent.memory:
        return rule_of(agent, "deny")
    default = "auto" if tool.is_part_of_agent else agent.default_policy
    if isinstance(tool, RecordTool):  # No default policy opens a user's records.
        default = "deny" if tool.group not in modules_named(agent) else "auto" if tool.effect == "read" else "propose"
    return rule_of(agent, agent.tools.get(tool.name) or agent.groups.get(tool.group) or default)


def rules_for_delegates(agent: AgentSettings) -> dict[str, Rule]:
    return {cleaned([name])[0]: rule_of(agent, given) for name, given in agent.delegates.items()}


def rules_for_handoffs(agent: AgentSettings) -> dict[str, Rule]:
    rules = {name.strip(): rule_of(agent, given) for name, given in agent.handoffs.items()}
    return {name: rule for name, rule in rules.items() if rule.policy != "deny"}


def approvers_of(agent: AgentSettings, rule: RuleSettings | None = None) -> Approvers:
    who = agent.approvers if rule is None or rule.approvers is None else rule.approvers
    return Approvers(
        cleaned(who), agent.owner_approves if rule is None or rule.owner_approves is None else rule.owner_approves
    )


def rule_of(agent: AgentSettings, given: Policy | RuleSettings, location: Location = ()) -> Rule:
    """Build a rule from a policy or its long form. Raises MismatchError only for settings that were not checked."""
    settings = RuleSettings(given) if isinstance(given, str) else given
    approvers = approvers_of(agent, settings)
    if not (approvers.owner or approvers.who):
        raise MismatchError(location, "with owner_approves = false, 'approvers' must name someone")
    propose_if = _conditions(settings.propose_if, (*location, "propose_if"))
    return Rule(settings.policy, propose_if, _conditions(settings.deny_if, (*location, "deny_if")), approvers)


def check_arguments_named(rule: Rule, arguments: set[str], location: Location) -> None:
    for condition in (*rule.propose_if, *rule.deny_if):
        if (name := condition.path[0]) not in arguments:
            raise MismatchError(location, f"there is no argument {quoted(name)}; {suggestion(name, arguments)}")


def _conditions(given: str | tuple[str, ...], location: Location) -> tuple[Condition, ...]:
    conditions: list[Condition] = []
    for text in [given] if isinstance(given, str) else given:
        try:
            conditions.append(parse_condition(text))
        except ValueError as error:
            raise MismatchError(location, f"{quoted(text)}: {error}") from None
    return tuple(conditions)
