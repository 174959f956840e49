"""Progress for whoever is listening. Nothing here is stored, and any of it may be lost."""

import asyncio

from msgspec import Raw, Struct, json

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.stores.journal import Head, replay
from ...events.change import Change
from ...events.crypto.commit import without_content
from ...events.ids import ROOT, TaskId
from ...events.task import Task
from ...events.types import EVENT_TYPES, Event
from ...events.values import State

_TEXT_SECONDS = 0.02
_TEXT_CHARS = 16_000
_encode = json.Encoder().encode
_TAGS = {kind: str(kind.__struct_config__.tag).encode() for kind in EVENT_TYPES}
_NAMES = {kind: tag.partition(b"/")[0] for kind, tag in _TAGS.items()}


class _Text(Struct, omit_defaults=True, gc=False):
    id: str
    task: str
    agent: str
    step: int
    text: str
    restart: bool = False


class _Step(Struct):
    id: str
    task: str
    agent: str
    hop: int
    position: int
    events: list[Raw]


def _shown(event: Event) -> Raw:
    """Encode an event's clear fields. Its tag comes first, so that is what is replaced."""
    kind = type(event)
    return Raw(_encode(without_content(event)).replace(_TAGS[kind], _NAMES[kind], 1))


class LivePublisher:
    """Publishes a mission's events, state and streamed text to those who follow it."""

    def __init__(self, deployment: Deployment) -> None:
        self._connection, self._journal = deployment.streams.connection, deployment.journal
        self._texts: dict[TaskId, tuple[_Text, list[str]]] = {}
        self._flushes = False
        self._is_private = deployment.keys.grant is not None
        """Text crosses the broker in the clear, which a zero-knowledge user's may not."""

    def text(self, task: Task, step: int, text: str, *, restart: bool = False) -> None:
        """Publish a piece of a model's reply. Tokens come faster than anyone reads, so they go out in batches."""
        if self._is_private:
            return
        if not restart and (pending := self._texts.get(task.id)):
            pending[1].append(text)
        else:
            self._texts[task.id] = (_Text(task.id.mission, task.id.task, task.agent, step, "", restart), [text])
        if not self._flushes:
            self._flushes = True
            asyncio.get_running_loop().call_later(_TEXT_SECONDS, self._flush_all)

    async def committed(self, change: Change, head: Head) -> None:
        id, before, task = change.id, change.before, change.task
        self._flush(id)
        events = [*map(_shown, change.events)]
        self._publish(id, "step", _Step(id.mission, id.task, task.agent, task.hop, head.position, events))
        if id.task == ROOT and before and before.state == task.state:
            return
        if state := await self._new_state(change, head):
            self.state(id, state)

    def state(self, id: TaskId, state: State) -> None:
        self._publish(id, "state", {"id": id.mission, "state": state})

    async def _new_state(self, change: Change, head: Head) -> State | None:
        before, task = change.before, change.task
        if task.id.task == ROOT and (task.end or not task.delegations):
            return task.state
        if task.waits_for_person == bool(before and before.waits_for_person):
            return None
        try:
            if await self._is_decided_elsewhere(task.id.relative(ROOT), task.id, head.sequence):
                return None
        except RemitError:
            return None
        return "input_required" if task.waits_for_person else "working"

    async def _is_decided_elsewhere(self, id: TaskId, changed: TaskId, sequence: int) -> bool:
        """Whether, as of `sequence`, the mission had ended or another task at or below `id` waited for a person."""
        entries = await self._journal.read(id, None)
        task = replay(id, None, (entry for entry in entries if entry.head.sequence <= sequence))
        if task is None:
            return False
        if (id.task == ROOT and task.end) or (id != changed and task.waits_for_person):
            return True
        for child in task.delegations:
            if await self._is_decided_elsewhere(id.relative(child), changed, sequence):
                return True
        return False

    def _flush_all(self) -> None:
        self._flushes = False
        for id in list(self._texts):
            self._flush(id)

    def _flush(self, id: TaskId) -> None:
        if pending := self._texts.pop(id, None):
            message, text = pending[0], "".join(pending[1])
            for start in range(0, len(text) or 1, _TEXT_CHARS):
                message.text = text[start : start + _TEXT_CHARS]
                self._publish(id, "text", message)
                message.restart = False

    def _publish(self, id: TaskId, kind: str, message: dict[str, str] | _Text | _Step) -> None:
        self._connection.tell(subjects.live(id.user, id.mission, kind), _encode(message), linger=kind != "state")
