"""What untrusted content means for a later call: a write waits, and so does a read of an address that nobody gave."""

from ...base.errors import RemitError
from ...base.json import Json
from ...base.text import quoted
from ...config.mcp import DIRECT_AGENT
from ...events import types as e
from ...events.change import Change
from ...events.content import Ruling
from ...events.given_addresses import given_at_start, given_since
from ...events.policy.addresses import addresses_given, addresses_used
from ...events.task import Call, Task
from ...tools.base import Tool
from ...tools.builtin import BuiltinTool
from ...tools.research.settings import GROUP as RESEARCH
from .builtin_tools import DelegateArguments
from .context import DecisionContext, NeedsEarlierError

AFTER_UNTRUSTED = "after_untrusted"
_SEARCHES = ("research", "web_search")
"""Their arguments go to the operator's search servers, and to no address that they name."""


def distrust(change: Change, context: DecisionContext, call: Call, tool: Tool, arguments: Json) -> str:
    """Return why the call needs approval, if whoever asked for it had read an outsider's words. Raises to refuse it."""
    task, agent = change.task, context.agent
    step, policy = task.current_step, agent.definition.after_untrusted
    # What is sent to a remote agent comes from its task or its user, whatever it has answered since.
    if not (step and step.untrusted) or policy == "auto" or (agent.card.remote and not task.start.untrusted):
        return ""
    reason, why = "it follows untrusted content", "it changes things, and "
    if tool.effect == "read":
        is_research = isinstance(tool, BuiltinTool) and tool.group == RESEARCH
        used = set[str]() if is_research and tool.name in _SEARCHES else addresses_used(arguments)
        if not (unknown := _not_given(task, context, used)):
            return ""
        reason, why = f"{reason}, and the task was not given the address {quoted(min(unknown))}", ""
        # A model can go on without the page, so research needs nobody to attend it.
        if is_research and agent.model and agent.rules[tool.name].apply(arguments)[0] == "auto" and not call.approval:
            policy, reason = "deny", f"{reason}. Use an address exactly as the user or a result gave it, or search"
    verdict = "ask" if policy == "propose" else "block"
    if verdict == "block" or call.approval is None:
        change.add(
            e.GuardrailRuled(AFTER_UNTRUSTED, "before_tool", verdict, step.number, call.id, content=Ruling(reason))
        )
    if verdict == "block":
        raise RemitError("blocked", f"{call.tool} did not run: {why}{reason}")
    return reason


def addresses_not_given(task: Task, context: DecisionContext, wanted: DelegateArguments) -> tuple[str, ...]:
    """The addresses that a delegation names and cannot give, since this task was not given them itself."""
    if not (task.current_step and task.current_step.untrusted):
        return ()
    named = addresses_given([wanted.objective, wanted.context, wanted.inputs])
    return tuple(sorted(_not_given(task, context, named)))


def _not_given(task: Task, context: DecisionContext, addresses: set[str]) -> set[str]:
    if not addresses:
        return addresses
    if task.steps not in context.given:
        context.given[task.steps] = _given(task, context)
    if not ((unknown := addresses - context.given[task.steps]) and task.recalled and task.recalled.tasks):
        return unknown
    if context.earlier is None:
        raise NeedsEarlierError(task)
    return unknown - context.earlier


def _given(task: Task, context: DecisionContext) -> set[str]:
    agent, inputs = context.agent, task.start.content.inputs
    definition = agent.definition
    specs = [[tool.spec.description, tool.spec.parameters] for tool in definition.tools]
    configured = addresses_given(
        [definition.system, specs, definition.planner, agent.planner and agent.planner.written]
    )
    if task.agent == DIRECT_AGENT:  # Its other inputs are the call itself.
        listed = inputs.get("given")
        return configured | {each for each in (listed if isinstance(listed, list) else ()) if isinstance(each, str)}
    return configured | given_at_start(task) | given_since(task)
