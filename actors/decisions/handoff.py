"""Passing the conversation on for good: a child task gets all that is left, and its end is its parent's."""

from msgspec.structs import replace

from ...base.errors import RemitError, suggestion
from ...base.text import quoted
from ...events import types as e
from ...events.change import Change
from ...events.policy.rules import Rule
from ...events.task import Call, Task
from .builtin_tools import HandoffArguments
from .context import Agent, DecisionContext
from .delegation import check_way, fork_for_others
from .inputs import check_inputs
from .outcomes import finish_call


def check_handoff(task: Task, context: DecisionContext, wanted: HandoffArguments) -> tuple[HandoffArguments, Rule]:
    """Raises unless it is allowed. Returns it with the agent's name as it is configured."""
    rules, name = context.agent.definition.handoffs, wanted.agent.strip()
    allowed = {peer.name: peer for peer in task.successors if peer.name in rules}
    if (peer := allowed.get(name) or {key.casefold(): p for key, p in allowed.items()}.get(name.casefold())) is None:
        raise RemitError("denied", f"{task.agent} may not hand off to {quoted(name)}; {suggestion(name, allowed)}")
    if len(task.calls) > 1:
        raise RemitError("refused", "refused: a handoff must be the only call of its reply")
    check_way(task, context, peer.name)
    check_inputs(peer, "", task.start.content.inputs)
    return replace(wanted, agent=peer.name), rules[peer.name]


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
    change.add(
        e.TaskDelegated(call.id, child, wanted.agent, agent.actor.id, given, content, task.untrusted, hands_off=True)
    )
