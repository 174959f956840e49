"""Whether a task may have a child, and what share of its budget goes into escrow for it."""

from msgspec.structs import replace

from ...base.errors import RemitError, suggestion
from ...base.text import quoted
from ...events import types as e
from ...events.change import Change
from ...events.content import Assignment, Fork, Peer
from ...events.policy.rules import Rule
from ...events.sources import Source
from ...events.task import Call, Task
from .budget import money, reservation
from .builtin_tools import AskedLimits, DelegateArguments, narrowed
from .context import Agent, DecisionContext
from .hops import agents_above
from .inputs import check_inputs, files_named_in
from .outcomes import finish_call

_ANSWER_TOKENS = 256
"""Kept back for reading each child's answer, on top of whatever the child returns unused."""


def check_delegation(task: Task, context: DecisionContext, wanted: DelegateArguments) -> tuple[DelegateArguments, Rule]:
    """Raises unless the delegation is allowed. Returns it with agent and skill as they are configured."""
    if _is_for_part(context.agent, wanted):
        check_hop(task)
        files_named_in(wanted.inputs, task.files)
        return wanted, Rule("auto")
    refusals: list[RemitError] = []
    for peer, skill in _candidates(task, context.agent, wanted):
        try:
            return replace(wanted, agent=peer.name, skill=skill), _check(task, context, wanted, peer, skill)
        except RemitError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _is_for_part(agent: Agent, wanted: DelegateArguments) -> bool:
    return agent.planner is not None and wanted.agent == agent.name and wanted.skill in agent.parts


def check_hop(task: Task) -> None:
    if task.hop >= (hops := task.limits.hops):
        raise RemitError("refused", f"refused: this would be hop {task.hop + 1}, and the hop limit is {hops}")


def _candidates(task: Task, agent: Agent, wanted: DelegateArguments) -> list[tuple[Peer, str]]:
    name, skill, peers = wanted.agent.strip(), wanted.skill.strip(), task.peers
    if not (name or skill):
        raise RemitError("bad_arguments", "bad arguments for delegate: it needs 'agent' or 'skill'")
    if name:
        peers = [p for p in peers if p.name == name] or [p for p in peers if p.name.casefold() == name.casefold()]
        if not peers:
            hint = suggestion(name, (peer.name for peer in task.peers))
            raise RemitError("denied", f"{agent.name} may not delegate to {quoted(name)}; {hint}")
    if not skill:
        return [(peers[0], "")]
    offered = [(peer, found.name) for peer in peers for found in peer.skills]
    if fitting := [(peer, found) for peer, found in offered if found.casefold() == skill.casefold()]:
        return fitting
    hint = suggestion(skill, (found for _, found in offered))
    raise RemitError("denied", f"no agent that {agent.name} may delegate to has the skill {quoted(skill)}; {hint}")


def _check(task: Task, context: DecisionContext, wanted: DelegateArguments, peer: Peer, skill: str) -> Rule:
    agent, name = context.agent, peer.name
    if (rule := agent.definition.rule_for_delegate(name, skill)).policy == "deny":
        skills = ", ".join(found.name for found in peer.skills)
        raise RemitError("denied", f"{agent.name} may delegate to {name} only by 'skill', one of: {skills}")
    _check_way(task, context, name)
    files_named_in(wanted.inputs, task.files)
    check_inputs(peer, skill, wanted.inputs)
    return rule


def _check_way(task: Task, context: DecisionContext, agent: str) -> None:
    context.rights(task).check_agent(agent)
    if agent in (chain := [*agents_above(task), task.agent]):
        raise RemitError("refused", f"refused: {' -> '.join([*chain, agent])} would be a cycle")
    check_hop(task)


def fork_for_others(task: Task) -> Fork | None:
    """Return what of a fork passes to another agent, which keeps its own model and instructions."""
    return task.start.content.fork and Fork()


def delegate(
    change: Change, agent: Agent, call: Call, wanted: DelegateArguments, sharing: int, made_up: tuple[str, ...]
) -> None:
    """Start a child task. `sharing` counts this delegation and those of its step that have yet to get their share."""
    task, limits = change.task, change.task.limits
    own_tokens, own_cost = reservation(task, agent, _ANSWER_TOKENS * (len(task.delegations) + sharing))
    tasks_left, tokens_left = limits.tasks - task.tasks_used, limits.tokens - task.tokens_used - own_tokens
    cost_left = None if limits.cost is None else limits.cost - task.cost_used - own_cost
    sharing = max(1, min(sharing, tasks_left))
    if tasks_left < 1:
        finish_call(change, call, "refused", f"refused: the task limit of {limits.tasks} leaves room for no more")
    elif tokens_left < sharing:
        finish_call(change, call, "refused", f"refused: the token limit of {limits.tokens} leaves none to pass on")
    elif cost_left is not None and cost_left < 0:
        limit = money(limits.cost or 0)
        finish_call(change, call, "refused", f"refused: the cost limit of {limit} leaves nothing to pass on")
    else:
        # A child needs no deadline of its own: its parent's cancels it.
        share = replace(limits, tasks=-(-tasks_left // sharing), tokens=tokens_left // sharing, seconds=None)
        share = replace(share, cost=cost_left and cost_left // sharing)
        part = wanted.skill if _is_for_part(agent, wanted) else ""
        content = Assignment(
            wanted.objective,
            context=wanted.context,
            inputs=wanted.inputs,
            files=files_named_in(wanted.inputs, task.files),
            skill="" if part else wanted.skill,
            sources=_sources_named(task, wanted),
            ceiling=narrowed(task.start.content.ceiling, wanted.scope),
            fork=task.start.content.fork if part else fork_for_others(task),
            made_up=made_up,
        )
        given = (wanted.limits or AskedLimits()).within(share, task.hop + 1)
        # Whether people are asked for more budget is the owner's choice, not a model's.
        child, given = f"{task.id.task}-{task.children + 1}", replace(given, waits=given.waits and limits.waits)
        change.add(e.TaskDelegated(call.id, child, wanted.agent, agent.actor.id, given, content, task.untrusted, part))


def _sources_named(task: Task, wanted: DelegateArguments) -> tuple[Source, ...]:
    told = f"{wanted.objective} {wanted.context} {wanted.inputs}" if task.sources else ""
    return tuple(source for url, source in task.sources.items() if url in told)
