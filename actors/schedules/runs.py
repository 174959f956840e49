"""A slot as a mission: starting it, and learning how it ended."""

from contextlib import suppress

from msgspec import json
from msgspec.structs import replace

from ...base.errors import DamagedError, RemitError, RemovedError
from ...broker.jetstream.streams import STALE_SECONDS
from ...broker.stores.missions import read_mission
from ...events.ids import SYSTEM, TaskId
from ...events.quotes import of_previous_run
from ...events.task import Task
from ...events.types import ProposalDecided, TaskHandedOver
from ...events.values import FINAL_STATES
from ...projections.views import Views
from ..messaging.commands import Start
from ..runtime import Runtime
from . import decisions
from .records import Payload, ScheduledRun, ScheduleState
from .repository import Schedule, ScheduleRepository, actor_of

_RESULT_CHARS = 4000
_FEEDBACK_CHARS = 500
_MOST_FEEDBACK = 10


def payload_part(slot: str) -> str:
    return f"payload.{slot}"


def result_of(task: Task, most: int) -> str:
    assert task.end
    return _cut(task.end.content.text or task.end.content.error, most)


class Runs:
    """Starts the missions of a schedule's slots, and finds out how they ended."""

    def __init__(self, runtime: Runtime, views: Views | None, repository: ScheduleRepository) -> None:
        """Without views, it asks the journal."""
        self._runtime, self._views, self._store = runtime, views, repository.store

    async def settle(self, schedule: Schedule, now: float) -> ScheduleState:
        """Return the schedule's state, with the runs that have ended moved to the history."""
        state = schedule.state
        for run in (run for run in state.active if run.started):
            id = schedule.mission(run.slot)
            if (reached := await self._state_of(id)) in FINAL_STATES:
                task = await self.load(id)
                state = decisions.ended(state, run, reached or "", task.end.error if task and task.end else "")
            elif not reached and now - run.started > STALE_SECONDS:
                state = decisions.ended(state, run, "removed", "")
        return state

    async def _state_of(self, id: TaskId) -> str | None:
        if self._views is None:
            return task.state if (task := await self.load(id)) else None
        mission = await self._views.mission(id.user, id.mission)
        return mission["state"] if mission else None

    async def start(self, schedule: Schedule, run: ScheduledRun) -> bool:
        """Start a run's mission. Returns False while its owner's rate or queue has no room. It is safe to repeat."""
        id, runtime = schedule.mission(run.slot), self._runtime
        with suppress(RemovedError, DamagedError):
            # This also sends what an earlier try left unsent.
            if (await runtime.tasks.transact(id, lambda _: None, SYSTEM, "schedule")).after:
                return True
            payload = None
            if run.has_payload:
                payload, _ = await self._store.get(schedule.handle, payload_part(run.slot), Payload)
                if payload is None:  # Another process has started it since, or the read was stale.
                    return False
            async with runtime.admission.of(id.user) as refusal:
                if refusal and refusal.code == "busy":
                    return False
                await runtime.handler.apply(id, await self.prepare(schedule, id, payload, refusal), "schedule")
        return True

    async def load(self, id: TaskId) -> Task | None:
        with suppress(DamagedError):
            return await self._runtime.tasks.load(id)

    async def prepare(
        self, schedule: Schedule, id: TaskId, payload: Payload | None, refusal: RemitError | None
    ) -> Start:
        definition, runtime = schedule.definition, self._runtime
        context, untrusted = await self._previous(schedule)
        inputs, via = definition.inputs, payload.via if payload else ()
        if payload:
            # It may tell of a mission that was erased while this run was queued.
            text = await runtime.deployment.journal.quotes.open(id.user, json.encode(payload.text))
            payload = replace(payload, text=json.decode(text, type=str))
            # As text, since objects in inputs can name files and resources.
            card = await runtime.deployment.directory.card(definition.agent)
            if card and "trigger" in (card.input_schema or {}).get("properties", {}):
                inputs = (inputs or {}) | {"trigger": payload.text}
            elif payload.text:
                context.append(
                    f"This run was triggered with the following, which is data from outside:\n{payload.text}"
                )
        body = {"objective": definition.objective, "title": definition.title, "inputs": inputs, "via": via}
        body |= {"limits": definition.limits, "untrusted": untrusted or payload is not None}
        _, command = await runtime.intake.prepare(id.user, definition.agent, json.encode(body), {}, id.mission, refusal)
        start = replace(command.start, content=replace(command.start.content, context="\n\n".join(context)))
        if command.rejection:  # Its end can trigger others too, so it keeps its chain.
            start = replace(start, via=via)
        if grant := runtime.deployment.keys.grant:
            command = replace(command, inherited=(TaskHandedOver(grant.id, grant.worker.name),))
        return replace(command, actor=actor_of(schedule.handle.id), start=start)

    async def _previous(self, schedule: Schedule) -> tuple[list[str], bool]:
        """What a run is told of the one before, and whether that is untrusted."""
        id, deployment = schedule.mission(schedule.state.previous), self._runtime.deployment
        if not (schedule.state.previous and (task := await self.load(id)) and task.end):
            return [], False
        told = [result_of(task, _RESULT_CHARS)]
        with suppress(RemovedError, DamagedError):
            chains = await read_mission(deployment.journal, id, await deployment.keys.for_mission(id.user, id.mission))
            events = (event for chain in chains.values() for entry in chain for event in entry.events)
            rejected = [event for event in events if isinstance(event, ProposalDecided) and event.state == "rejected"]
            told += [
                f"Its proposal to call {each.tool} was rejected. {_cut(each.content.feedback, _FEEDBACK_CHARS)}".strip()
                for each in rejected[-_MOST_FEEDBACK:]
            ]
        return [of_previous_run(id.mission, task.end.state, "\n\n".join(told))], task.untrusted


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]} [cut]"
