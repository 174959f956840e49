"""What starts a run other than the clock: a message, a webhook, or the end of a mission."""

import asyncio
import hashlib
import time
from collections.abc import Mapping
from weakref import WeakValueDictionary

from msgspec import json

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.mailbox import Delivery
from ...broker.jetstream.root_commits import ended_by
from ...events.ids import TaskId, is_id, is_user
from ...events.task import Task
from ...events.values import Limits
from ..decisions.hops import arriving
from . import decisions
from .records import END_ROUTE, OnEnd, OnSubject, Payload, ScheduledRun, ScheduleState, subject_route
from .repository import Schedule, ScheduleRepository, actor_of
from .runs import Runs, payload_part, result_of

MAX_PAYLOAD_BYTES = 64 * 1024
_MAX_VIA = 200
_RESULT_CHARS = 8000
_FULL_SECONDS = 5


def read_payload(data: bytes, headers: Mapping[str, str]) -> Payload:
    if len(data) > MAX_PAYLOAD_BYTES:
        raise RemitError("too_large", f"a trigger's payload is at most {MAX_PAYLOAD_BYTES:,} bytes")
    try:
        text = data.decode("utf-8-sig").replace("\r\n", "\n").strip()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise RemitError("bad_request", "a trigger's payload must be UTF-8 text")
    via = next((value for name, value in headers.items() if name.casefold() == "remit-via"), "")
    return Payload(text, tuple(via.replace(",", " ").split()[: _MAX_VIA + 1]))


def slot_for(cause: str) -> str:
    return hashlib.sha256(cause.encode(errors="replace")).hexdigest()[:16]


class Triggers:
    """Turns messages, webhook requests and the ends of missions into runs of the schedules that wait for them."""

    def __init__(self, deployment: Deployment, repository: ScheduleRepository, runs: Runs) -> None:
        self._deployment, self._repository, self._runs = deployment, repository, runs
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def fire(self, schedule: Schedule, cause: str, payload: Payload, refusal: str = "") -> None:
        """Queue a run.

        The same cause twice is one slot. Raises RemitError "busy" while the schedule's queue is full.
        """
        handle, run = schedule.handle, ScheduledRun(slot_for(cause), time.time(), has_payload=True)
        if not self._repository.runs(schedule.definition):
            return
        refusal = refusal or await self._refusal_of(schedule, payload.via)
        is_old = await self._runs.load(schedule.mission(run.slot)) is not None

        async def decide(now: Schedule) -> ScheduleState:
            if is_old or now.handle.serial != handle.serial or decisions.knows(now.state, run.slot):
                return now.state
            state = decisions.trigger(now.definition, await self._runs.settle(now, run.at), run, refusal)
            if run in state.queue:
                await self._repository.store.put(handle, payload_part(run.slot), payload, 0)
            return state

        await self._repository.command(handle.user, handle.id, decide)

    async def on_message(self, delivery: Delivery) -> None:
        user, name = subjects.trigger_in(delivery.subject)
        if not (is_user(user) and is_id(name)):
            await delivery.ack()
            return
        try:
            payload, refusal = read_payload(delivery.data, delivery.headers), ""
        except RemitError as error:
            payload, refusal = Payload(""), error.code
        async with self._locks.setdefault(delivery.subject, asyncio.Lock()):
            found = await self._routed(subject_route(name), user, delivery)
            firings = [(each, payload) for each in found if each.definition.trigger == OnSubject(name)]
            await self._fire_all(delivery, firings, f"message {delivery.sequence} {delivery.stored_at}", refusal)

    async def on_commit(self, delivery: Delivery) -> None:
        if not ((id := ended_by(delivery)) and (found := await self._routed(END_ROUTE, id.user, delivery))):
            await delivery.ack()
            return
        if (task := await self._runs.load(id)) is None or task.end is None:  # Removed or retried since.
            await delivery.drop()
            return
        firings = [(each, _report(each, task)) for each in found if await self._awaits(each, task)]
        await self._fire_all(delivery, firings, f"end {id.mission} {task.retries}")

    async def _routed(self, route: str, user: str, delivery: Delivery) -> list[Schedule]:
        """Find the schedules for a message, among those that existed when it was stored."""
        found = [await self._repository.load(user, id) for id in await self._repository.store.routed(route, user)]
        return [each for each in found if each and each.definition.created <= delivery.stored_at / 1e9]

    async def _fire_all(
        self, delivery: Delivery, firings: list[tuple[Schedule, Payload]], cause: str, refusal: str = ""
    ) -> None:
        is_full = False
        for schedule, payload in firings:
            try:
                await self.fire(schedule, cause, payload, refusal)
            except RemitError as error:
                if error.code != "busy":
                    raise
                is_full = True
        await (delivery.again_in(_FULL_SECONDS) if is_full else delivery.ack() if firings else delivery.drop())

    async def _awaits(self, schedule: Schedule, task: Task) -> bool:
        on = schedule.definition.trigger
        if not (isinstance(on, OnEnd) and task.state in on.states):
            return False
        if on.schedule:
            return task.id.mission.startswith(f"{on.schedule}-") and await self._is_run_of(on.schedule, task.id)
        return on.mission == task.id.mission or on.agent == task.agent

    async def _is_run_of(self, schedule: str, id: TaskId) -> bool:
        entries = await self._deployment.journal.read(id, None)
        return bool(entries) and entries[0].actor.id == actor_of(schedule).id

    async def _refusal_of(self, schedule: Schedule, via: tuple[str, ...]) -> str:
        """A loop ends in a skip, since a rejected mission's end would be one more trigger."""
        if sum(link.startswith(f"{_place(schedule)}/") for link in via) > 1:
            return "cycle"
        definition = schedule.definition
        card = await self._deployment.directory.card(definition.agent)
        try:
            arriving(via, self._deployment.id, definition.agent, card.limits if card else Limits(_MAX_VIA, 1, 1, 1))
        except RemitError as error:
            return error.code
        return ""


def _place(schedule: Schedule) -> str:
    return f"schedule-{schedule.handle.serial}"


def _report(schedule: Schedule, task: Task) -> Payload:
    """The link names the schedule as its place, so an agent may follow its own mission, but not round and round."""
    about = {"mission": task.id.mission, "agent": task.agent, "state": task.state}
    text = json.encode(about | {"result": result_of(task, _RESULT_CHARS)}).decode()
    return Payload(text, (*task.start.via, f"{_place(schedule)}/{task.agent}"))
