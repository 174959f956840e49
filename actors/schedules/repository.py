"""Loading a schedule, and the one conditional write that changes its state."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from msgspec import structs

from ...base.errors import RemitError
from ...base.text import quoted
from ...broker.deployment import Deployment
from ...broker.jetstream.root_commits import RootCommits
from ...broker.stores.schedules import Handle, ScheduleStore
from ...broker.sync.sync_state import SyncStore
from ...events.ids import Actor, TaskId
from . import decisions
from .records import SERVER, OnEnd, ScheduleDefinition, ScheduleState, Trigger, route_of

MAX_SCHEDULES = 1000
_WORKER = "worker "
_STATE = "state"


@dataclass(frozen=True)
class Schedule:
    """A schedule as it was loaded, with the sequence that a change of its state must follow."""

    handle: Handle
    definition: ScheduleDefinition
    state: ScheduleState
    sequence: int

    def mission(self, slot: str) -> TaskId:
        return TaskId(self.handle.user, f"{self.handle.id}-{self.handle.serial}-{slot}")


def actor_of(id: str) -> Actor:
    return Actor("system", f"schedule:{id}", f"Schedule {id}")


def no_schedule(id: str) -> RemitError:
    return RemitError("not_found", f"there is no schedule {quoted(id)}")


class ScheduleRepository:
    """Adds and loads schedules, and changes their state."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self.store = ScheduleStore(deployment.streams, deployment.keys)

    async def add(self, user: str, id: str, definition: ScheduleDefinition, serial: str = "") -> Schedule | None:
        """Store a new schedule. Returns None if the id is taken.

        Of two that give the same serial, both may get a schedule, and the first counts.
        """
        if len(set(await self.store.ids(user)) - {id}) >= MAX_SCHEDULES:
            raise RemitError("too_large", f"{user} has {MAX_SCHEDULES} schedules, which is the limit; remove one")
        if await SyncStore(self._deployment.streams, user).is_device():
            definition = structs.replace(definition, runner=self._deployment.id)
        await self._watch_for(definition.trigger)
        await self.store.set_alarm(user, id)
        handle = await self.store.create(user, id, definition, route_of(definition.trigger), serial)
        await self.store.set_alarm(user, id)
        return handle and Schedule(handle, definition, decisions.initial(definition), 0)

    async def route(self, user: str, id: str, trigger: Trigger) -> None:
        """Let a trigger find the schedule, before an edit gives it that trigger. Its old route is harmless."""
        await self._watch_for(trigger)
        if route := route_of(trigger):
            await self.store.add_route(user, id, route)

    async def _watch_for(self, trigger: Trigger) -> None:
        if isinstance(trigger, OnEnd):
            shards = range(self._deployment.manifest.shards)
            await asyncio.gather(
                *(RootCommits(self._deployment.streams, shard, "schedules").mark() for shard in shards)
            )

    def runs(self, definition: ScheduleDefinition) -> bool:
        """Whether the schedule runs here. Otherwise this is a copy of another device's."""
        return definition.runner in (SERVER, self._deployment.id)

    async def load(self, user: str, id: str) -> Schedule | None:
        if (found := await self.store.open(user, id, ScheduleDefinition)) is None:
            return None
        handle, definition = found
        state, sequence = await self.store.get(handle, _STATE, ScheduleState)
        definition = await self._with_runner(handle, (state and state.edited) or definition)
        return Schedule(handle, definition, state or decisions.initial(definition), sequence)

    async def _with_runner(self, handle: Handle, definition: ScheduleDefinition) -> ScheduleDefinition:
        """A granted schedule runs on its worker, until its device has taken it back."""
        if self._deployment.keys.grant:
            return structs.replace(definition, runner=self._deployment.id)
        if definition.runner == self._deployment.id:
            grants = await self._deployment.keys.grants(handle.user)
            for grant in list(grants.by_id.values()):
                if (grant.schedule, grant.serial) == (handle.id, handle.serial) and not await grants.is_settled(grant):
                    return structs.replace(definition, runner=f"{_WORKER}{grant.worker.name}")
        return definition

    async def change(
        self, user: str, id: str, decide: Callable[[Schedule], Awaitable[ScheduleState]]
    ) -> Schedule | None:
        """Store the state that `decide` gives. It runs anew after each conflict, which may be with its own write."""
        while schedule := await self.load(user, id):
            if (state := await decide(schedule)) == schedule.state:
                return schedule
            if sequence := await self.store.put(schedule.handle, _STATE, state, schedule.sequence):
                is_edited = state.edited != schedule.state.edited
                definition = state.edited if state.edited and is_edited else schedule.definition
                return replace(schedule, definition=definition, state=state, sequence=sequence)
            await asyncio.sleep(0.01)
        return None

    async def command(self, user: str, id: str, decide: Callable[[Schedule], Awaitable[ScheduleState]]) -> Schedule:
        """Make a change that no stored message would repeat. The first alarm covers a crash before the second."""
        if (found := await self.load(user, id)) is None:
            raise no_schedule(id)
        if (runner := found.definition.runner).startswith(_WORKER):
            raise RemitError("conflict", f"schedule {id} runs on {runner}: revoke its grant first")
        if not self.runs(found.definition):
            raise RemitError("conflict", f"schedule {id} runs on device {found.definition.runner}: change it there")
        await self.store.set_alarm(user, id)
        if (schedule := await self.change(user, id, decide)) is None:
            raise no_schedule(id)
        await self.store.set_alarm(user, id)
        return schedule
