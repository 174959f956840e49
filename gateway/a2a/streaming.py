"""Streams an A2A task's events.

The status comes from the journal. Text is sent as a draft while the model writes it, and the result replaces it.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

from a2a import types as a2a
from a2a.server.events import Event
from a2a.utils.errors import TaskNotFoundError
from msgspec import json

from ...api.mission_replies import Mission
from ...base.json import Json
from ...broker import subjects
from ...broker.connection.subscriptions import BrokerMessage
from ...events.ids import ROOT, TaskId
from ...events.values import FINAL_STATES
from ..context import ServerContext
from .records import A2aCall
from .status import AT_REST, status_of
from .tasks import RESULT, A2aTasks

_RIGHTS_SECONDS = 5
_BACKLOG = 1000

Drafts = asyncio.Queue[Json]


@asynccontextmanager
async def drafts_of(gateway: ServerContext, id: TaskId) -> AsyncGenerator[Drafts]:
    """Collects the live text of the mission's root task. What does not fit the queue is dropped."""
    drafts = Drafts(_BACKLOG)

    async def heard(message: BrokerMessage) -> None:
        if (draft := json.decode(message.data))["task"] == ROOT and not drafts.full():
            drafts.put_nowait(draft)

    subscription = await gateway.runtime.connection.receive(subjects.live(id.user, id.mission, "text"), heard)
    try:
        yield drafts
    finally:
        await asyncio.shield(subscription.unsubscribe())


async def next_status(call: A2aCall, mission: Mission) -> Mission:
    """Waits until the mission's status changes, and returns the mission. Raises if the user is removed meanwhile."""
    status, caller = status_of(mission), call.caller
    while True:
        found = await caller.views.wait(caller.id, mission["id"], lambda now: status_of(now) != status, _RIGHTS_SECONDS)
        await caller.renewed()
        if found is None:
            raise TaskNotFoundError
        if status_of(found) != status:
            return found


async def updates(
    tasks: A2aTasks, call: A2aCall, mission: Mission, context: str, drafts: Drafts
) -> AsyncGenerator[Event]:
    """Yields the events from this state of the mission until it ends or waits for a person."""
    id, step = mission["id"], None

    def update(artifact: a2a.Artifact, *, append: bool = False, last: bool = True) -> Event:
        return a2a.TaskArtifactUpdateEvent(
            task_id=id, context_id=context, artifact=artifact, append=append, last_chunk=last
        )

    changed, drafted = asyncio.create_task(next_status(call, mission)), asyncio.create_task(drafts.get())
    try:
        while True:
            await asyncio.wait([changed, drafted], return_when=asyncio.FIRST_COMPLETED)
            if drafted.done():
                draft, drafted = drafted.result(), asyncio.create_task(drafts.get())
                yield update(
                    _result(draft["text"]), append=draft["step"] == step and "restart" not in draft, last=False
                )
                step = draft["step"]
                continue
            mission = changed.result()
            task = await tasks.view(mission, history=0)
            voids_draft = step is not None and mission["state"] in FINAL_STATES
            for artifact in task.artifacts or ([_result("")] if voids_draft else []):
                yield update(artifact)
            yield a2a.TaskStatusUpdateEvent(task_id=id, context_id=context, status=task.status, metadata=task.metadata)
            if mission["state"] in AT_REST:
                return
            changed = asyncio.create_task(next_status(call, mission))
    finally:
        changed.cancel()
        drafted.cancel()


def _result(text: str) -> a2a.Artifact:
    return a2a.Artifact(artifact_id=RESULT, name=RESULT, parts=[a2a.Part(text=text)])
