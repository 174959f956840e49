"""Runs schedules. Each that has anything ahead has an alarm, which is stored in the broker until then.

An alarm only says "look". Whoever gets it decides from the state, so a late, lost or doubled delivery changes nothing.
"""

import time

from msgspec import json
from msgspec.structs import replace

from ...broker import subjects
from ...broker.jetstream.mailbox import Delivery
from ...broker.jetstream.streams import STALE_SECONDS, Streams
from ...events.policy.rights import OWNER
from ..messaging.outbox import Notice
from . import decisions
from .records import ScheduleState
from .repository import Schedule, ScheduleRepository
from .runs import Runs, payload_part

PAUSED_NOTICE = "schedule_paused"
_SETTLED_SECONDS = STALE_SECONDS + 5
"""By then the change that an alarm was stored for shows, or will never be made."""
_NO_ROOM_SECONDS = 2
_LONGEST_LOOK_SECONDS = 60
_LONGEST_REST_SECONDS = 86_400


class Alarms:
    """Handles a schedule's alarm: starts the runs that are due, notes those that ended, and sets the next alarm."""

    def __init__(self, streams: Streams, repository: ScheduleRepository, runs: Runs) -> None:
        self._streams, self._repository, self._runs = streams, repository, runs

    async def handle(self, delivery: Delivery) -> None:
        user, id = subjects.alarm_in(delivery.subject)
        newest = await self._streams.last(subjects.ALARMS, delivery.subject)
        if newest and newest.seq > delivery.sequence:
            await delivery.ack()
            return
        settled, began = delivery.stored_at / 1e9 + _SETTLED_SECONDS, time.time()
        times = await self.advance(user, id) + ([settled] if began < settled else [])
        if times:
            await delivery.again_in(min(max(min(times) - time.time(), 0) + 0.002, _LONGEST_REST_SECONDS))
        else:
            await delivery.ack()

    async def advance(self, user: str, id: str) -> list[float]:
        """Move the schedule on. Returns the times at which to look again."""
        schedule = await self._repository.change(user, id, self._decide)
        if schedule is None or not self._repository.runs(schedule.definition):
            return []
        await self._discard_skipped(schedule)
        # A run is on record before it starts, so no other process can give its slot a skip.
        begun = [run.slot for run in schedule.state.active if not run.started and await self._runs.start(schedule, run)]
        if told := schedule.state.must_notify:
            last = schedule.mission(schedule.state.previous)
            notice = Notice(1, last, schedule.definition.agent, id, PAUSED_NOTICE, OWNER)
            await self._streams.store(subjects.NOTICE, json.encode(notice), notice.id)
        if not (begun or told):
            return _times_to_look(schedule.state, time.time())

        async def note(now: Schedule) -> ScheduleState:
            if now.handle.serial != schedule.handle.serial:
                return now.state
            state = decisions.started(now.state, begun, time.time())
            return replace(state, must_notify=False) if told else state

        noted = await self._repository.change(user, id, note)
        for run in schedule.state.active:
            if run.has_payload and run.slot in begun:
                await self._repository.store.discard(schedule.handle, payload_part(run.slot))
        return _times_to_look(noted.state, time.time()) if noted else []

    async def _discard_skipped(self, schedule: Schedule) -> None:
        """Delete the payloads of queued runs that a pause has skipped."""
        handle, history = schedule.handle, schedule.state.history
        if parts := [payload_part(each.slot) for each in history if each.reason == "paused" and not each.last]:
            stored = await self._streams.subjects(subjects.SCHEDULES, handle.subject(payload_part("*")))
            for part in (part for part in parts if handle.subject(part) in stored):
                await self._repository.store.discard(handle, part)

    async def _decide(self, schedule: Schedule) -> ScheduleState:
        if not self._repository.runs(definition := schedule.definition):
            return schedule.state
        state = await self._runs.settle(schedule, time.time())
        return decisions.release(definition, decisions.tick(definition, state, time.time()))


def _times_to_look(state: ScheduleState, now: float) -> list[float]:
    times: list[float] = [] if state.paused or state.due is None else [state.due]
    for run in state.active:
        wait = min(0.1 + (now - run.started) / 10, _LONGEST_LOOK_SECONDS) if run.started else _NO_ROOM_SECONDS
        times.append(now + wait)
    return times
