"""Reading all tasks of a mission from the journal."""

from collections import deque

from ...base.errors import DamagedError
from ...events.crypto.sealing import Key
from ...events.ids import NOTICES, ROOT, TaskId
from ...events.types import DelegationEnded, TaskDelegated
from .journal import Journal, JournalEntry


async def read_mission(
    journal: Journal, root: TaskId, key: Key | None, *, thorough: bool = False
) -> dict[str, list[JournalEntry]]:
    """Returns the entries by task, parents first.

    A task that was delegated and has not begun has no entries, like most `notices`.
    """
    chains: dict[str, list[JournalEntry]] = {}
    waiting, ended = deque([ROOT, NOTICES]), set[str]()
    while waiting:
        task = waiting.popleft()
        chains[task] = await journal.read(root.relative(task), key, thorough=thorough)
        events = [event for entry in chains[task] for event in entry.events]
        waiting += [event.child for event in events if isinstance(event, TaskDelegated)]
        ended |= {event.child for event in events if isinstance(event, DelegationEnded)}
    await journal.refuse_if_removed(root)  # Or a task may have gone while the others were read.
    if missing := sorted(task for task in ended if not chains.get(task)):
        raise DamagedError(missing[0], 1, "the commit is missing")
    return chains
