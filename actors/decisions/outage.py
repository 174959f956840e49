"""When a task asks again, after its models were overloaded or out of reach."""

from ...events.task import Task
from ...llm.model import Outage

_FIRST_SECONDS = 5
_LONGEST_SECONDS = 120


def next_try(task: Task, outage: Outage, now: int) -> int:
    """Return the time of the task's next try, or 0 if it should fail now.

    Each wait is as long as the outage so far. Where the whole wait is under an hour, its parts shrink with it.
    """
    if not (outage.has_answered or task.outage_since or task.steps):
        return 0  # More likely a wrong address than an outage.
    since, scale = task.outage_since or now, min(outage.seconds / 3600, 1) * 1e6
    first, longest = _FIRST_SECONDS * scale, _LONGEST_SECONDS * scale
    last = since + outage.seconds * 1e6
    if task.deadline is not None:
        last = min(last, task.deadline - first)
    if (earliest := now + outage.requested_wait * 1e6) >= last:
        return 0
    # The clock's last digits keep tasks that failed together from returning together.
    wait = min(max(now - since, first), longest) * (1 - now % 1000 / 4000)
    return int(min(max(now + wait, earliest), last))
