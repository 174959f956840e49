"""Taking a task over and handing it back, as pure decisions."""

from typing import Literal

from ...base.errors import RemitError
from ...events import types as e
from ...events.change import Change
from ...events.content import Peers, Text
from ...events.definition import Card
from ...events.task import Lease, Task
from .calls import take_up
from .context import Agent, DecisionContext
from .inputs import check_inputs
from .outcomes import doubt_call, end_task, lose_request, next_question
from .peers import peers_among, successors_among
from .tool_offer import rights_to_tools

PARKED_AT = 5
SUSPECT_AT = 2
"""Both count a task's takeovers without progress."""


def may_claim(task: Task | None, round: int, lease: Lease) -> bool:
    """Whether a work message of this round may take the task: it is free, or held by an earlier delivery of it."""
    if task is None or task.end or task.round != round or task.is_parked:
        return False
    held = task.lease
    return held is None or (held.sequence == lease.sequence and held.delivery < lease.delivery)


def claim(change: Change, context: DecisionContext, lease: Lease, cards: list[Card]) -> None:
    """Take the task's lease, and deal with the calls that its last worker left in flight."""
    agent = context.agent
    before, version = change.task, agent.card.version
    change.add(e.TaskClaimed(lease.worker, lease.sequence, lease.delivery, version))
    note_version(change, before.version, agent)
    peers = peers_among(cards, agent.definition, context.rights(before)), successors_among(cards, agent.definition)
    rights = rights_to_tools(agent.definition, context.rights(before))
    if (*peers, rights) != (before.peers, before.successors, before.rights):
        change.add(e.PeersListed(Peers(*peers, rights)))
    if not before.version:
        try:
            # Whoever sent it may not have known the schema yet.
            check_inputs(agent.card, before.start.content.skill, before.start.content.inputs)
        except RemitError as error:
            end_task(change, "rejected", error.code, error.message)
    abandon(change)
    if change.task.takeovers >= PARKED_AT:
        park(change, "crashes", f"Its worker was lost {PARKED_AT} times in a row, last during {_in_flight(before)}.")
        return
    for call in change.task.calls:
        if call.status == "running":
            if (tool := agent.tools.get(call.tool)) and tool.effect == "write":
                doubt_call(change, call, timed_out=False)  # It has become a write since it was started.
            else:
                take_up(change, context, call)


def note_version(change: Change, before: str, agent: Agent) -> None:
    if before not in ("", agent.card.version):
        change.add(e.AgentChanged(before, agent.card.version))


def abandon(change: Change) -> None:
    """Records that nobody will report on what is in flight. Calls that are safe to repeat stay "running"."""
    lose_request(change, "interrupted")
    for call in change.task.calls:
        if call.status == "running" and call.effect == "write":
            doubt_call(change, call, timed_out=False)


def release_if_idle(change: Change) -> None:
    task = change.task
    busy = task.request or "running" in [call.status for call in task.calls]
    if not task.end and (task.is_parked or not busy):
        change.add(e.TaskReleased())


def park(change: Change, cause: Literal["crashes", "restored"], reason: str) -> None:
    """Hold the task until a person resumes it or gives it up."""
    change.add(e.TaskParked(next_question(change.task), cause, Text(f"{reason} Answer 'resume' or 'give up'.")))


def _in_flight(task: Task) -> str:
    if task.request:
        return f"the model call of step {task.request.step}"
    calls = [f"{call.tool} (call {call.id})" for call in task.calls if call.status == "running"]
    return ", ".join(calls) or f"step {task.steps}"
