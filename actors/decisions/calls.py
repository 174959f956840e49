"""What becomes of each call a model asks for. Rights and policy are applied here."""

import copy
from collections.abc import Callable
from typing import TypeVar

from msgspec import json, to_builtins

from ...base.decoding import decoded
from ...base.errors import RemitError, suggestion
from ...base.json import Json, parse_json
from ...base.text import quoted
from ...events import types as e
from ...events.change import Change
from ...events.content import Arguments, Asked, CallResult
from ...events.definition import matches
from ...events.policy.rights import EVERYTHING
from ...events.policy.rules import Rule
from ...events.task import Call, Task
from ...events.values import INSTRUCTIONS
from ...tools.base import Tool
from ...tools.guardrail import Check
from .builtin_tools import (
    DELEGATE,
    HANDOFF,
    AskArguments,
    DelegateArguments,
    FindAgentsArguments,
    FindToolsArguments,
    HandoffArguments,
    read_as,
)
from .context import DecisionContext, NeedsScreeningError
from .delegation import check_delegation, delegate
from .distrust import addresses_not_given, distrust
from .guardrails import screen_call
from .handoff import check_handoff, hand_off
from .outcomes import finish_call, next_question
from .reading import is_reader
from .tool_offer import reader_for, toolbox_of
from .tool_state import waits_for_state

T = TypeVar("T")

_OUTCOMES: dict[str, e.Outcome] = {"denied": "denied", "forbidden": "denied", "refused": "refused"}
_OUTCOMES |= {"blocked": "blocked"}
_MOST_FOUND = 10
_MOST_TOOLS_FOUND = 8


def dispatch(change: Change, context: DecisionContext) -> None:
    """Start, propose or refuse each new call. An approved one passes the same checks again, as they are today."""
    delegations: list[tuple[Call, DelegateArguments]] = []
    unscreened: list[Check] = []
    for call in change.task.calls:
        if call.status in ("new", "approved") and waits_for_state(change.task, call, context.agent.tools):
            continue
        try:
            if call.status in ("new", "approved") and (wanted := take_up(change, context, call)):
                delegations.append((call, wanted))
        except NeedsScreeningError as needed:
            unscreened += needed.checks
    if unscreened:
        raise NeedsScreeningError(unscreened)
    if not delegations:
        return
    # Those that still wait for approval have a claim on the budget too.
    sharing = len(delegations) + sum(c.tool == "delegate" and c.status == "proposed" for c in change.task.calls)
    for done, (call, wanted) in enumerate(delegations):
        delegate(change, context.agent, call, wanted, sharing - done, addresses_not_given(change.task, context, wanted))


def take_up(change: Change, context: DecisionContext, call: Call) -> DelegateArguments | None:
    """Apply rights and policy to one call.

    Returns a delegation that may go ahead, which waits for the others of its step to be counted.
    """
    try:
        if call.tool == "ask":
            asked = read_as(AskArguments, arguments_of(call), "bad_arguments", "bad arguments for ask")
            choices = planner.choices_for(change.task, call) if (planner := context.agent.planner) else ()
            change.add(e.QuestionAsked(call.id, next_question(change.task), Asked(asked.question, choices)))
        elif call.tool == "find_agents" and context.agent.definition.find_agents:
            query = read_as(
                FindAgentsArguments, arguments_of(call), "bad_arguments", "bad arguments for find_agents"
            ).skill
            found = [peer for peer in change.task.peers if matches(peer, query)][:_MOST_FOUND]
            finish_call(change, call, "ok", json.encode(found).decode() if found else "No agent matches.")
        elif call.tool == "find_tools" and context.agent.definition.tool_search:
            _find_tools(change, context, call)
        elif call.tool == INSTRUCTIONS and call.tool in context.agent.tools and not change.task.steps:
            change.add(e.CallStarted(call.id, call.tool, "read", call.attempt + 1))
        elif call.tool == "delegate":
            return _permitted(change, context, call, DelegateArguments, check_delegation)
        elif call.tool == "handoff" and context.agent.definition.handoff:
            if wanted := _permitted(change, context, call, HandoffArguments, check_handoff):
                hand_off(change, context.agent, call, wanted)
        else:
            _take_up_tool(change, context, call)
    except RemitError as error:
        finish_call(change, call, _OUTCOMES.get(error.code, "invalid"), error.message)
    return None


def arguments_of(call: Call) -> Json:
    if call.arguments is not None:
        return call.arguments
    return parse_json(call.request.arguments, f"the text of the arguments for {call.tool}")


def _find_tools(change: Change, context: DecisionContext, call: Call) -> None:
    query = read_as(FindToolsArguments, arguments_of(call), "bad_arguments", "bad arguments for find_tools").query
    toolbox = toolbox_of(change.task, context.agent.definition)
    best = toolbox.index.search(query)[:_MOST_TOOLS_FOUND]
    fitting = {*toolbox.always, *toolbox.fitting(best)}
    found = tuple(name for name in best if name in fitting)
    text = f"Best match first: {', '.join(found)}. Call them like any tool." if found else "No tool matches."
    finish_call(change, call, "ok", CallResult(text, tools=found))


