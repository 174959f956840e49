"""The ids of missions that follow from another mission's calls. Erasure finds those missions by them."""

from ...events.edits import id_from
from ...events.ids import TaskId


def inverse_mission(task: TaskId, call: str) -> TaskId:
    """Return the id of the one mission that undoes this call."""
    return TaskId(task.user, f"undo-{id_from(f'{task} {call}')}")
