"""The addresses that were given earlier in a task's conversation. They are read when needed, and never copied."""

from contextlib import suppress

from ...base.errors import DamagedError, RemovedError
from ...broker.deployment import Deployment
from ...broker.stores.journal import replay
from ...events.given_addresses import given_at_start, given_since
from ...events.ids import TaskId
from ...events.task import Task


async def given_earlier(deployment: Deployment, task: Task) -> set[str]:
    found: set[str] = set()
    for each in task.recalled.tasks if task.recalled else ():
        id = TaskId(task.id.user, each.mission, each.task)
        with suppress(RemovedError, DamagedError):
            key = await deployment.keys.for_mission(id.user, id.mission)
            if key and (earlier := replay(id, None, (await deployment.journal.read(id, key))[: each.position])):
                found |= given_at_start(earlier) | given_since(earlier)
    return found
