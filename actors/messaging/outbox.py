"""The messages that a task has to send. They follow from its state and have fixed ids, so anyone can repeat them."""

from collections.abc import Iterator
from functools import partial

from msgspec import Struct, field

from ...events import types as e
from ...events.ids import SYSTEM, Actor, TaskId
from ...events.policy.rights import Approvers
from ...events.task import Task
from ...events.tool_state import change_between
from ...events.trace import span_id, traceparent
from ...events.values import Value
from .commands import ChildEnded, Command, Follow, Proceed, Start, Stop, Tick


class OutgoingCommand(Struct, frozen=True):
    """A command with its address, not yet sealed. One with `due` is a timer for that time."""

    id: str
    to: TaskId
    agent: str
    command: Command
    due: int = 0


class WorkMessage(Value):
    """Asks a worker to run a task. It holds no content, so it is not sealed."""

    v: int
    to: TaskId
    round: int
    agent: str
    slot: str = field(default="", name="turn")
    """The subject on which to free its user's slot, once this round is over."""
    calls_off: bool = False
    """The task has ended, and what it began elsewhere is to be called off."""
    part: str = ""
    recalls: bool = False
    varies: bool = False
    """The task names another model or other instructions than its agent's."""

    @property
    def id(self) -> str:
        return f"{'call off' if self.calls_off else 'work'} {self.to} {self.round}"


class Notice(Value):
    """Says that something waits for a person, and nothing that anyone wrote."""

    v: int
    to: TaskId
    agent: str
    item: str
    kind: str
    approvers: Approvers
    tool: str = ""
    expires: int | None = None
    retry: int = 0

    @property
    def id(self) -> str:
        return f"notice {self.to} {self.item} {self.retry}"


def waiting_items(task: Task | None) -> set[str]:
    """The ids of the task's proposals and questions that wait for a person."""
    if task is None or not task.waits_for_person:
        return set()
    pending = {id for id, proposal in task.proposals.items() if proposal.state == "pending"}
    return pending.union(id for id, question in task.questions.items() if question.open)


def notice_of(task: Task, item: str) -> Notice:
    notice = partial(Notice, 1, task.id, task.agent, item, retry=task.retries)
    if proposal := task.proposals.get(item):
        return notice("proposal", proposal.approvers, proposal.tool, proposal.expires)
    return notice(task.questions[item].kind, task.questions[item].approvers)


def work_to_send(task: Task | None) -> WorkMessage | None:
    if task and task.engages and task.end and task.end.state != "completed":
        return WorkMessage(1, task.id, task.round, task.agent, calls_off=True)
    if task and task.lease is None and task.needs_worker:
        varies = bool((fork := task.start.content.fork) and fork.varies_agent)
        return WorkMessage(
            1, task.id, task.round, task.agent, part=task.start.part, recalls=task.must_recall, varies=varies
        )
    return None


def commands_to_send(task: Task, since: Task | None) -> Iterator[OutgoingCommand]:
    """Yield the commands in the task's outbox, except those that it already had in the state `since`."""
    for child, delegation in task.delegations.items():
        to = task.id.relative(child)
        if task.end and not (since and since.end):
            stop = Stop(SYSTEM, f"its parent task ended as {task.end.state}", start=child_start(task, delegation))
            yield OutgoingCommand(f"stop {to}", to, delegation.agent, stop)
        elif not task.end and not (since and child in since.delegations):
            actor = Actor("ai", delegation.by, task.agent)
            yield OutgoingCommand(f"start {to}", to, delegation.agent, Start(actor, child_start(task, delegation)))
    if task.end and task.id.parent and _settled(task) and not (since and _settled(since)):
        used = (task.tokens_used, task.tasks_used, task.cost_used)
        ended = e.DelegationEnded(task.id.task, task.end.state, *used, task.raised)
        actor = task.actor if task.version else SYSTEM
        state = change_between(task.start.content.state, task.tool_state)
        report = ChildEnded(actor, ended, task.end.error, task.end.content, task.untrusted, state)
        parent_agent = task.start.chain[-1].partition("@")[0]
        yield OutgoingCommand(f"report {task.id}", task.id.relative(task.id.parent), parent_agent, report)
    if task.queued or task.followers:
        yield from _between_missions(task, since)
    for due in _due_times(task) - _due_times(since):
        yield OutgoingCommand(f"tick {task.id} {due} {task.retries}", task.id, task.agent, Tick(SYSTEM), due)


def _between_missions(task: Task, since: Task | None) -> Iterator[OutgoingCommand]:
    user, mission = task.id.user, task.id.mission
    if task.queued and not task.end and not (since and since.queued == task.queued):
        # With its round, so that it is told again each time it has looked and still waits.
        follow = Follow(SYSTEM, f"{mission} {task.round}")
        yield OutgoingCommand(f"follow {task.id} {task.round}", TaskId(user, task.queued.behind), task.agent, follow)
    told = since.followers if since and since.end else frozenset()
    for follower in task.followers - told if task.end else ():
        to = TaskId(user, follower.partition(" ")[0])
        yield OutgoingCommand(
            f"proceed {user} {follower} {mission} {task.retries}", to, task.agent, Proceed(SYSTEM, mission)
        )


def child_start(parent: Task, delegation: e.TaskDelegated) -> e.TaskStarted:
    return e.TaskStarted(
        agent=delegation.agent,
        limits=delegation.limits,
        trace=traceparent(parent, span_id(parent, f"task {delegation.child}")),
        parent_span=parent.span_id,
        trace_state=parent.start.trace_state,
        chain=(*parent.start.chain, delegation.by),
        conversation=parent.start.conversation,
        content=delegation.content,
        untrusted=delegation.untrusted,
        via=parent.start.via,
        part=delegation.part,
        takes_over=delegation.hands_off,
    )


def _settled(task: Task) -> bool:
    """Whether the task and its children have ended. Only then is it known what it used."""
    return task.end is not None and not task.delegations


def _due_times(task: Task | None) -> set[int]:
    if task is None or task.end:
        return set()
    expiries = [each.expires for each in task.proposals.values() if each.expires and each.state == "pending"]
    return set(filter(None, (task.deadline, task.retry_at, task.queued.until if task.queued else None, *expiries)))