def _take_up_tool(change: Change, context: DecisionContext, call: Call) -> None:
    agent = context.agent
    if (tool := agent.tools.get(call.tool)) is None or call.tool == INSTRUCTIONS:
        toolbox = toolbox_of(change.task, agent.definition)
        offered = [*(name for name in agent.card.tools if name in toolbox.tools), "ask"]
        offered += [*(["delegate"] if agent.card.delegates else []), *(spec.name for spec in toolbox.find_tools)]
        offered += [spec.name for spec in reader_for(change.task, agent.definition)]
        name = call.request.name
        raise RemitError("unknown_tool", f"there is no tool {quoted(name)}; {suggestion(name, offered)}")
    if is_reader(agent, tool.name):
        _take_up_read(change, context, call, tool)
        return
    if (rule := agent.rules[tool.name]).policy == "deny":
        raise RemitError("denied", f"{agent.name} may not use {tool.name}: its policy denies it")
    if call.is_inline:  # What it does is checked call by call.
        (tool := copy.copy(tool)).effect = "read"
    _check_rights(change, context, tool)
    tool = tool.for_user(context.user, change.now)
    arguments = tool.validate(arguments_of(call))
    screened, reason = screen_call(change, context, call, arguments)
    if screened != arguments:
        arguments = tool.validate(screened)
    reason = distrust(change, context, call, tool, arguments) or reason
    if tool.effect != "read" and change.task.start.content.fork:
        reason = "; ".join(filter(None, ("it is a write in a fork, whose origin may have made it already", reason)))
    judged = tool.with_defaults(arguments) if rule.propose_if or rule.deny_if else arguments
    if not _may_run(change, context, call, rule, arguments, judged, reason):
        return
    if call.is_inline:
        finish_call(change, call, "ok", "[It runs as part of the agent's code. Any steps that it makes follow.]")
    else:
        change.add(e.CallStarted(call.id, tool.name, tool.effect, call.attempt + 1))


def _take_up_read(change: Change, context: DecisionContext, call: Call, tool: Tool) -> None:
    """Start a read of what the task already has. It reaches nothing outside, so no rule or right applies."""
    arguments, reason = tool.validate(arguments_of(call)), ""
    if change.task.steps:  # The reads of step 0 are no model's choice.
        screened, reason = screen_call(change, context, call, arguments)
        arguments = tool.validate(screened)
    if _may_run(change, context, call, context.agent.rules[tool.name], arguments, arguments, reason):
        change.add(e.CallStarted(call.id, tool.name, tool.effect, call.attempt + 1))


def _check_rights(change: Change, context: DecisionContext, tool: Tool) -> None:
    rights = context.rights(change.task)
    if not tool.is_part_of_agent:
        rights.check_tool(tool.name, tool.group)
    if tool.effect != "read":
        rights.check_write(tool.name)
    if tool.scopes and EVERYTHING not in (allowed := rights.data_scopes(context.agent.definition.scopes)):
        for scope in tool.scopes:
            if scope not in allowed:
                has = ", ".join(sorted(allowed)) or "none"
                raise RemitError("forbidden", f"{tool.name} needs the data scope {scope}, and this task has: {has}")


def _permitted(
    change: Change,
    context: DecisionContext,
    call: Call,
    kind: type[T],
    check: Callable[[Task, DecisionContext, T], tuple[T, Rule]],
) -> T | None:
    """Check a delegation or a handoff, which goes ahead unless it must wait for approval."""

    def checked(arguments: Json) -> tuple[T, Rule, Json]:
        wanted = read_as(kind, arguments, "bad_arguments", f"bad arguments for {call.tool}")
        wanted, rule = check(change.task, context, wanted)
        return wanted, rule, to_builtins(wanted)

    spec = DELEGATE if call.tool == "delegate" else HANDOFF
    wanted, rule, shown = checked(decoded(spec.parameters, arguments_of(call)))
    screened, reason = screen_call(change, context, call, shown)
    if screened != shown:
        wanted, rule, shown = checked(screened)
    return wanted if _may_run(change, context, call, rule, shown, shown, reason) else None


def _may_run(
    change: Change, context: DecisionContext, call: Call, rule: Rule, arguments: Json, judged: Json, reason: str
) -> bool:
    """Whether the call may run now under its rule.

    `judged` is what the rule's conditions look at. A `reason` calls for approval whatever the rule says.
    """
    task, agent = change.task, context.agent
    policy, condition = rule.apply(judged)
    reason = reason or ("the agent's code asks for approval" if call.needs_approval else "")
    if policy == "deny":
        given = quoted(judged.get(condition.path[0])) if condition else ""
        raise RemitError("denied", f"{agent.name} may not use {call.tool} where {condition}; it was given {given}")
    # A redaction has taken the approval away, and one that other people gave does not count for these.
    current = task.call(call.id) or call
    if (policy == "auto" and not reason) or current.approval == rule.approvers:
        return True
    seconds = agent.definition.proposal_seconds
    expires = None if seconds is None else change.now + int(seconds * 1e6)
    repeat = "this call was started before, and may have taken effect" if call.attempt else ""
    reason = "; ".join(filter(None, (repeat, condition and str(condition), reason)))
    content = Arguments(arguments, task.current_step.reply.text if task.current_step else "", reason)
    proposal = f"{task.id.task}.p{len(task.proposals) + 1}"
    change.add(e.CallProposed(call.id, call.tool, proposal, expires, content, rule.approvers))
    return False
