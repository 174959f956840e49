"""What a record held when a change to it was proposed, to tell whether it has changed since."""

from ...base.json import Json
from ...broker.deployment import Deployment
from ...broker.stores.records import Record
from ...events.edits import OpenedEdit, values_of
from ...events.ids import TaskId
from ...events.types import CallProposed


async def proposed_at(deployment: Deployment, task: TaskId, call_or_proposal: str) -> int:
    """The clock of the call's first proposal."""
    first: dict[str, int] = {}
    for entry in await deployment.journal.read(task, None):
        for event in entry.events:
            if isinstance(event, CallProposed):
                first[event.proposal] = first.setdefault(event.call, entry.head.clock)
    return first.get(call_or_proposal, 0)


def values_when_proposed(record: Record, task: TaskId, clock: int, defaults: Json) -> Json:
    """The record's values at that clock, plus the task's own later edits, which it knows of."""

    def was_known(entry: OpenedEdit) -> bool:
        edit = entry.edit
        is_own = (edit.mission, edit.task) == (task.mission, task.task) and not edit.undoes
        return is_own or max(edit.clock, record.arrivals.get(edit.id, 0)) < clock

    return defaults | values_of(filter(was_known, record.history))
