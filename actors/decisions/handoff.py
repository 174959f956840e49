"""Passing the conversation on: a child task gets all that is left, and its end is its parent's."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ...base.errors import RemitError, suggestion
from ...base.text import quoted
from ...events import types as e
from ...events.change import Change
from ...events.definition import Card
from ...events.policy.rules import Rule
from ...events.task import Call, Task
from .builtin_tools import HandoffArguments
from .context import Agent, DecisionContext
from .delegation import check_hop, fork_for_others
from .inputs import check_inputs
from .outcomes import finish_call


class Passage(Struct, frozen=True):
    """How a task handed the conversation on."""

    skipped: tuple[str, ...] = ()
    """The agents in between, where it went straight to one that an earlier turn had reached."""
    was_approved: bool = False


def check_handoff(task: Task, context: DecisionContext, wanted: HandoffArguments) -> tuple[HandoffArguments, Rule]:
    """Raises unless it is allowed. Returns it with the agent's name as it is configured.

    It may lead back to an earlier agent, since the hop limit ends every round trip.
    """
    rules, name = context.agent.definition.handoffs, wanted.agent.strip()
    # Where it skips agents, the rule is that of the first, and the user needs the right to them all.
    first, *others = _resumed_way(task, name) or (name,)
    allowed = {peer.name: peer for peer in task.successors if peer.name in rules}
    if (peer := allowed.get(first) or {key.casefold(): p for key, p in allowed.items()}.get(first.casefold())) is None:
        raise RemitError("denied", f"{task.agent} may not hand off to {quoted(first)}; {suggestion(first, allowed)}")
    if len(task.calls) > 1:
        raise RemitError("refused", "refused: a handoff must be the only call of its reply")
    if peer.name == task.agent:
        raise RemitError("refused", f"refused: {task.agent} has the conversation already")
    for agent in (peer.name, *others):
        context.rights(task).check_agent(agent)
    check_hop(task)
    check_inputs(peer, "", task.start.content.inputs)
    rule = rules[peer.name]
    if others:  # Its conditions were written for a handoff to the first.
        policy, _ = rule.apply({"agent": peer.name, "reason": wanted.reason})
        rule = Rule(policy, approvers=rule.approvers)
    return replace(wanted, agent=others[-1] if others else peer.name), rule


def passage_of(task: Task) -> Passage:
    if not task.successor:
        return Passage()
    stops = task.recalled.handed_to if task.recalled else ()
    return Passage(_resumed_way(task, stops[0])[:-1] if stops else (), any(call.approval for call in task.calls))


def way_after(chain: Sequence[tuple[str, Passage]]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return a follow-up's `way` and `handed_to`, given the agents of the turn before it."""
    needs_approval: dict[str, bool] = {}
    for agent, passage in chain:
        for name in (agent, *passage.skipped):
            while name in needs_approval:  # It came back, so the agents since then are no longer on the way.
                needs_approval.popitem()
            needs_approval[name] = passage.was_approved and name == agent
    way = tuple(needs_approval)[1:]
    return way, (*(name for name in way[:-1] if needs_approval[name]), *way[-1:])


def may_follow(card: Card, following: Card, inputs: Any) -> bool:
    """Whether one agent could still hand a conversation with these inputs to the other."""
    try:
        check_inputs(following, "", inputs)
    except RemitError:
        return False
    return following.name in card.handoffs


def way_on(above: Task | None, agent: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return what is left of a follow-up's `way` and `handed_to` for the agent that has just taken it over."""
    if not (above and above.recalled and above.steps == 0 and above.recalled.handed_to[:1] == (agent,)):
        return (), ()
    return above.recalled.way[len(_resumed_way(above, agent)) :], above.recalled.handed_to[1:]


def _resumed_way(task: Task, agent: str) -> tuple[str, ...]:
    """The agents up to this one, if it is where a follow-up goes before any model is asked."""
    recalled = task.recalled
    if not (recalled and task.steps == 0 and recalled.handed_to[:1] == (agent,) and agent in recalled.way):
        return ()
    return recalled.way[: recalled.way.index(agent) + 1]


def hand_off(change: Change, agent: Agent, call: Call, wanted: HandoffArguments) -> None:
    task, limits = change.task, change.task.limits
    cost = None if limits.cost is None else max(limits.cost - task.cost_used, 0)
    left = replace(limits, tasks=limits.tasks - task.tasks_used, tokens=limits.tokens - task.tokens_used, cost=cost)
    if left.tasks < 1 or left.tokens < 1:
        finish_call(change, call, "refused", "refused: the mission's limits leave no task or no tokens to pass on")
        return
    context = f"{task.agent} handed this conversation to you. {wanted.reason}".strip()
    content = replace(task.start.content, title="", skill="", context=context, files=tuple(task.files.values()))
    content = replace(content, fork=fork_for_others(task))
    content = replace(content, sources=tuple(task.sources.values()))
    child, given = f"{task.id.task}-{task.children + 1}", replace(left, seconds=None)
    if _resumed_way(task, wanted.agent):  # Reaching the current agent takes none of the turn's hops.
        given = replace(given, hops=given.hops + 1)
    change.add(
        e.TaskDelegated(call.id, child, wanted.agent, agent.actor.id, given, content, task.untrusted, hands_off=True)
    )
