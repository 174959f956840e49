"""Charging the tokens that the other side reports for a remote task."""

import contextlib

from ...base.errors import RemitError
from ...broker.deployment import Deployment
from ...broker.stores.journal import CommitOrigin, replay
from ...events.ids import SYSTEM
from ...events.task import Task
from ...events.types import UsageReported
from .client import RemoteClient
from .parts import tokens_of
from .records import context_of, notes_of, report_of


def uncharged(task: Task, reported: int) -> int:
    """The other side's word can use up this task's share, and no more. Hearing it twice adds nothing."""
    charged = task.own_tokens - notes_of(task).spent
    return max(min(reported - charged, task.limits.tokens - task.tokens_used), 0)


async def charge_called_off(deployment: Deployment, client: RemoteClient, task: Task) -> None:
    """For a task that has ended here, and so will read no report."""
    report, _ = report_of(task.calls[0])
    reported, headers = report.tokens if report else 0, {"traceparent": task.start.trace}
    with contextlib.suppress(RemitError):
        if remote_id := notes_of(task).task or (report and report.task):
            reported = reported or tokens_of(await client.get(remote_id, headers))
        elif task.calls[0].attempt and client.settings.protocol != "0.3":
            found = await client.find(context_of(task), headers, patient=False)
            reported = reported or (tokens_of(found) if found else 0)
    id, journal = task.id, deployment.journal
    origin = CommitOrigin(SYSTEM, "called off", task.agent, task.hop, task.start.trace)
    while reported and (key := await deployment.keys.for_mission(id.user, id.mission)):
        now = replay(id, None, chain := await journal.read(id, key))
        if not (now and now.end and now.retries == task.retries and (tokens := uncharged(now, reported))):
            return
        head = chain[-1].head
        if await journal.append(id, head, key, origin, journal.tick(head), [UsageReported(tokens)]):
            return
