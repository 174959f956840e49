"""What a past step was sent and what its tools made, read back from the journal."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from msgspec import to_builtins

from ..base.errors import RemitError, RemovedError, suggestion
from ..base.json import Json
from ..base.text import quoted
from ..broker.deployment import Deployment
from ..events import types as e
from ..events.crypto.sealing import Key
from ..events.fold import fold
from ..events.ids import TaskId, is_task, task_of
from ..events.task import Task
from ..events.values import FileRef
from ..projections.audit.verify import files_in
from .decisions.prompt import build_prompt
from .history import HistoryLoader


@dataclass(frozen=True)
class StoredFile:
    """A file of a mission, with what it takes to read it."""

    deployment: Deployment
    id: TaskId
    key: Key
    ref: FileRef

    async def read(self) -> AsyncIterator[bytes]:
        """Yields its content, and stops with an error as soon as the mission is erased."""
        async for part in self.deployment.blobs.read_file(self.id, self.key, self.ref):
            if await self.deployment.keys.for_mission(self.id.user, self.id.mission) is None:
                raise RemovedError(self.id.mission)
            yield part


async def rebuild_step(deployment: Deployment, id: TaskId, step: int) -> Json:
    """Return a step's prompt and outcome. If it was requested more than once, as after a crash, the last counts."""
    task = asked = None
    outcome: Json = {}
    for entry in await deployment.journal.read(id, await deployment.keys.for_mission(id.user, id.mission)):
        for event in entry.events:
            task = fold(id, task, [event], entry.head.clock)
            if isinstance(event, e.ModelRequested) and event.step == step:
                asked, outcome = task, {}
            elif isinstance(event, e.ModelReplied) and event.step == step:
                outcome = {"reply": event.content, "usage": event.usage, "finish": event.finish}
                outcome |= {"model": event.model, "provider": event.provider}
            elif isinstance(event, e.ModelFailed) and event.step == step:
                outcome = {"error": {"code": event.error, "message": event.content.text}}
    if asked is None:
        raise RemitError("not_found", f"task {id.task} has no step {step}; it has made {task.steps if task else 0}")
    earlier = await HistoryLoader(deployment).messages(id, asked.recalled) if asked.recalled else []
    prompt = build_prompt(asked, await deployment.directory.definition(asked.version), earlier)
    about = {"task": id.task, "step": step, "agent": asked.agent, "version": asked.version, "prompt": prompt}
    return to_builtins(about | {"reply": None, "usage": None} | outcome)


async def find_file(deployment: Deployment, root: Task, name: str) -> StoredFile:
    """Return an artifact, an input file, or the whole of a result that the model saw an excerpt of."""
    id = root.id
    key = await deployment.keys.for_mission(id.user, id.mission)
    file = root.files.get(name)
    if file is None and is_task(task_of(name)):
        for entry in await deployment.journal.read(id.relative(task_of(name)), key):
            results = tuple(
                each for each in entry.events if isinstance(each, e.CallFinished | e.ResultArrivedLate | e.TaskForked)
            )
            file = next((found for found in files_in(results) if found.name == name), file)
    if file is None or key is None:
        raise RemitError("not_found", f"there is no file {quoted(name)}; {suggestion(name, root.files)}")
    return StoredFile(deployment, id, key, file)
