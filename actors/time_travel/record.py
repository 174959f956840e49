"""All that a mission's journal holds, and the state of a task at any point of it."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...base.errors import RemitError, RemovedError
from ...base.text import quoted
from ...broker.deployment import Deployment
from ...broker.stores.journal import JournalEntry, replay
from ...broker.stores.missions import read_mission
from ...events import types as e
from ...events.fold import fold
from ...events.ids import NOTICES, ROOT, TaskId
from ...events.task import Task


@dataclass(frozen=True)
class MissionHistory:
    """The commits of all of a mission's tasks, from which any past state can be rebuilt."""

    root: TaskId
    chains: dict[str, list[JournalEntry]]

    @property
    def tasks(self) -> list[str]:
        return [task for task, entries in self.chains.items() if entries and task != NOTICES]

    @property
    def forked(self) -> e.TaskForked | None:
        return next((event for event in self.chains[ROOT][0].events if isinstance(event, e.TaskForked)), None)

    def history(self, task: str) -> Iterator[tuple[e.Event, Task]]:
        """Each event, with the state that it led to."""
        if task not in self.tasks:
            raise RemitError("not_found", f"mission {quoted(self.root.mission)} has no task {quoted(task)}")
        id, state = self.root.relative(task), None
        for entry in self.chains[task]:
            for event in entry.events:
                yield event, (state := fold(id, state, [event], entry.head.clock))

    def latest(self, task: str) -> Task:
        state = replay(self.root.relative(task), None, self.chains[task])
        assert state is not None
        return state

    def after_each_step(self, task: str) -> dict[int, Task]:
        """Return what `after_step` gives for each step that the task has, in one pass."""
        found: dict[int, Task] = {}
        step = 0
        for event, state in self.history(task):
            if isinstance(event, e.TaskForked):
                found, step = {}, event.step
            elif isinstance(event, e.ModelRequested | e.CallsPlanned):
                step = max(step, event.step)
            found[step] = state
        return {step: state for step, state in found.items() if state.steps >= step}

    def after_step(self, task: str, step: int) -> Task:
        """Return the task just before its next step began, or as it is now if none did."""
        found = None
        for event, state in self.history(task):
            if isinstance(event, e.TaskForked) and step < event.step:
                begins = f"mission {self.root.mission} is a fork that begins at step {event.step}"
                raise RemitError("not_found", f"{begins}; for an earlier step, name its origin, {event.origin}")
            if isinstance(event, e.ModelRequested | e.CallsPlanned) and event.step > step:
                break
            found = state
        assert found is not None
        if found.steps < step:
            raise RemitError("not_found", f"task {task} has no step {step}; it has made {found.steps}")
        return found


async def read_record(deployment: Deployment, id: TaskId) -> MissionHistory:
    root = id.relative(ROOT)
    try:
        key = await deployment.keys.for_mission(id.user, id.mission)
        chains = await read_mission(deployment.journal, root, key) if key else {}
    except RemovedError:
        chains = {}
    if not chains.get(ROOT):
        raise RemitError("not_found", f"there is no mission {quoted(id.mission)}")
    return MissionHistory(root, chains)


def nodes_of(task: Task) -> list[str]:
    """For each call of a workflow's current step, its node. Empty for any other task."""
    notes = task.notes or {}
    names = [name for name, count in notes.get("nodes", {}).items() for _ in range(count)]
    return [names[slot] for slot in notes.get("slots", range(len(names)))]
