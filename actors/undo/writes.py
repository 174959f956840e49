"""Finding what a mission, a task or a step wrote: its calls in the journal, and its edits in the records."""

from dataclasses import dataclass

from msgspec import json

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.snapshot import read_after
from ...broker.stores.missions import read_mission
from ...events import edits
from ...events import types as e
from ...events.content import CallResult
from ...events.crypto.sealing import Key
from ...events.fold import fold
from ...events.ids import NOTICES, ROOT, RecordId, TaskId
from ...events.task import Call, Task

_SKEW_SECONDS = 3600
"""How far the clocks of a cluster's servers may differ."""


@dataclass(slots=True)
class Write:
    """One call that may have changed something, with its outcome."""

    task: Task
    """As it was when the call started."""
    call: Call
    clock: int
    outcome: str = "unknown"
    result: CallResult | None = None
    """Only where the tool itself reported success."""


@dataclass(frozen=True, slots=True)
class UndoSelection:
    """The calls to undo: those of a task or of one of its steps, with those of the tasks below."""

    top: TaskId
    step: int | None
    children: frozenset[str]
    """Those that the step delegated to."""

    def covers(self, task: str, call: str) -> bool:
        if task == self.top.task:
            return self.step is None or call.partition(".")[0] == str(self.step)
        return any(f"{task}-".startswith(f"{child}-") for child in self.children)


async def find_calls(
    deployment: Deployment, top: TaskId, step: int | None, key: Key
) -> tuple[UndoSelection, list[Write]]:
    chains = await read_mission(deployment.journal, top.relative(ROOT), key)
    if top.task == NOTICES or not chains.get(top.task):
        raise RemitError("not_found", f"mission {top.mission} has no task {top.task[:140]!r}")
    writes: dict[tuple[str, str], Write] = {}
    children = set[str]()
    for name in chains.keys() - {NOTICES}:
        task: Task | None = None
        for clock, event in ((entry.head.clock, event) for entry in chains[name] for event in entry.events):
            task = fold(top.relative(name), task, [event], clock)
            if isinstance(event, e.CallStarted) and event.effect != "read" and (call := task.call(event.call)):
                writes[name, event.call] = Write(
                    task, call, writes[name, event.call].clock if (name, event.call) in writes else clock
                )
            elif isinstance(event, e.CallFinished | e.ResultArrivedLate) and (write := writes.get((name, event.call))):
                _note_result(write, task, event)
            elif (
                isinstance(event, e.TaskDelegated)
                and name == top.task
                and step in (None, int(event.call.split(".")[0]))
            ):
                children.add(event.child)
        if task is None or not task.end:
            raise RemitError("conflict", f"mission {top.mission} is still running; cancel it, or wait for its end")
        if name == top.task and step is not None and step > task.steps:
            raise RemitError("not_found", f"task {name} has no step {step}; its last is {task.steps}")
    selection = UndoSelection(top, step, frozenset(children))
    return selection, [write for place, write in writes.items() if selection.covers(*place)]


def _note_result(write: Write, task: Task, event: e.CallFinished | e.ResultArrivedLate) -> None:
    if event.outcome == "ok":
        write.outcome, write.result = "ok", event.content
    elif write.result is None:
        call = task.call(event.call) if isinstance(event, e.CallFinished) else None
        write.outcome = (
            "not_done" if call and event.outcome == "settled" and not task.took_effect(call) else event.outcome
        )


async def find_records(deployment: Deployment, root: TaskId, since: int) -> set[RecordId]:
    """Find the records that the mission edited, even where its call's result is not recorded.

    Older edits are not read.
    """
    every, found = subjects.record(RecordId(root.user, "*", "*"), "edit"), set[RecordId]()
    # A worker's clock may be far ahead, so the broker's own time for the mission's key counts too.
    keyed = await deployment.streams.next(subjects.KEYS, subjects.mission_key(root.user, root.mission), 0)
    began = min(since / 1e6, keyed.timestamp) if keyed else 0
    start, sign = await _sequence_at(deployment, began - _SKEW_SECONDS), json.encode(root.mission)
    async for message in read_after(deployment.streams, subjects.RECORDS, every, start):
        if sign in message.data and edits.from_bytes(message.data).edit.mission == root.mission:
            found.add(subjects.record_in(message.subject))
    # Keeping what it read is no write of the mission's.
    return {id for id in found if id.module != edits.ENTITIES}


async def _sequence_at(deployment: Deployment, moment: float) -> int:
    """Return a sequence up to which all was stored before that moment."""
    low, high = 0, await deployment.streams.last_sequence(subjects.RECORDS)
    while low < high:
        middle = (low + high) // 2
        stored = await deployment.streams.next(subjects.RECORDS, subjects.ALL_RECORDS, middle)
        if stored and stored.timestamp < moment:
            low = stored.seq
        else:
            high = middle
    return low
